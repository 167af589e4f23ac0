"""What a service has billed for a run, and what a command's jobs may still cost."""

from collections.abc import Iterable

from photonqrc.acquisition.journal import Event, Job


class Bill:
    """The jobs of one command, with those that it found pending."""

    def __init__(self, pending: Iterable[Job] = ()) -> None:
        self._by_job: dict[str, int] = {}
        #: In billed shots. A job counts with its cap until the service says what it took.
        self.most = 0
        for job in pending:
            self.reserve(job)
        #: What an earlier command agreed to for the jobs that it left pending.
        self.agreed_before = self.most

    def reserve(self, job: Job) -> None:
        self.settle(job, job.request.most_billed)

    def settle(self, job: Job, shots: int) -> None:
        self.most += shots - self._by_job.get(job.key, 0)
        self._by_job[job.key] = shots


def shots_billed(events: Iterable[Event]) -> int | None:
    """Over all jobs of a run, also those that failed. None if the device never said."""
    # After a crash a job is collected again, and its event repeated.
    by_job = {event["key"]: event["shots"] for event in events if event["event"] == "billed"}
    return sum(by_job.values()) if by_job else None
