"""The order and names of whole patterns.

Patterns are ordered by their total, and then with the photons as early as they can be:
|2,0,0>, |1,1,0>, |1,0,1>, |0,2,0>, …. Perceval lists states in the same way.
"""

from collections.abc import Sequence

import numpy as np

from photonqrc.arrays import Ints, Patterns

#: The most that each detector reports, or None for no limit.
Ceiling = Sequence[int] | None


def count_patterns(modes: int, fewest: int, most: int, ceiling: Ceiling = None) -> int:
    """The number of `all_patterns`, without listing them."""
    ways = [1] + [0] * most
    for highest in ceiling or [most] * modes:
        ways = [sum(ways[max(0, total - highest) : total + 1]) for total in range(most + 1)]
    return sum(ways[fewest:])


def all_patterns(modes: int, fewest: int, most: int, ceiling: Ceiling = None) -> Patterns:
    """(pattern, mode): every pattern with a total from `fewest` to `most`, in order.

    >>> all_patterns(3, 2, 2, ceiling=[1, 1, 1]).tolist()
    [[1, 1, 0], [1, 0, 1], [0, 1, 1]]
    """
    highest = np.minimum(ceiling or [most] * modes, most)
    patterns, total = np.zeros((1, modes), np.int16), np.zeros(1, np.int64)
    for mode in range(modes):
        totals = total[:, None] + np.arange(highest[mode] + 1)
        can_reach = totals + highest[mode + 1 :].sum() >= fewest
        row, count = np.nonzero(can_reach & (totals <= most))
        patterns, total = patterns[row], totals[row, count]
        patterns[:, mode] = count
    return patterns[in_pattern_order(patterns)]


def in_pattern_order(patterns: Patterns) -> Ints:
    """The indices that sort patterns over (pattern, mode)."""
    return np.lexsort([*-patterns.T[::-1], patterns.sum(axis=1)])


def pattern_names(patterns: Patterns) -> tuple[str, ...]:
    return tuple(f"|{','.join(map(str, counts))}>" for counts in patterns.tolist())
