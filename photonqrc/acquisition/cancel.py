"""Cancelling the pending jobs of a run."""

import time
import warnings
from collections import deque
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from photonqrc.acquisition.jobs import Jobs
from photonqrc.acquisition.journal import ABANDONED, Job, now
from photonqrc.acquisition.recovery import find_unexpected_jobs, has_pending_jobs
from photonqrc.acquisition.retry import ATTEMPTS, with_retries
from photonqrc.acquisition.same_run import require_same_chip
from photonqrc.devices.contract import Description, Device, JobFailed, JobUnknown, open_device
from photonqrc.errors import DeviceError
from photonqrc.run import RunLike, open_run
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.store.writer import RunWriter
from photonqrc.wording import counted

SECONDS_TO_STOP = 10


class Cancelled(NamedTuple):
    """How many jobs ended each way."""

    cancelled: int = 0
    collected: int = 0
    abandoned: int = 0
    still_pending: int = 0


def cancel_jobs(
    run: RunLike,
    *,
    abandon: bool = False,
    device: DeviceLike | None = None,
    same_chip: bool = False,
) -> Cancelled:
    """Cancel a run's pending jobs. The shots of any that have finished are stored, not dropped.

    With `abandon`, jobs that cannot be reached, stopped or collected are given up, and a later
    `acquire` asks for their shots anew. Any that finish after all are still collected.
    `device` is the chip's profile, if its address has changed; `same_chip` is as in `acquire`.

    Returns the number of jobs that were `cancelled`, `collected`, `abandoned` or are
    `still_pending`. A simulator leaves none pending:

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> qrc.cancel_jobs(run)
    Cancelled(cancelled=0, collected=0, abandoned=0, still_pending=0)
    """
    with RunWriter(open_run(run).stored.path) as writer:
        if not writer.journal():  # imported or simulated, and perhaps with no driver installed
            return Cancelled()
        if device is not None:
            _update_address(writer, load_profile(device), same_chip)
        driver = open_device(writer.setup.record.profile)
        if not has_pending_jobs(writer, driver):
            return Cancelled()
        stored_before = len(set(writer.blocks.batch))
        jobs = Jobs(driver, Description(), writer, watched=True)
        total = len(jobs.pending)
        with suppress(DeviceError) if abandon else nullcontext():
            jobs.description = _describe(driver)
            require_same_chip(writer, jobs.description)
            find_unexpected_jobs(jobs)
            total = len(jobs.pending)
            _end_all(jobs)
        assert jobs.watch is not None
        jobs.watch.conclude()
        for finding in jobs.watch.findings():
            warnings.warn(f"{finding} Those shots are marked as bad.", stacklevel=2)
        left = list(jobs.pending)
        for job in left if abandon else ():
            jobs.close(job, ABANDONED)
        collected = len(set(writer.blocks.batch)) - stored_before
        cancelled = total - collected - len(left)
        return Cancelled(cancelled, collected, len(left) - len(jobs.pending), len(jobs.pending))


def _update_address(writer: RunWriter, profile: DeviceProfile, same_chip: bool) -> None:
    """Store the address that `profile` gives, once the run's chip has answered there."""
    stored = writer.setup.record
    today = stored.changed(profile=profile, calibration=None)
    require_same_chip(writer, with_retries(open_device(profile).describe), today, same_chip)
    if (moved := stored.profile.reached_as(profile)) != stored.profile:
        writer.revise(stored.changed(profile=moved, written=now()), None)


def _describe(driver: Device) -> Description:
    try:
        return with_retries(driver.describe)
    except DeviceError as error:
        raise DeviceError(
            f"{error}\nThe run keeps the address that it last used. If you have changed the "
            "profile since, give it with --device."
        ) from None


def _end_all(jobs: Jobs) -> None:
    """Errors are raised last, since the other jobs cost chip time until they are stopped."""
    errors: list[DeviceError] = []

    def is_running(job: Job, stop: bool) -> bool:
        # After one job has used all its retries, a fault is unlikely to be transient.
        attempts = 2 if errors else ATTEMPTS
        try:
            if job.id is None:
                with suppress(JobUnknown):
                    jobs.look_up(job)
            if job.id is None:
                raise JobUnknown(
                    f"The job named {job.key} was sent, but the device did not answer. It was not "
                    "found, so it cannot be stopped, and it may still arrive."
                )
            if jobs.collect(job, attempts) is not None:
                return False
            if stop:
                with_retries(partial(jobs.device.cancel, job.id), attempts)
            return True
        except JobFailed:
            return False
        except DeviceError as error:
            errors.append(error)
            return False

    # The watch needs the finished jobs in the order that they ran.
    unfinished = deque(jobs.pending)
    while unfinished and not is_running(unfinished[0], stop=False):
        if unfinished.popleft() in jobs.pending:
            break
    # Newest first, so that a queue does not start each job just ahead of its cancellation.
    waiting = [job for job in reversed(unfinished) if is_running(job, stop=True)]
    # A job that had already started may still finish, and its shots are paid for.
    deadline = time.monotonic() + SECONDS_TO_STOP
    while waiting and time.monotonic() < deadline:
        waiting = [job for job in waiting if is_running(job, stop=False)]
        time.sleep(0.25 if waiting else 0)
    if errors:
        raise DeviceError(
            f"{errors[0]}\nStill pending: {counted(len(jobs.pending), 'job')}. "
            "Add --abandon to give up on any that cannot be stopped."
        )
