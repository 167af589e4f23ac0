"""Arithmetic wider than a float, for sums that cancel.

A function marked `@both_precisions` and written with these operations runs at two precisions.
Compiled, a number is a double-double: the unevaluated sum of two floats, about 31 digits (Dekker,
Numer. Math. 18, 224), stored as the two parts of a complex number. Called from Python, a number is
a `Decimal` with as many digits as its context has. Whole numbers and negation work in both.
"""

from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.compiled import Function, before_compiling, jitable

Wide = Any
Wides = NDArray[Any]

DOUBLE_DOUBLE_DIGITS = 31

decimals: Callable[[Any], Wides] = np.frompyfunc(Decimal, 1, 1)

before_compiling(lambda: import_module("photonqrc.optics.gaussian.exact.double_double"))


def both_precisions(function: Function) -> Function:
    """Leave `function` as it is for Python, and let kernels call a compiled copy."""
    return jitable(function)


def in_place(function: Function) -> Function:
    """As `both_precisions`, for a step that makes no array: it is inlined, and counts no views."""
    return jitable(function, _nrt=False, forceinline=True)


def multiply_add(total: Wide, a: Wide, b: Wide) -> Wide:
    """total + a·b."""
    return total + a * b


def reciprocal(a: Wide) -> Wide:
    return Decimal(1) / a


def square_root(a: Wide) -> Wide:
    return Decimal(a).sqrt()


def exponential(a: Wide) -> Wide:
    return Decimal(a).exp()


def tidy(a: Wide) -> Wide:
    """The same value. Sums leave a double-double's low part too large for precise products."""
    return a


@in_place
def less_products(total: Wide, a: Wides, b: Wides) -> Wide:
    """total − Σ a·b."""
    for k in range(len(a)):
        total = multiply_add(total, -a[k], b[k])
    return tidy(total)


@both_precisions
def multiply(a: Wide, b: Wide) -> Wide:
    return tidy(multiply_add(0, a, b))
