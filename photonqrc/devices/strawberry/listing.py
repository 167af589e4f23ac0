"""Finding a job by its name, in lists that have no paging and may be cut at any length."""

from dataclasses import dataclass
from typing import Any

from photonqrc.devices.contract import JobUnknown
from photonqrc.devices.strawberry.connection import Connection

PAGE_SIZE = 1_000
#: The size of a list when none is asked for, so no server cuts one shorter.
DEFAULT_SIZE = 5
#: In the order that a job passes through them, so that one that changes status is still listed.
STATUSES = ("open", "queued", "cancel_pending", "complete", "failed", "cancelled")


@dataclass(frozen=True)
class Page:
    #: The name of each job, by its id.
    names: dict[str, str | None]
    newest_first: bool
    #: How many jobs match in all. `photonqrc serve` says so; the protocol does not ask it to.
    total: int | None

    def id_of(self, name: str) -> str | None:
        return next((job for job, named in self.names.items() if named == name), None)

    def is_whole(self, known_size: int = DEFAULT_SIZE) -> bool:
        """Whether nothing was cut, on a server known to give lists of `known_size` jobs."""
        return len(self.names) < known_size if self.total is None else len(self.names) == self.total


def find_job(connection: Connection, name: str, earlier_job: str | None) -> str | None:
    """The id of the job called `name`; None only where the lists prove that there is none.

    `earlier_job` is one that was accepted before `name` was sent, if any is known.
    """
    page = list_jobs(connection)
    reaches_back = page.newest_first and earlier_job in page.names
    if page.id_of(name) or page.is_whole() or reaches_back:
        return page.id_of(name)
    if page.total is not None:
        named = list_jobs(connection, name=name)
        if named.id_of(name) or named.is_whole():
            return named.id_of(name)
    parts = [list_jobs(connection, status=status) for status in STATUSES]
    found = next(filter(None, (part.id_of(name) for part in parts)), None)
    listed = {job for part in parts for job in part.names}
    whole = all(part.is_whole(len(page.names)) for part in parts) and listed >= set(page.names)
    if found or whole:
        return found
    raise JobUnknown(
        f"{connection.address} lists {len(page.names):,} jobs and may have more. None of them is "
        f'named "{name}", so it is unknown whether that job was accepted.'
    )


def list_jobs(connection: Connection, **filters: str) -> Page:
    def fetch() -> Page:
        # Not xcc.Job.list, which drops the total and keeps each job in memory for ever.
        answer = connection.request("GET", "/jobs", params={"size": PAGE_SIZE, **filters}).json()
        jobs: list[dict[str, Any]] = answer["data"]
        times = [job.get("created_at") or "" for job in jobs]
        falling = len(set(times)) > 1 and times == sorted(times, reverse=True)
        return Page({str(job["id"]): job["name"] for job in jobs}, falling, answer.get("total"))

    return connection.attempt("list the jobs", fetch)
