"""Reaching a Dask cluster, and running our work on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypeAlias

from photonqrc.errors import InputError, PhotonQRCError

if TYPE_CHECKING:
    from distributed import Client, Future

#: A scheduler's address, or a client that is already connected.
Scheduler: TypeAlias = "str | Client"

SECONDS_TO_CONNECT = 15


@contextmanager
def connected(scheduler: Scheduler) -> Iterator["Client"]:
    """A client with at least one worker. One that the caller made stays open."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=SECONDS_TO_CONNECT)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {scheduler} has no workers. Start one: dask worker {scheduler}"
            ) from None
        yield client


def task_slots(client: "Client") -> int:
    """How many tasks the cluster runs at once."""
    return max(1, sum(client.nthreads().values()))


def start(client: "Client", work: Callable[..., Any], *arguments: Any) -> "Future[Any]":
    """Run `work(*arguments)` on a worker. Dask moves it to another if that one dies."""
    task = _Task(work, arguments, version("photonqrc"))
    future: Future[Any] = client.submit(_Task.run, task, pure=False)
    return future


def result_of(future: "Future[Any]") -> Any:
    """Wait for a task. Our own refusals come back as they are, and the cluster's as one of ours."""
    try:
        return future.result()
    except PhotonQRCError:
        raise
    except Exception as error:
        raise PhotonQRCError(
            f"The cluster could not finish a task: {error!r}\nWhat was stored is safe. Check the "
            "workers' memory and logs, and run the same command again."
        ) from error


class _Task:
    """A plain class, because Dask takes dataclasses and tuples apart in search of futures."""

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...], release: str) -> None:
        self.work, self.arguments, self.release = work, arguments, release

    def run(self) -> Any:
        import numba

        if version("photonqrc") != self.release:
            raise InputError(
                f"A worker has photonqrc {version('photonqrc')} and the client {self.release}, so "
                "their results could differ. Install the same version on both."
            )
        # Dask already runs a task on each of the worker's threads.
        numba.set_num_threads(1)
        return self.work(*self.arguments)
