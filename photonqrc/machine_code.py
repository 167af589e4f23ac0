"""Numba's side of a kernel: its options, and the machine code on disk. See `compiled.py`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

Extensions = list[Callable[[], object]]


def dispatcher(
    function: Callable[..., Any], digest: str, for_python: bool, extensions: Extensions
) -> Any:
    """Compile `function` on first use. `extensions` are called, and removed, before that.

    The wrapper by which Python calls a small kernel takes as long to compile as the kernel, so
    only one `for_python` has it.
    """

    class NamedBySource(CompileResultCacheImpl):  # type: ignore[misc]
        """Numba checks only a kernel's own file, yet builds in others' kernels and constants."""

        def get_filename_base(self, fullname: str, abiflags: str) -> str:
            role = "entry" if for_python else "callee"
            return f"{super().get_filename_base(fullname, abiflags)}-{role}-{digest}"

    class Cache(_KernelCache):
        _impl_class = NamedBySource

    with global_compiler_lock:
        while extensions:
            extensions.pop(0)()
    options = {"no_cpython_wrapper": not for_python, "no_cfunc_wrapper": True}
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write to.
        compiled._cache = Cache(function)
    return compiled


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import its whole compiler, and SciPy. Code needs only the runtime."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # A full disk costs only the time to compile again.
            super().save_overload(signature, code)
