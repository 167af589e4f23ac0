"""The feature set of whole patterns: the share of an input's shots that gave each."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.counts.estimate import MAX_TABLE_VALUES, RESOLVED_SIGMAS, UNSEEN_EVENTS
from photonqrc.counts.patterns import pattern_names
from photonqrc.counts.post_selection import Total
from photonqrc.counts.screened import screened
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource, shots_by_circuit
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.pattern_table import pattern_events
from photonqrc.model.exact import ANY, pattern_probabilities
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile


@dataclass(frozen=True, eq=False, repr=False)
class PatternSet(FeatureSet):
    """Frequencies among all shots in use, so a row sums to less than 1 if some gave other patterns.

    >>> from photonqrc import Counts
    >>> counts = Counts.from_shots([[1, 0], [1, 0], [0, 1], [2, 0]])
    >>> table = PatternSet.named((0, 1), ["|1,0>", "|0,1>"]).estimate(counts)
    >>> table["mean"].values, table["outside"].values
    (array([[0.5 , 0.25]]), array([0.25]))
    """

    #: (pattern, mode), all different.
    patterns: Patterns
    #: The bound on the total count under which they were chosen.
    max_total: int | None = None

    kind = "patterns"

    @classmethod
    def named(cls, modes: tuple[int, ...], names: Iterable[str]) -> Self:
        """The set with these `names`."""
        counts = [name[1:-1].split(",") for name in names]
        return cls(modes, np.array(counts, np.int16).reshape(len(counts), len(modes)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return pattern_names(self.patterns)

    def __len__(self) -> int:
        return len(self.patterns)

    @property
    def orders(self) -> Ints:
        return np.asarray(self.patterns.sum(axis=1, dtype=np.int64))

    def first(self, n_features: int) -> Self:
        return replace(self, patterns=self.patterns[:n_features])

    def estimate(self, counts: BlockSource, shots: int | None = None, seed: int = 0) -> xr.Dataset:
        """`outside` over (input) is the share of shots with none of these patterns.

        With k events in S shots, `stderr` is that of a click: √(k (S − k) / (S − 1) + 2) / S. The 2
        allows for events that went unseen, so the error is not 0 at k = 0 or k = S.
        """
        kept = screened(counts)
        mean, used = self._events(kept if shots is None else Subset(kept, shots, seed))
        each = np.where(used > 0, used, np.nan)[:, None]
        events = mean.astype(np.int64)
        mean /= each
        stderr = np.subtract(1, mean)
        stderr *= mean
        stderr *= 1 / np.maximum(each - 1, 1)
        stderr += UNSEEN_EVENTS / each**2
        np.sqrt(stderr, out=stderr)
        tables = {"mean": mean, "stderr": stderr, "events": events}
        tables |= {"resolved": mean >= RESOLVED_SIGMAS * stderr, "shots": used}
        tables["outside"] = (used - events.sum(axis=1)) / each[:, 0]
        return self._dataset(tables).assign_attrs(kept.set_aside.attrs)

    def means(self, counts: BlockSource) -> Floats:
        events, used = self._events(screened(counts))
        events /= np.where(used > 0, used, np.nan)[:, None]
        return events

    def account(self, values: Floats) -> dict[str, Any]:
        """`share_outside`: of an input's shots that gave other patterns, as a mean over inputs."""
        inside = values.sum(axis=1)
        outside = 1 - inside[np.isfinite(inside)]
        return {"share_outside": max(0.0, round(float(outside.sum() / max(len(outside), 1)), 12))}

    def _events(self, source: BlockSource) -> tuple[Floats, Ints]:
        self._check_size(source.n_circuits)
        return pattern_events(source, self.patterns), shots_by_circuit(source)

    def _check_size(self, inputs: int) -> None:
        if inputs * len(self) > MAX_TABLE_VALUES:
            raise LimitError(
                f"{inputs:,} inputs with {len(self):,} patterns each give more than the limit of "
                f"{MAX_TABLE_VALUES:,} values. Lower n_features."
            )

    def exact(
        self, profile: DeviceProfile, circuits: Circuits, totals: tuple[Total, ...] = ()
    ) -> Floats:
        self._check_size(len(circuits))
        on_chip = np.full((len(self), profile.modes), ANY, np.int16)
        on_chip[:, self.modes] = self.patterns
        return pattern_probabilities(profile, circuits, on_chip, totals)

    def shot_covariance(self, counts: BlockSource, inputs: ArrayLike | None = None) -> Floats:
        """A shot gives one pattern at most, so this is the mean of (diag p − p pᵀ) S / (S − 1)."""
        events, shots = self._events(screened(counts))
        used = np.arange(len(shots))[slice(None) if inputs is None else np.asarray(inputs)]
        if not len(used := used[shots[used] > 1]):
            raise InputError("A covariance needs two shots of an input, and none has that many.")
        share, weight = events[used] / shots[used, None], shots[used] / (shots[used] - 1)
        scaled = share * np.sqrt(weight)[:, None]
        return np.asarray((np.diag(weight @ share) - scaled.T @ scaled) / len(used))
