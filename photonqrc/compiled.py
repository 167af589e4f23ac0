"""How numerical kernels are compiled and spread over threads.

Kernels release the GIL and run on slices of a batch in Python threads. Numba's own parallel
loops take several times longer to compile and are not safe across a fork.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, update_wrapper
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Several slices per thread, so that threads stay busy when inputs differ in cost.
SLICES_PER_THREAD = 4

_PACKAGE = Path(__file__).parent
_on_one_thread = ContextVar("on_one_thread", default=False)
_EXTENSIONS: list[Callable[[], object]] = []


class _Kernel:
    """Stands in for Numba's dispatchers, so that Numba is imported only when a kernel is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        # Taken now, because the files may change while this process runs.
        self._digest = _source_digest(function.__module__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.dispatcher(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @cached_property
    def dispatcher(self) -> Any:
        """What Python calls."""
        return self._for_python()

    @cached_property
    def _numba_type_(self) -> Any:
        """What other kernels call. Numba cannot compile a recursive function in two forms."""
        is_recursive = self.py_func.__name__ in self.py_func.__code__.co_names
        self._callee = self._for_python() if is_recursive else self._made(for_python=False)
        return self._callee._numba_type_

    def _for_python(self) -> Any:
        """Threads that ask at once all get the same one.

        A compiling thread must not read `dispatcher`: Python 3.11 guards it with one lock for all
        kernels, and the thread that holds that may be waiting for the compiler.
        """
        return vars(self).setdefault("dispatcher", self._made(for_python=True))

    def _made(self, for_python: bool) -> Any:
        from photonqrc.machine_code import dispatcher

        return dispatcher(self.py_func, self._digest, for_python, _EXTENSIONS)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk if there is a place to write it."""
    return cast(Function, _Kernel(function))


def before_compiling(extend: Callable[[], object]) -> None:
    """Put off `extend`, which teaches Numba something, until a kernel is first called."""
    _EXTENSIONS.append(extend)


def jitable(function: Function, **options: Any) -> Function:
    """Leave `function` as it is for Python, and let kernels call a compiled copy."""

    def register() -> None:
        from numba.extending import register_jitable

        register_jitable(no_cfunc_wrapper=True, **options)(function)

    before_compiling(register)
    return function


@cache
def _source_digest(module: str) -> str:
    """A hash of all that can go into a module's kernels: its subpackage, and what it imports."""
    own, subpackage = module.removeprefix("photonqrc."), module.split(".")[1]
    digest = _subpackage_hash(subpackage).copy()
    for name in re.findall(r"(?m)^from photonqrc\.(\S+) import", _source(own).decode()):
        if name.split(".")[0] != subpackage:
            digest.update(_source(name))
    return digest.hexdigest()[:16]


@cache
def _subpackage_hash(subpackage: str) -> "hashlib._Hash":
    """Of its files, and the top-level modules in use."""
    source = _source(subpackage)
    for module in sorted(_PACKAGE.glob("*.py")):
        if f"photonqrc.{module.stem} import".encode() in source:
            source += module.read_bytes()
    return hashlib.sha256(source)


def _source(name: str) -> bytes:
    """Of a module or a whole subpackage, such as "optics.random" or "optics"."""
    path = _PACKAGE.joinpath(*name.split("."))
    files = sorted(path.rglob("*.py")) or [path.with_suffix(".py")]
    return b"".join(file.read_bytes() for file in files)


def thread_count() -> int:
    """`NUMBA_NUM_THREADS`, which defaults to the number of cores.

    `numba.get_num_threads` would start OpenMP, which kills processes that are forked afterwards.
    """
    import numba

    return 1 if _on_one_thread.get() else int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep the kernels that this thread calls on this thread."""
    token = _on_one_thread.set(True)
    try:
        yield
    finally:
        _on_one_thread.reset(token)


def in_threads(work: Callable[[slice], Result], size: int, smallest: int = 1) -> list[Result]:
    """Call `work` on consecutive slices of `range(size)`, each at least `smallest` long.

    Results come back in order.
    """
    if size < 2 * smallest or (threads := thread_count()) == 1:
        return [work(slice(0, size))]
    slices = min(threads * SLICES_PER_THREAD, size // smallest)
    # The longer slices go first, so that the threads end together.
    edges = [k * (size // slices) + min(k, size % slices) for k in range(slices + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, (slice(*pair) for pair in pairwise(edges))))
