"""Cancelling the pending jobs of a run."""

import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from photonqrc.acquisition.jobs import Jobs, require_same_chip
from photonqrc.acquisition.journal import Job, pending_jobs
from photonqrc.acquisition.patience import patiently
from photonqrc.devices.contract import Description, JobFailed, open_device
from photonqrc.errors import DeviceError
from photonqrc.run import RunLike, open_run
from photonqrc.store.writer import RunWriter

SECONDS_TO_STOP = 10


class Cancelled(NamedTuple):
    """How many jobs ended each way."""

    cancelled: int
    collected: int
    abandoned: int
    still_pending: int


def cancel_jobs(run: RunLike, *, abandon: bool = False) -> Cancelled:
    """Cancel a run's pending jobs. The shots of any that have finished are stored, not dropped.

    With `abandon`, jobs that cannot be reached, stopped or collected are given up, and a later
    `acquire` asks for their shots anew.
    """
    with RunWriter(open_run(run).path) as writer:
        if not (total := len(pending_jobs(writer.journal(), writer.blocks.batch))):
            return Cancelled(0, 0, 0, 0)
        device = open_device(writer.setup.record.profile)
        tolerated = (DeviceError,) if abandon else ()
        stored_before = len(set(writer.blocks.batch))
        jobs = Jobs(device, Description(), writer)
        with suppress(*tolerated):
            jobs.description = patiently(device.describe)
            require_same_chip(writer, jobs.description)
            # Newest first, so that a queue does not start each job just ahead of its cancellation.
            for job in jobs.pending[::-1]:
                with suppress(*tolerated):
                    _stop(jobs, job)
            _await_ends(jobs, tolerated)
        left = list(jobs.pending)
        for job in left if abandon else ():
            jobs.close(job, "the user gave it up")
        collected = len(set(writer.blocks.batch)) - stored_before
        cancelled = total - collected - len(left)
        return Cancelled(cancelled, collected, len(left) - len(jobs.pending), len(jobs.pending))


def _stop(jobs: Jobs, job: Job) -> None:
    if job.id is None:
        jobs.trace(job, job.sent)
    with suppress(JobFailed):
        if job.id is not None and jobs.collect(job) is None:
            patiently(partial(jobs.device.cancel, job.id))


def _await_ends(jobs: Jobs, tolerated: tuple[type[Exception], ...]) -> None:
    """A job that was already running may still finish, and its shots are paid for."""
    deadline = time.monotonic() + SECONDS_TO_STOP
    waiting = [job for job in jobs.pending if job.id is not None]
    while waiting and time.monotonic() < deadline:
        running = []
        for job in waiting:
            with suppress(JobFailed, *tolerated):
                if jobs.collect(job) is None:
                    running.append(job)
        waiting = running
        time.sleep(0.25 if waiting else 0)
