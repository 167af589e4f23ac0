"""Choosing the rows that are held out."""

import numpy as np

from photonqrc.arrays import Bools, Texts
from photonqrc.errors import InputError
from photonqrc.seeds import stream

DEFAULT_TEST_SHARE = 0.25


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


def training_mask(rows: int, held_out: int, seed: int, classes: Texts | None = None) -> Bools:
    """False at `held_out` random rows, which the classes share in proportion to their sizes.

    The k-th row drawn from a class of n has the turn (k + ½)/n, and the earliest turns are held
    out (Sainte-Laguë's apportionment). A class's last row goes only when no other row is left.
    """
    order = stream(seed, "split").permutation(rows)
    if classes is not None:
        _, drawn, sizes = np.unique(classes[order], return_inverse=True, return_counts=True)
        rank = np.empty(rows)
        rank[np.argsort(drawn, kind="stable")] = np.concatenate([np.arange(n) for n in sizes])
        turn = (rank + 0.5) / sizes[drawn] + (rank == sizes[drawn] - 1)
        order = order[np.argsort(turn, kind="stable")]
    is_train = np.ones(rows, dtype=bool)
    is_train[order[:held_out]] = False
    return is_train
