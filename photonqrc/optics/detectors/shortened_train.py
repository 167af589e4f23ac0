"""Of a train of pulses, only those that decide what passes a post-selection behind dead time.

A pulse can pass only if it has enough events: it is a candidate. What it reports depends on the
pulses before it, but on none before a dead time's worth of empty ones. So the train is drawn
backwards from each candidate until such a rest, and the pulses in between are only counted.
"""

import numpy as np

from photonqrc.arrays import Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.optics.random import Stream, uniform

_EMPTY, _FAINT, _CANDIDATE = range(3)


def shortened_train(
    pattern: Patterns, multiplicity: Ints, fewest: int, quiet: int, rng: np.random.Generator
) -> tuple[Patterns, Ints]:
    """A histogram's pulses in a random order, and how many pulses each row stands for.

    That is 1 but for some empty rows. After `quiet` empty pulses every detector is ready.
    """
    events = pattern.sum(axis=1)
    kind = np.where(events >= fewest, _CANDIDATE, np.minimum(events, _FAINT))
    empty, faint, candidates = (int(multiplicity[kind == k].sum()) for k in range(3))
    pulses = empty + faint + candidates
    places = np.sort(rng.choice(pulses, candidates, replace=False, shuffle=False))
    kinds, length = _walk_back(places, pulses, empty, quiet, rng.bit_generator.random_raw(4))
    train = np.zeros((len(kinds), pattern.shape[1]), np.int16)
    for each, total in ((_FAINT, faint), (_CANDIDATE, candidates)):
        rows, slots = np.flatnonzero(kind == each), np.flatnonzero(kinds == each)
        drawn = rng.choice(total, len(slots), replace=False)
        train[slots] = pattern[rows[np.cumsum(multiplicity[rows]).searchsorted(drawn, "right")]]
    return train, length


@kernel
def _walk_back(
    places: Ints, pulses: int, empty: int, quiet: int, stream: Stream
) -> tuple[Ints, Ints]:
    """Each row's kind and length, in order of time. Pulses are drawn without replacement."""
    kinds, lengths = [_EMPTY][:0], [0][:0]
    end, others, rested = pulses, pulses - len(places), quiet
    for k in range(len(places) - 1, -2, -1):
        place = places[k] if k >= 0 else -1
        left = end - place - 1
        while left and rested < quiet:
            is_empty = uniform(stream) * others < empty
            kinds.append(_EMPTY if is_empty else _FAINT)
            lengths.append(1)
            rested = rested + 1 if is_empty else 0
            left, others, empty = left - 1, others - 1, empty - int(is_empty)
        if left:
            kinds.append(_EMPTY)
            lengths.append(left)
        if k >= 0:
            kinds.append(_CANDIDATE)
            lengths.append(1)
        end, rested = place, 0
    return np.array(kinds)[::-1].copy(), np.array(lengths)[::-1].copy()
