"""SplitMix64 gives its published outputs, in NumPy and in kernels."""

import numba
import numpy as np

from photonqrc.optics.random import block_streams, uniform
from photonqrc.splitmix import STEP, splitmix64

# The first outputs of the reference implementation from the seed 0.
PUBLISHED = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_the_published_outputs():
    states = np.arange(3, dtype=np.uint64) * STEP
    assert splitmix64(states).tolist() == PUBLISHED
    assert uniform.dispatcher  # Making any kernel teaches Numba the plain functions.
    in_a_kernel = numba.njit(lambda state: splitmix64(state))
    assert [in_a_kernel(state) for state in states] == PUBLISHED


def test_a_block_keeps_the_stream_that_stored_runs_were_drawn_from():
    assert block_streams(1, *np.array([[2], [3], [4]])).tolist() == [
        [15373146631206806427, 1982160532547583452, 17387528348881310511, 600784462273160320]
    ]
