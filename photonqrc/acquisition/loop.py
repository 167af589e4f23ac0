"""The loop that keeps a device busy until a run has its shots."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from photonqrc.acquisition.consent import PastLimit
from photonqrc.acquisition.jobs import Jobs
from photonqrc.acquisition.journal import Job
from photonqrc.acquisition.recovery import find_unexpected_jobs
from photonqrc.acquisition.retry import ATTEMPTS, with_retries
from photonqrc.acquisition.schedule import Request
from photonqrc.devices.contract import JobFailed
from photonqrc.errors import DeviceError, InputError, PhotonQRCError
from photonqrc.progress import Meter
from photonqrc.wording import counted

#: How often the same shots are asked for again after a job gave none of them, or too few.
MAX_RESUBMISSIONS = 4
MAX_TOP_UPS = 30
SHORTEST_POLL, LONGEST_POLL = 0.01, 2.0
#: A long queue is polled at its head, and from end to end only this often, in seconds.
FULL_SWEEP = 30.0
#: After this many jobs in a row that cannot be collected, the device itself is at fault.
MAX_ERRORS_IN_A_ROW = 10


class Loop:
    """Sends `missing` in order, and stores each job as it finishes.

    A job that cannot be sent or collected stops new spending, but not the collection of the rest.
    A repeatable device stops at once instead: a rerun takes the stored blocks to be the first ones
    sent, so after a gap it would draw a random stream for the second time.

    A fault that the watch finds stops new spending in the same way. While it suspects one, jobs
    go out one at a time.
    """

    def __init__(
        self,
        jobs: Jobs,
        missing: Request,
        before_sending: Callable[[Request], Request],
        meter: Meter,
    ) -> None:
        self._jobs = jobs
        self._before_sending = before_sending
        self._meter = meter
        self._has_stopped = False
        #: Whether the device has refused more jobs until one of ours has ended.
        self._is_held = False
        self._has_told_of_queue = False
        size = jobs.description.circuits_a_job
        self._fresh = (Job(missing[start : start + size]) for start in range(0, len(missing), size))
        unanswered = (job for job in jobs.pending if job.id is None)
        self._resend = deque(job for job in unanswered if job.may_repeat(jobs.description))
        self._blocked: dict[Job, PhotonQRCError] = {}
        self._errors_in_a_row = 0
        self._swept_fully = -np.inf
        setup = jobs.writer.setup
        #: Each circuit's shots beyond its goal once all jobs are in. Lost ones are not replaced.
        self._surplus = jobs.shots_expected() - setup.shots_due(setup.record.shots_asked[-1])
        np.add.at(self._surplus, missing.circuit, missing.shots)

    def run(self, detach: bool = False) -> None:
        """Carry on to the end or, with `detach`, until every job is sent."""
        self._work(detach)
        # A delayed request may have reached the device by now.
        while not detach and self._found_unexpected_jobs():
            self._work(detach)
        if (watch := self._jobs.watch) is not None:
            if not self._waiting():
                watch.conclude()
            if watch.has_found_fault:
                raise watch.error()
        for job, error in self._blocked.items():
            if job.id is not None and job in self._jobs.pending:
                raise DeviceError(
                    f"{error}\nThe job stays pending. If it can never be collected, give it up "
                    f"with: photonqrc cancel {self._jobs.writer.path} --abandon"
                )
            raise error

    def _found_unexpected_jobs(self) -> bool:
        """Whether an unexpected job has turned up. If it had blocked sending, it is unblocked."""
        known = {job for job in self._jobs.pending if job.id is not None}
        before = self._jobs.shots_expected()
        find_unexpected_jobs(self._jobs)
        self._surplus += self._jobs.shots_expected() - before
        found = {job for job in self._jobs.pending if job.id is not None} - known
        for job in found:
            self._blocked.pop(job, None)
        return bool(found)

    def _needed(self, lost: Request) -> Request:
        """The part of the `lost` shots that the goal still calls for."""
        shots = lost.shots.copy()
        for block, circuit in enumerate(lost.circuit):
            spared = np.clip(self._surplus[circuit], 0, shots[block])
            self._surplus[circuit] -= spared
            shots[block] -= spared
        return replace(lost, shots=shots)[np.flatnonzero(shots)]

    def _work(self, detach: bool) -> None:
        pause = SHORTEST_POLL
        while True:
            with self._jobs.sharing_a_commit():
                finished = self._sweep()
            in_flight = np.inf if detach else self._most_in_flight()
            self._is_held &= not finished
            is_full = False
            while self._may_send() and self._has_room(in_flight) and (job := self._next()):
                if is_full := not self._send(job, detach):
                    self._resend.appendleft(job)
                    self._tell_of_full_queue(detach)
                    break
                finished = True
            if detach or not (is_full or self._waiting()):
                break
            if not finished:
                time.sleep(pause)
            pause = SHORTEST_POLL if finished else min(1.5 * pause, LONGEST_POLL)

    def _most_in_flight(self) -> int:
        is_wary = self._jobs.watch is not None and self._jobs.watch.is_wary
        return 1 if is_wary else self._jobs.description.jobs_in_flight

    def _may_send(self) -> bool:
        watch = self._jobs.watch
        if watch is not None and watch.has_found_fault and not self._has_stopped:
            self._has_stopped = True
            # A long queue would hold the news back, and spend on meanwhile.
            if waiting := self._waiting():
                self._meter.say(
                    f"{watch.findings()[0]} No more jobs are sent. Waiting for "
                    f"{counted(len(waiting), 'job')} that the device has. To stop those, press "
                    f"Ctrl-C and run: photonqrc cancel {self._jobs.writer.path}"
                )
        return not (self._has_stopped or self._blocked)

    def _next(self) -> Job | None:
        return self._resend.popleft() if self._resend else next(self._fresh, None)

    def _has_room(self, in_flight: float) -> bool:
        # A repeat is pending already, and takes no further room.
        repeating = bool(self._resend) and self._resend[0] in self._jobs.pending
        return repeating or len(self._jobs.pending) < in_flight

    def _waiting(self) -> list[Job]:
        sent = (job for job in self._jobs.pending if job.id is not None)
        return [job for job in sent if job not in self._blocked]

    def _send(self, job: Job, detach: bool) -> bool:
        """False if the job must wait, for room in the device's queue or in the agreed cost."""
        is_new = job not in self._jobs.pending
        if is_new and self._is_held and self._waiting():
            return False
        try:
            allowed = self._before_sending(job.request)
            if is_new:
                if not with_retries(self._jobs.device.has_room):
                    return False
                job.request = allowed
            self._jobs.send(job)
            self._is_held = job.id is None
            return not self._is_held
        except (DeviceError, InputError) as error:
            if self._jobs.description.repeatable:
                raise
            # A pending job counts with its cap, and will most likely bill less.
            if isinstance(error, PastLimit) and self._waiting() and not detach:
                return False
            self._errors_in_a_row += 1
            self._blocked[job] = error
            return True

    def _tell_of_full_queue(self, detach: bool) -> None:
        if detach:
            self._meter.say(
                "The device's queue is full, so not all jobs were sent. Run the same command "
                "again to collect those that were, and to send more."
            )
        elif not (self._waiting() or self._has_told_of_queue):
            self._has_told_of_queue = True
            self._meter.say(
                "The device's queue is full of other jobs. Waiting for room; Ctrl-C loses nothing."
            )

    def _sweep(self) -> bool:
        """Look at pending jobs, oldest first, and say whether any has ended."""
        description = self._jobs.description
        waiting = self._waiting()
        full = time.monotonic() - self._swept_fully > FULL_SWEEP
        enough = len(waiting) if full else description.jobs_in_flight
        ended, unfinished = False, 0
        for job in waiting:
            if self._collect(job):
                ended = True
            elif description.repeatable or (unfinished := unfinished + 1) >= enough:
                break
        if full:
            self._swept_fully = time.monotonic()
        return ended

    def _collect(self, job: Job) -> bool:
        request = job.request
        try:
            # After one job has used all its retries, a fault is unlikely to be transient.
            got = self._jobs.collect(job, 2 if self._errors_in_a_row else ATTEMPTS)
        except JobFailed as failure:
            self._retry(Job(request, failures=job.failures + 1, top_ups=job.top_ups), str(failure))
            return True
        except DeviceError as error:
            self._errors_in_a_row += 1
            if self._jobs.description.repeatable or self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                raise
            self._blocked[job] = error
            return False
        self._errors_in_a_row = 0
        if got is None:
            return False
        self._meter(int(np.minimum(got, request.shots).sum()))
        if len(short := np.flatnonzero(got < request.shots)):
            rest = replace(request, first_shot=request.first_shot + got, shots=request.shots - got)
            self._retry(
                Job(rest[short], top_ups=job.top_ups + 1),
                f"Job {job.id} came back with fewer shots than were asked for.",
            )
        return True

    def _retry(self, job: Job, cause: str) -> None:
        if self._jobs.description.repeatable:
            raise DeviceError(
                f"{cause}\nWhat came before it is stored: run the same command again to carry on."
            )
        job.request = self._needed(job.request)
        if not len(job.request):
            return
        if job.failures <= MAX_RESUBMISSIONS and job.top_ups <= MAX_TOP_UPS:
            self._resend.append(job)
            return
        self._blocked[job] = DeviceError(
            f"{cause}\nCircuit {job.request.circuit[0]} still lacks shots after "
            f"{job.failures + job.top_ups} jobs, so no more are sent. What arrived is stored: run "
            "the same command again to carry on."
        )
