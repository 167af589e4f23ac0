"""SplitMix64 (Steele, Lea and Flood, OOPSLA 2014), a generator whose state is one word."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from photonqrc.compiled import jitable

Words = TypeVar("Words", np.uint64, NDArray[np.uint64])

#: What each draw adds to the state: 2⁶⁴ over the golden ratio.
STEP = np.uint64(0x9E3779B97F4A7C15)


@jitable
def splitmix64(state: Words) -> Words:
    """The next output from `state`, which the caller then advances by `STEP`.

    Takes an array in NumPy, or a single word in a kernel. No two states give the same output.
    """
    word = state + STEP
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    output: Words = word ^ (word >> np.uint64(31))
    return output
