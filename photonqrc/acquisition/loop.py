"""The loop that keeps a device busy until a run has its shots."""

import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from photonqrc.acquisition.jobs import Jobs
from photonqrc.acquisition.journal import Job
from photonqrc.acquisition.schedule import Request
from photonqrc.devices.contract import JobFailed
from photonqrc.errors import DeviceError

#: How often the same shots are asked for again after a job gave none of them, or too few.
MAX_RESUBMISSIONS = 4
MAX_TOP_UPS = 30
SHORTEST_POLL, LONGEST_POLL = 0.01, 2.0


class Loop:
    """Sends `missing` in order, and stores each job as it finishes.

    A job that cannot be collected stops new spending, but not the collection of the others.
    """

    def __init__(
        self,
        jobs: Jobs,
        missing: Request,
        before_sending: Callable[[Request], None],
        advance: Callable[[float], None],
    ) -> None:
        self._jobs = jobs
        self._before_sending = before_sending
        self._advance = advance
        self._fresh = self._in_jobs(missing, jobs.description.circuits_a_job)
        self._again: deque[Job] = deque()
        self._stuck: dict[Job, DeviceError] = {}

    def run(self, detach: bool = False) -> None:
        """Carry on to the end or, with `detach`, until every job is sent."""
        in_flight = np.inf if detach else self._jobs.description.jobs_in_flight
        pause = SHORTEST_POLL
        while True:
            finished = self._sweep()
            while not self._stuck and len(self._jobs.pending) < in_flight and (job := self._next()):
                self._before_sending(job.request)
                self._jobs.send(job)
                finished = True
            if detach or all(job in self._stuck for job in self._jobs.pending):
                break
            if not finished:
                time.sleep(pause)
            pause = SHORTEST_POLL if finished else min(1.5 * pause, LONGEST_POLL)
        for error in self._stuck.values():
            raise error

    @staticmethod
    def _in_jobs(blocks: Request, size: int) -> Iterator[Job]:
        return (Job(blocks[start : start + size]) for start in range(0, len(blocks), size))

    def _next(self) -> Job | None:
        return self._again.popleft() if self._again else next(self._fresh, None)

    def _sweep(self) -> bool:
        """Look at each pending job once, and say whether any has ended."""
        waiting = [job for job in self._jobs.pending if job not in self._stuck]
        ended = False
        for job in waiting:
            if self._take(job):
                ended = True
            elif self._jobs.description.repeatable:
                # Stored in the order sent, a simulator's blocks leave no gap for a rerun to miss.
                break
        return ended

    def _take(self, job: Job) -> bool:
        request = job.request
        try:
            got = self._jobs.collect(job)
        except JobFailed as failure:
            self._retry(Job(request, failures=job.failures + 1, top_ups=job.top_ups), str(failure))
            return True
        except DeviceError as error:
            self._stuck[job] = error
            return False
        if got is None:
            return False
        self._advance(int(np.minimum(got, request.shots).sum()))
        if len(short := np.flatnonzero(got < request.shots)):
            rest = Request(request.circuit, request.first_shot + got, request.shots - got)[short]
            self._retry(Job(rest, top_ups=job.top_ups + 1), f"Job {job.id} came back short.")
        return True

    def _retry(self, job: Job, cause: str) -> None:
        if job.failures <= MAX_RESUBMISSIONS and job.top_ups <= MAX_TOP_UPS:
            self._again.append(job)
            return
        self._stuck[job] = DeviceError(
            f"{cause}\nCircuit {job.request.circuit[0]} still lacks shots after "
            f"{job.failures + job.top_ups} jobs, so no more are sent. What arrived is stored: run "
            "the same command again to carry on."
        )
