"""Cross-validation that never separates the rows of a group, and follows a series in order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from photonqrc.arrays import Bools, Ints
from photonqrc.data.groups import numbered
from photonqrc.errors import InputError
from photonqrc.spec.series import Series

if TYPE_CHECKING:
    from photonqrc.analysis.readout.task import LearningTask

MOST_FOLDS = 5
#: A series is validated on each of the last three sixths of its training rows.
SERIES_FOLDS, SERIES_PARTS = 3, 6

#: How rows depend on each other: by a number for each row's group, or as windows of a series.
Dependence = Ints | Series | None


class Fold(NamedTuple):
    """(row,) each."""

    fit: Bools
    validate: Bools


class Folds(NamedTuple):
    """A row is validated at most once: left out alone, or with the other rows of its fold."""

    #: (row,): the rows that are a group by themselves, for which a closed form needs no new fit.
    alone: Bools
    together: list[Fold]

    @property
    def share(self) -> float:
        """The share of the rows that are validated."""
        return float(self.alone.mean() + sum(fold.validate.mean() for fold in self.together))


def validation_folds(groups: Dependence, rows: int) -> Folds:
    """Larger groups are dealt into folds in turn. One group of all rows cannot be left out."""
    if isinstance(groups, Series):
        return Folds(np.zeros(rows, bool), _in_order(groups))
    if groups is None or (groups == groups[0]).all():
        return Folds(np.ones(rows, bool), [])
    alone = np.bincount(groups)[groups] == 1
    fold = np.full(rows, -1)
    fold[~alone] = numbered(groups[~alone]) % MOST_FOLDS
    return Folds(alone, [Fold(fold != k, fold == k) for k in range(fold.max() + 1)])


def validation_split(task: "LearningTask", fold: int = 0) -> Fold:
    """Masks over all of the task's rows, which split its training rows. Folds count in a circle.

    About a fifth of the groups is validated, in proportion from each class. A series is validated
    on a sixth, the newest in fold 0, and fitted on what lies more than its gap before that.
    """
    rows = np.flatnonzero(task.is_train)
    if task.series is not None:
        folds = _in_order(task.series.of_inputs(rows))
    else:
        folds = _stratified(numbered(task.groups[rows]), task.truth[rows, 0])
    masks = np.zeros((2, len(task.is_train)), bool)
    masks[:, rows] = folds[fold % len(folds)]
    return Fold(*masks)


def _stratified(groups: Ints, truth: np.ndarray) -> list[Fold]:
    """The groups are dealt in turn, class by class. Each counts in the class of its first row."""
    first = np.unique(groups, return_index=True)[1]
    if len(first) < 2:
        raise InputError("The training rows are all one group, so no group is left for validation.")
    # Rows may be sorted, or repeat with a period, so their order is not used.
    order = np.random.default_rng(0).permutation(len(first))
    if truth.dtype.kind == "U":
        order = order[np.argsort(truth[first][order], kind="stable")]
    fold = np.argsort(order)[groups] % MOST_FOLDS
    return [Fold(fold != k, fold == k) for k in range(fold.max() + 1)]


def _in_order(series: Series) -> list[Fold]:
    """Newest first. The rows may come in any order."""
    ends = series.ends
    part = np.argsort(np.argsort(-ends)) * SERIES_PARTS // len(ends)
    # In a short series, the first rows are left to fit however many a part would take.
    can_follow = ends > np.sort(ends)[:2].max() + series.gap
    folds = [
        Fold(ends + series.gap < ends[validate].min(), validate)
        for k in range(SERIES_FOLDS)
        if (validate := (part == k) & can_follow).any()
    ]
    if not folds:
        raise InputError(
            f"The {len(ends):,} training windows overlap too much for validation in time "
            f"order, which needs windows more than {series.gap:,} steps apart. Use more of the "
            "series."
        )
    return folds
