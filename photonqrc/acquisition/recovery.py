"""Recovering jobs whose submission had no answer, and jobs that turn up late or twice."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from photonqrc.acquisition.jobs import Jobs
from photonqrc.acquisition.journal import (
    NOT_RECEIVED,
    RESUBMITTED,
    Job,
    given_up_jobs,
    pending_jobs,
)
from photonqrc.acquisition.retry import with_retries
from photonqrc.acquisition.same_run import require_same_chip
from photonqrc.arrays import Ints
from photonqrc.devices.contract import Device, JobFailed, JobUnknown
from photonqrc.errors import DeviceError, InputError
from photonqrc.store.writer import RunWriter

LISTING_ATTEMPTS = 3


def has_pending_jobs(writer: RunWriter, device: Device) -> bool:
    """Whether a job is pending, or one that was given up has turned up and is pending again.

    A finished run must open without its device, so an unreachable device counts as having none.
    """
    events = writer.journal()
    if pending_jobs(events, writer.blocks.batch):
        return True
    if given_up_jobs(events):
        with suppress(DeviceError, InputError):
            jobs = Jobs(device, device.describe(), writer)
            require_same_chip(writer, jobs.description)
            find_unexpected_jobs(jobs)
            return bool(jobs.pending)
    return False


def recover_jobs(jobs: Jobs, due: Ints, found: Mapping[str, str], resubmit_unknown: bool) -> None:
    """Find what became of each job that an earlier command sent and has no id for.

    `found` has the ids that the user looked up, by key. Raises `JobUnknown` if a job is left that
    only the user can decide on. A job is given up if each circuit has its `due` shots without it.
    """
    for key, job_id in found.items():
        _add_found_job(jobs, key, job_id)
    find_unexpected_jobs(jobs)
    doubts = []
    for job in [job for job in jobs.pending if job.id is None]:
        doubt = None
        try:
            jobs.look_up(job)
        except JobUnknown as unknown:
            doubt = unknown
        if job.id is None and not _is_needed(jobs, job, due):
            jobs.close(job, NOT_RECEIVED)
        elif doubt and resubmit_unknown:
            jobs.close(job, RESUBMITTED)
        elif doubt:
            doubts.append(doubt)
    if doubts:
        raise doubts[0]


def _is_needed(jobs: Jobs, job: Job, due: Ints) -> bool:
    without = jobs.shots_expected()
    np.subtract.at(without, job.request.circuit, job.request.shots)
    return bool((without < due)[job.request.circuit].any())


def find_unexpected_jobs(jobs: Jobs) -> None:
    """Make pending each job of the run that the device has and the run does not expect.

    These are late originals, abandoned jobs that have finished, and second jobs under one key.
    A search that fails stops nothing, and the next command makes it again.
    """
    if jobs.description.repeatable:
        return
    events = jobs.writer.journal()
    keys = {event["key"] for event in events}
    seen: dict[str, str | None] = {}
    with suppress(DeviceError):
        seen.update(with_retries(jobs.device.recent_jobs, LISTING_ATTEMPTS) if keys else {})
    for job in given_up_jobs(events):
        with suppress(DeviceError):
            if job.id is not None:
                if _has_ended(jobs, job, job.id):
                    jobs.reopen(job, job.id)
            elif (job_id := jobs.device.find_since(job.key, job.after)) is not None:
                seen[job_id] = job.key
    known = jobs.known_ids()
    for job_id, key in seen.items():
        if key is not None and key in keys and job_id not in known:
            _make_pending(jobs, key, job_id)


def _has_ended(jobs: Jobs, job: Job, job_id: str) -> bool:
    """Whether an abandoned job has ended. Bad counts raise, so that it stays abandoned."""
    try:
        counts = jobs.device.collect(job_id)
    except JobFailed:
        return True
    if counts is not None and len(counts.multiplicity):
        jobs.check(job, counts)
    return counts is not None


def _add_found_job(jobs: Jobs, key: str, job_id: str) -> None:
    events = [event for event in jobs.writer.journal() if event["key"] == key]
    if not events:
        raise InputError(f"--found names {key}, which is not a job of this run.")
    if any(event.get("job_id") == job_id for event in events):
        return
    taken = job_id in jobs.known_ids()
    if taken or with_retries(lambda: jobs.device.key_of(job_id)) not in (None, key):
        raise InputError(
            f"--found gives {job_id}, which is another job{' of this run' if taken else ''}. "
            f"Give the id of the one named {key}."
        )
    _make_pending(jobs, key, job_id)


def _make_pending(jobs: Jobs, key: str, job_id: str) -> None:
    """Make pending a job that is new to the run, and went out under `key`."""
    events = [event for event in jobs.writer.journal() if event["key"] == key]
    has_a_job = any(event.get("job_id") for event in events)
    waiting = next((job for job in jobs.pending if job.key == key), None)
    if not has_a_job and waiting:
        jobs.identify(waiting, job_id)
    elif not has_a_job and (given_up := given_up_jobs(events)):
        jobs.reopen(given_up[0], job_id)
    else:
        # Stored blocks mark a job as done by its key, so a second job needs a key of its own.
        jobs.begin(replace(Job.from_intent(events[0]), key=f"{key}_{job_id}", id=job_id))
