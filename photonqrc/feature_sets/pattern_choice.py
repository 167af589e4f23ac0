"""Which patterns a feature set holds. No target and no held-out row has a say."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.patterns import all_patterns, count_patterns
from photonqrc.counts.post_selection import Total
from photonqrc.counts.screened import Screened, trusted
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.pattern_table import commonest_patterns
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.model.sampling import sample_counts
from photonqrc.seeds import derive_seed
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

#: By default, all patterns that a chip gives if they are this few, and else the commonest.
COMPLETE_UP_TO, DEFAULT_PATTERNS = 2_000, 1_000
MAX_PATTERNS = 100_000
#: Where there are no shots to go by, the model gives these.
PILOT_INPUTS, PILOT_SHOTS = 200, 200_000


def complete_patterns(
    profile: DeviceProfile,
    modes: tuple[int, ...],
    totals: tuple[Total, ...] = (),
    max_total: int | None = None,
    limit: int = COMPLETE_UP_TO,
) -> Patterns | None:
    """Every pattern on `modes` that the nominal chip can give, if they are from 1 to `limit`."""
    ceiling = None
    if profile.detectors.ceiling is not None:
        ceiling = np.broadcast_to(profile.detectors.ceiling, profile.modes)[list(modes)].tolist()
    on_chip = Total(tuple(range(profile.modes)), profile.detectors.min_photons, None)
    fewest = max((t.fewest for t in (on_chip, *totals) if set(t.modes) <= set(modes)), default=0)
    if max_total is None and profile.single_photons:
        max_total = profile.n_sources
    bounds = [max_total, ceiling and sum(ceiling)]
    bounds += [t.most for t in totals if set(t.modes) >= set(modes)]
    most = min((bound for bound in bounds if bound is not None), default=None)
    # Each total has a pattern at least, and counting them takes time in proportion.
    if most is None or not fewest <= most < min(limit, 256):
        return None
    if not 0 < count_patterns(len(modes), fewest, most, ceiling) <= limit:
        return None
    return all_patterns(len(modes), fewest, most, ceiling)


def chosen_patterns(
    profile: DeviceProfile,
    modes: tuple[int, ...],
    totals: tuple[Total, ...],
    training: Callable[[], Screened],
    max_total: int | None,
    n_features: int | None,
) -> Patterns:
    """The complete set in pattern order or, from the commonest down, those of `training()`."""
    if n_features is None:
        if (complete := complete_patterns(profile, modes, totals, max_total)) is not None:
            return complete
    elif n_features > MAX_PATTERNS:
        raise LimitError(
            f"n_features = {n_features:,} is over the limit of {MAX_PATTERNS:,} patterns."
        )
    patterns, shots = _commonest(training(), modes, max_total, n_features or DEFAULT_PATTERNS)
    which = "pattern" if max_total is None else f"pattern of up to {max_total} counts"
    if n_features is None:
        if not (shots > 1).any():
            raise InputError(
                f"No {which} occurs twice in the training inputs' shots, so their frequencies say "
                'nothing. Use the feature set "moments", or fewer modes.'
            )
        return patterns[shots > 1]
    if len(patterns) < n_features:
        complete = complete_patterns(profile, modes, totals, max_total, MAX_PATTERNS)
        if complete is not None:
            patterns = _followed_by(patterns, complete)
    if len(patterns) < n_features:
        raise InputError(
            f"n_features = {n_features:,}, but every {which} of the training inputs makes only "
            f"{len(patterns):,}. Use fewer."
        )
    return patterns[:n_features]


def patterns_of_other_light(
    given: PatternSet,
    profile: DeviceProfile,
    totals: tuple[Total, ...],
    training: Callable[[], Screened],
) -> PatternSet:
    """Up to as many patterns as `given`, chosen for the light of `profile` and `training()`.

    Those of a squeezer have even totals and those of single photons a bounded one, so they would
    miss most shots of a laser.
    """
    own = complete_patterns(profile, given.modes, totals, given.max_total, MAX_PATTERNS)
    if own is None or len(own) > len(given):
        ranked, _ = _commonest(training(), given.modes, given.max_total, len(given))
        own = _followed_by(ranked, given.patterns)[: len(given)]
    return replace(given, patterns=own)


def _commonest(
    source: Screened, modes: tuple[int, ...], max_total: int | None, most: int
) -> tuple[Patterns, Ints]:
    if max_total is not None:
        source = replace(source, totals=(*source.totals, Total(modes, 0, max_total)))
    return commonest_patterns(source, most)


def _followed_by(patterns: Patterns, others: Patterns) -> Patterns:
    both = np.concatenate([patterns, others])
    return np.asarray(both[np.sort(np.unique(both, axis=0, return_index=True)[1])])


def pilot_inputs(inputs: int) -> Ints:
    """Which of so many training inputs to simulate."""
    return np.linspace(0, inputs - 1, min(inputs, PILOT_INPUTS)).round().astype(np.int64)


def pilot_shots(
    profile: DeviceProfile,
    circuits: Circuits,
    seed: int,
    modes: tuple[int, ...] | None = None,
    totals: tuple[Total, ...] = (),
) -> Screened:
    """Simulated shots of some of these training circuits, which only serve to rank patterns."""
    some = pilot_inputs(len(circuits))
    batch = Batch.of(circuits[some], PILOT_SHOTS // len(some), derive_seed(seed, "patterns"))
    return replace(trusted(sample_counts(profile, batch)), columns=modes, totals=totals)
