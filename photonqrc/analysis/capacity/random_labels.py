"""The trial behind memory capacity: learn random labels of N inputs, then recall them."""

from collections.abc import Iterator

import numpy as np

from photonqrc.analysis.readout.least_squares import pinv_weights
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats, Ints
from photonqrc.errors import InputError, LimitError
from photonqrc.seeds import stream

# The mean relative error has no finite expectation, so estimates compare only at one number of
# labellings.
LABELLINGS = 100
LABELLING_KINDS = ("random", "identical", "all-but-one")
MAX_LABELS = 2_000
FLOAT_BITS = 53
# A trial costs N³, and with more labels the sets agree better.
SETS, SETS_WHEN_LARGE, LARGE = 15, 5, 256
#: In a wide run, a set's first inputs are narrowed by themselves, in these numbers.
HEADS = (8, 32, 128)
#: The precision is measured on at most this many features. A weight is kept for each labelling.
PRECISION_FEATURES = 1_024

Tables = tuple[Floats, Floats]


def bits_of(error: Floats) -> Floats:
    """log2(1/ε), up to the bits of a double."""
    return -np.log2(np.maximum(error, 2.0**-FLOAT_BITS))


class RandomLabelTrials:
    """Seeded sets of inputs, each with its own labellings. A trial takes the first N of a set."""

    def __init__(
        self, train: Floats, fresh: Floats, labelling: str, sets: int | None, seed: int
    ) -> None:
        if labelling not in LABELLING_KINDS:
            raise InputError(
                f'labelling = "{labelling}" must be one of {", ".join(LABELLING_KINDS)}.'
            )
        self.labelling = labelling
        default = SETS if min(train.shape) <= LARGE else SETS_WHEN_LARGE
        self.sets = whole_number("sets", default if sets is None else sets)
        self.largest = min(len(train), MAX_LABELS)
        #: For each N tried, ε and the NMSE of each set.
        self.tried: dict[int, Floats] = {}
        self._train, self._fresh = train, fresh
        self._seed = seed
        self._rows = [
            stream(seed, "input set", k).choice(len(train), self.largest, replace=False)
            for k in range(self.sets)
        ]
        self._labels = np.empty((self.sets, 0, LABELLINGS))
        self._heads: dict[int, list[Tables]] = {}

    def error(self, size: int) -> Floats:
        """ε(N) of each set, at N = `size`."""
        if not 1 <= size <= self.largest:
            refusal = LimitError if size > MAX_LABELS else InputError
            raise refusal(
                f"{size:,} labels cannot be tried: use 1 to {self.largest:,}, which is the number "
                f"of inputs or the limit of {MAX_LABELS:,}."
            )
        if size not in self.tried:
            sets = zip(self._tables(size), self._first_labels(size), strict=True)
            self.tried[size] = np.array([_recall(*tables, y) for tables, y in sets])
        return self.tried[size][:, 0]

    def curves(self) -> tuple[Ints, Floats, Floats]:
        """The N tried, rising, then ε and the NMSE over (N, set)."""
        if not self.tried:
            raise InputError("n_labels is empty. Give at least one number of labels.")
        sizes = sorted(self.tried)
        table = np.array([self.tried[size] for size in sizes])
        return np.array(sizes), table[..., 0], table[..., 1]

    def precision(self, features: Floats) -> float:
        """The measured numerical precision: the bits of one label that noiseless recall keeps."""
        firsts = (features[rows[0]] for rows in self._rows)
        tables = (row[row != 0][None, :PRECISION_FEATURES] for row in firsts)
        pairs = zip(tables, self._first_labels(1), strict=True)
        errors = np.array([_recall(table, table, y)[0] for table, y in pairs])
        return abs(float(bits_of(errors).max()))

    def _tables(self, size: int) -> Iterator[Tables]:
        """Each set's features for training and for recall, over (N, feature).

        Narrowing all inputs is most of the work in a wide run, and with shots recall fails long
        before they are needed. So the sets' first few inputs are narrowed by themselves.
        """
        inputs, width = self._train.shape
        head = next((each for each in HEADS if size <= each), inputs)
        if width > 2 * inputs and head < inputs / self.sets:
            if head not in self._heads:
                firsts = (rows[:head] for rows in self._rows)
                self._heads[head] = [_narrowed(self._train[r], self._fresh[r]) for r in firsts]
            return ((train[:size], fresh[:size]) for train, fresh in self._heads[head])
        train, fresh = self._train, self._fresh = _narrowed(self._train, self._fresh)
        return ((train[rows[:size]], fresh[rows[:size]]) for rows in self._rows)

    def _first_labels(self, size: int) -> Floats:
        """Labels over (set, N, labelling). Drawing more leaves the earlier ones as they were."""
        if size > self._labels.shape[1]:
            shape = (2 * size + 64, self.sets, LABELLINGS)
            # 1 − u is as uniform as u, and is never the 0 that a relative error divides by.
            labels = 1 - stream(self._seed, "labels").random(shape)
            if self.labelling != "random":
                common = 0 if self.labelling == "identical" else 1
                labels[common:] = labels[common]
            self._labels = labels.swapaxes(0, 1)
        return self._labels[:, :size]


def _recall(train: Floats, fresh: Floats, labels: Floats) -> tuple[float, float]:
    relative = np.abs(fresh @ pinv_weights(train, labels) - labels) / labels
    return float(relative.mean()), float(np.square(relative).mean())


def _narrowed(train: Floats, fresh: Floats) -> Tables:
    """Features that give the same recall, and are at most twice as many as the inputs.

    Least-norm weights lie in the span of the training rows, so with Rᵀ = Q T, R Q = Tᵀ and R′ Q
    stand in for R and R′.
    """
    if train.shape[1] <= 2 * len(train):
        return train, fresh
    from scipy.linalg import qr, qr_multiply

    if fresh is train:
        (_, triangle) = qr(train.T, mode="raw")
        return triangle.T, triangle.T
    projected, triangle = qr_multiply(train.T, fresh, mode="right")
    return triangle.T, projected
