"""Linear algebra whose rounding does not depend on the number of threads.

Shots can hang on the last bit of a matrix: it decides the eigenvectors of equal eigenvalues.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any


class _SharedLimit:
    """Most BLAS have one limit for the process, which must last until its last holder leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _in_passing_thread(_limit_to_one)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                _in_passing_thread(self._limit.restore_original_limits)


_SHARED_LIMIT = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, however many callers do so at once."""
    # A BLAS that is built on OpenMP has a limit for each calling thread instead.
    with _SHARED_LIMIT, _limit_to_one():
        yield


def _limit_to_one() -> Any:
    return _thread_pools().limit(limits=1)


def _in_passing_thread(work: Callable[[], Any]) -> Any:
    """While the thread that set OpenBLAS's limit lives, threadpoolctl lets no other lift it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
