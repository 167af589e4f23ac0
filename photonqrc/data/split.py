"""Choosing the rows that are held out. Equal inputs, and the rows of a group, stay on one side."""

from dataclasses import replace

import numpy as np

from photonqrc.arrays import Bools, Ints, Texts
from photonqrc.data.groups import equal_rows, joined, numbered, shares_group
from photonqrc.data.neighbours import neighbours_are_alike
from photonqrc.data.targets import classes_of
from photonqrc.errors import InputError
from photonqrc.seeds import stream
from photonqrc.spec.data import Examples

DEFAULT_TEST_SHARE = 0.25
#: An ordered run is validated on this many stretches of its training rows, and its intervals come
#: from this many stretches of its test rows.
TRAINING_STRETCHES, TEST_STRETCHES = 5, 6


def held_out_rows(test: float | None, rows: int) -> int:
    """How many of `rows` a count or share holds out. A share leaves a row on each side."""
    test = DEFAULT_TEST_SHARE if test is None else test
    if test >= rows:
        raise InputError(
            f"data.test = {test:.0f} leaves none of the {rows} rows to train on. Give fewer rows, "
            "or a share such as 0.25."
        )
    if test == 0 or test >= 1:
        return int(test)
    return min(max(1, round(test * rows)), rows - 1)


def split_examples(
    examples: Examples, test: float | None, seed: int, split: str | None = None
) -> Examples:
    """Split a user's rows at random or in order, keeping `examples.groups` whole.

    With no `split` and no groups, rows that look like a series or like repeats are refused.
    """
    held_out, groups = held_out_rows(test, len(examples)), equal_rows(examples.inputs)
    stated = examples.groups is not None
    if examples.groups is not None:
        groups = joined(examples.groups, groups)
        if held_out and not groups.any():
            raise InputError(_why_inseparable(examples.groups))
    if not groups.any():
        held_out = 0
    if split == "ordered":
        is_train = in_order(groups, held_out)
        return replace(examples, is_train=is_train, groups=stretches(groups, is_train))
    if split is None and not stated and held_out and neighbours_are_alike(examples):
        raise InputError(
            "Many rows have very similar inputs, as in a time series or in repeated "
            "measurements, so a random split may leak training rows into the test. Say which is "
            'meant, in [data]: split = "ordered" holds out the last rows, group = "COLUMN" holds '
            'out whole groups, and split = "random" is for independent rows. For import, use '
            "--split or --group. To learn from the past of a series, add window, such as "
            "window = 20."
        )
    is_train = training_mask(groups, held_out, seed, classes_of(examples.targets))
    return replace(examples, is_train=is_train, groups=groups if stated else None)


def training_mask(groups: Ints, held_out: int, seed: int, classes: Texts | None = None) -> Bools:
    """False at random groups of about `held_out` rows, which the classes share in proportion.

    `groups` numbers the rows' groups from 0. The k-th row drawn from a class of n has the turn
    (k + ½)/n, and the earliest turns are held out (Sainte-Laguë's apportionment). A group takes
    its turn in the class of its first row. A class's last group goes only when no other is left.
    """
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    place = np.argsort(stream(seed, "split").permutation(len(groups)))[first]
    order, spared = np.argsort(place), np.zeros(len(sizes), bool)
    if classes is not None:
        codes = np.unique(classes, return_inverse=True)[1]
        by_class = np.lexsort((place, codes[first]))
        own, size = codes[first][by_class], sizes[by_class]
        totals = np.bincount(own, size)
        turn = np.empty(len(sizes))
        turn[by_class] = (size.cumsum() - size / 2 - (totals.cumsum() - totals)[own]) / totals[own]
        last_rows = np.lexsort((place[groups], codes))[np.bincount(codes).cumsum() - 1]
        spared[groups[last_rows]] = True
        order = np.lexsort((place, turn, spared))
    held = _groups_that_fit(order[~spared[order]], sizes, held_out)
    if len(held) == np.count_nonzero(~spared) and (left := held_out - sizes[held].sum()) > 0:
        rest = order[spared[order]][:-1]
        held = np.append(held, rest[sizes[rest].cumsum() <= left])
    if held_out and not len(held):
        held = order[:1]
    return ~np.isin(groups, held)


def without_leaks(examples: Examples) -> Examples:
    """A drawn split, in which held-out rows that repeat a training input go to training.

    As many training rows that occur once take their places, but at most half of those.
    """
    groups, is_train = equal_rows(examples.inputs), examples.is_train
    repeats = shares_group(groups, is_train) & ~is_train
    spare = np.flatnonzero(is_train & (np.bincount(groups)[groups] == 1))[::-1]
    is_train = is_train | repeats
    is_train[spare[: min(repeats.sum(), len(spare) // 2)]] = False
    return replace(examples, is_train=is_train)


def _groups_that_fit(order: Ints, sizes: Ints, rows: int) -> Ints:
    """The groups, taken in `order`, that fit into `rows`, and one more if that comes closer."""
    taken, waiting = order[:0], order
    while len(fitting := waiting[sizes[waiting] <= rows]):
        count = np.count_nonzero(sizes[fitting].cumsum() <= rows)
        taken, waiting = np.append(taken, fitting[:count]), fitting[count:]
        rows -= sizes[fitting[:count]].sum()
    others = order[~np.isin(order, taken)]
    closer = others[sizes[others] < 2 * rows]
    return np.append(taken, closer[:1]) if len(others) > 1 else taken


def in_order(groups: Ints, held_out: int) -> Bools:
    """False at the last rows, except those whose group began among the earlier ones."""
    rows = len(groups)
    if not held_out:
        return np.ones(rows, bool)
    starts = np.unique(groups, return_index=True)[1][1:]
    cut = starts[np.abs(starts - (rows - held_out)).argmin()]
    is_train = shares_group(groups, np.arange(rows) < cut)
    if 2 * (repeats := np.count_nonzero(is_train[cut:])) > rows - cut:
        raise InputError(
            f'split = "ordered" would test on the last {rows - cut:,} rows, but {repeats:,} of '
            'them have the inputs or the group of an earlier row. Use split = "random", which '
            "holds out such rows together."
        )
    return is_train


def stretches(groups: Ints, is_train: Bools) -> Ints:
    """Whole groups, joined into consecutive stretches on each side of the split."""
    stretch = np.zeros(len(groups), np.int64)
    for rows, count in ((is_train, TRAINING_STRETCHES), (~is_train, TEST_STRETCHES)):
        if rows.any():
            own = numbered(groups[rows])
            stretch[rows] = stretch.max() + 1 + own * count // (own.max() + 1)
    return numbered(stretch)


def _why_inseparable(stated: Ints) -> str:
    cause, fix = "every row is in one group", "Name another column in group"
    if stated.any():
        cause = "the groups share equal inputs, which must also stay on one side of the split"
        fix = 'Use split = "random" in place of group'
    return f"No rows can be held out: {cause}. {fix}, or set test = 0."
