"""A random stream for each block of shots, and the draws that kernels take from it.

A stream is four words of state, which every draw advances in place. NumPy's generators take
longer to seed than a small block takes to sample.
"""

import math

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Ints
from photonqrc.compiled import kernel
from photonqrc.seeds import derive_seed
from photonqrc.splitmix import splitmix64

Stream = NDArray[np.uint64]

# Below this mean, walking up the distribution is the faster way, and rejection does not hold.
_SMALL_MEAN = 12.0


def block_streams(seed: int, index: Ints, first_shot: Ints | int, shots: Ints) -> Stream:
    """A stream for each block, as (block, 4). Keys that differ at all give unrelated streams."""
    words = np.empty((len(index), 4), np.uint64)
    words[:, 0] = derive_seed(seed, "blocks")
    words[:, 1], words[:, 2], words[:, 3] = index, first_shot, shots
    _scramble(words)
    return words


@kernel
def _scramble(words: Stream) -> None:
    """Each step can be undone, so no two keys share a state; two rounds spread every bit to all."""
    for block in range(len(words)):
        for step in range(1, 9):
            both = words[block, step % 4] + words[block, (step - 1) % 4]
            words[block, step % 4] = splitmix64(both)


def forked(streams: Stream, purpose: int) -> Stream:
    """Streams that are unrelated to these, and to those of another `purpose`."""
    others: Stream = splitmix64(streams + np.uint64(purpose))
    return others


@kernel
def uniform(stream: Stream) -> float:
    """A number on [0, 1): the one that NumPy's SFC64 gives from the same state."""
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    word = a + b + counter
    stream[0] = b ^ (b >> np.uint64(11))
    stream[1] = c + (c << np.uint64(3))
    stream[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
    stream[3] = counter + np.uint64(1)
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53


@kernel
def binomial(stream: Stream, trials: int, chance: float) -> int:
    """Successes in up to 2⁵³ `trials`. A `chance` outside [0, 1] counts as the nearer end."""
    mirrored = chance > 0.5
    p = 1.0 - chance if mirrored else chance
    if not p > 0.0:
        drawn = 0
    elif trials * p < _SMALL_MEAN:
        drawn = _by_inversion(stream, trials, p)
    else:
        drawn = _by_rejection(stream, float(trials), p)
    return trials - drawn if mirrored else drawn


@kernel
def poisson(stream: Stream, mean: float) -> int:
    """As a binomial of so many trials that the two differ by less than the rounding error."""
    return binomial(stream, int(2.0**52), mean * 2.0**-52)


@kernel
def _by_inversion(stream: Stream, n: int, p: float) -> int:
    while True:
        u = uniform(stream)
        if u < 1.0 - n * p:  # a lower bound on (1 − p)ⁿ
            return 0
        if n == 1:
            return 1
        mass = math.exp(n * math.log1p(-p))
        odds = p / (1.0 - p)
        k = 0
        while mass > 0.0:  # ends without an answer only if u fell into the rounding error
            if u < mass:
                return k
            u -= mass
            mass *= odds * (n - k) / (k + 1)
            k += 1


@kernel
def _by_rejection(stream: Stream, n: float, p: float) -> int:
    """Hörmann's transformed rejection with a squeeze (BTRS), for p ≤ ½ and n p ≥ 10."""
    spread = math.sqrt(n * p * (1.0 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u = uniform(stream) - 0.5
        v = uniform(stream)
        edge = 0.5 - math.fabs(u)
        place = (2.0 * a / edge + b) * u + n * p + 0.5
        if not 0.0 <= place < n + 1.0:
            continue
        k = int(place)
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
        if math.log(height) <= _log_mass_over_peak(n, p, float(k)):
            return k


@kernel
def _log_mass_over_peak(n: float, p: float, k: float) -> float:
    """log P(k) / P(mode), arranged so that no term is larger than |k − mode|.

    A difference of log-factorials would be off by 0.1 at n = 1e13.
    """
    peak = float(int((n + 1.0) * p))
    step = k - peak
    return (
        step * math.log(p * (n - k + 1.0) / ((1.0 - p) * (k + 1.0)))
        - (peak + 0.5) * math.log1p(step / (peak + 1.0))
        - (n - peak + 0.5) * math.log1p(-step / (n - peak + 1.0))
        + (_stirling_error(peak + 1.0) - _stirling_error(k + 1.0))
        + (_stirling_error(n - peak + 1.0) - _stirling_error(n - k + 1.0))
    )


@kernel
def _stirling_error(x: float) -> float:
    """log Γ(x) − ((x − ½) log x − x + ½ log 2π)."""
    if x < 12.0:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(2.0 * math.pi)
    y = 1.0 / (x * x)
    return (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y * (1 / 1680 - y / 1188)))) / x
