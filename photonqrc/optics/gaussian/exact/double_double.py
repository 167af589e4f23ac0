"""The operations of `wide.py` as kernels do them, on the two parts of a complex number."""

from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic, overload

from photonqrc.optics.gaussian.exact.wide import (
    exponential,
    multiply,
    multiply_add,
    reciprocal,
    square_root,
    tidy,
)


@intrinsic  # type: ignore[untyped-decorator]
def _fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return float64(float64, float64, float64), lambda _, builder, __, terms: builder.fma(*terms)


@overload(multiply_add)
def _multiply_add(total, a, b):  # type: ignore[no-untyped-def]
    def compiled(total, a, b):  # type: ignore[no-untyped-def]
        product = np.float64(a.real) * b.real
        low = _fused(a.real, b.imag, _fused(a.imag, b.real, _fused(a.real, b.real, -product)))
        high = total.real + product
        kept = high - total.real
        lost = (total.real - (high - kept)) + (product - kept)
        return complex(high, total.imag + (low + lost))

    return compiled


@overload(tidy)
def _tidy(a):  # type: ignore[no-untyped-def]
    def compiled(a):  # type: ignore[no-untyped-def]
        high = a.real + a.imag
        return complex(high, a.imag - (high - a.real))

    return compiled


@overload(reciprocal)
def _reciprocal(a):  # type: ignore[no-untyped-def]
    def compiled(a):  # type: ignore[no-untyped-def]
        guess = 1.0 / (a.real + a.imag)
        residual = multiply_add(1.0, a, -guess)
        return complex(guess, guess * (residual.real + residual.imag))

    return compiled


@overload(square_root)
def _square_root(a):  # type: ignore[no-untyped-def]
    def compiled(a):  # type: ignore[no-untyped-def]
        guess = np.sqrt(a.real + a.imag)
        residual = multiply_add(a, guess, -guess)
        return complex(guess, (residual.real + residual.imag) / (2 * guess))

    return compiled


@overload(exponential)
def _exponential(a):  # type: ignore[no-untyped-def]
    def compiled(a):  # type: ignore[no-untyped-def]
        halvings = 0
        while abs(a.real) > 0.125:
            a, halvings = a * 0.5, halvings + 1
        total, term, power = 1.0 + 0j, 1.0 + 0j, 1.0
        while abs(term.real * a.real) > 1e-34:
            term = multiply(multiply(term, a), reciprocal(power))
            total, power = tidy(multiply_add(total, term, 1.0)), power + 1
        for _ in range(halvings):
            total = multiply(total, total)
        return total

    return compiled
