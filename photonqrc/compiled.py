"""How numerical kernels are compiled and spread over threads.

Kernels release the GIL and run on slices of a batch in Python threads. Numba's own parallel
loops take several times longer to compile and are not safe across a fork.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Several slices a thread, so that threads stay busy when inputs differ in cost.
SLICES_A_THREAD = 4


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def in_threads(work: Callable[[slice], Result], size: int, smallest: int = 1) -> list[Result]:
    """Call `work` on consecutive slices of `range(size)`, each at least `smallest` long.

    Results come back in order. `NUMBA_NUM_THREADS` or `numba.set_num_threads` sets the threads.
    """
    threads = numba.get_num_threads()
    slices = min(threads * SLICES_A_THREAD, size // smallest)
    if threads == 1 or slices <= 1:
        return [work(slice(0, size))]
    edges = [size * k // slices for k in range(slices + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, (slice(*pair) for pair in pairwise(edges))))
