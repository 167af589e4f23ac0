"""Exact features, pattern probabilities and shots of your own circuits, in memory."""

from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arguments import regular_array, whole_number
from photonqrc.arrays import Patterns
from photonqrc.counts.features import resolve_order
from photonqrc.counts.labelled import label_features
from photonqrc.counts.patterns import all_patterns, count_patterns, pattern_names
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError, LimitError
from photonqrc.model.abilities import as_sent
from photonqrc.model.exact import exact_features, patterns_and_yield
from photonqrc.model.sampling import sample_counts
from photonqrc.seeds import derive_seed, new_seed
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.parts import UNLIMITED
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.store.calibrations import twin_in_force

#: Of a list of all patterns: its length, that times the modes, and the largest total.
MAX_LISTED, MAX_LISTED_COUNTS, MAX_TOTAL = 1_000_000, 30_000_000, 200
_FEWER = "Bound their total with max_total, or list some, as patterns=[[1, 0, 1, ...], ...]."


def exact(device: DeviceLike, circuits: Circuits, max_order: int | None = None) -> xr.DataArray:
    """The features that infinitely many shots would give, over (input, feature).

    There is one input per circuit, and `max_order` is the most detectors in one product of counts.
    For hardware the features are those of its twin. One squeezer has the mean count sinh²r:

    >>> features = qrc.exact("sim5", qrc.Circuits([1.0, 0, 0, 0, 0], unitary=np.eye(5)))
    >>> round(features.sel(feature="n0").item(), 4)
    1.3811
    """
    twin = twin_in_force(load_profile(device).fed_by(getattr(circuits, "transfer", None)))
    order = resolve_order(twin.modes, max_order)
    return label_features(exact_features(twin, as_sent(twin, circuits), order), twin.modes, order)


def probabilities(
    device: DeviceLike,
    circuits: Circuits,
    patterns: ArrayLike | None = None,
    max_total: int | None = None,
) -> xr.DataArray:
    """The exact probabilities of whole patterns of counts, over (input, pattern).

    They are shares of the shots that pass `detectors.min_photons`, and the coordinate `yield` is
    the share of the pulses that do. `patterns` is (pattern, mode). Left out, it is every pattern
    that the chip can give, or those whose counts add up to at most `max_total`.

    >>> chip = {"driver": "simulator", "modes": 2, "sources": {"kind": "single-photon"}}
    >>> splitter = qrc.Circuits(unitary=np.array([[1, 1], [1, -1]]) / np.sqrt(2))
    >>> qrc.probabilities(chip, splitter).sel(pattern=["|2,0>", "|1,1>"]).values.round(6)
    array([[0.5, 0. ]])
    """
    twin = twin_in_force(load_profile(device).fed_by(getattr(circuits, "transfer", None)))
    if patterns is None:
        listed, names = _every_pattern(*_bounds(twin, max_total))
    elif max_total is None:
        listed, names = _named(twin, patterns)
    else:
        raise InputError("Give either patterns or max_total, and not both.")
    values, kept = patterns_and_yield(twin, as_sent(twin, circuits), listed)
    coords = {"input": pd.RangeIndex(len(values)), "pattern": names, "yield": ("input", kept)}
    return xr.DataArray(values, coords, ("input", "pattern"))


def _bounds(
    chip: DeviceProfile, max_total: int | None
) -> tuple[int, int, int, tuple[int, ...] | None]:
    fewest, ceiling = chip.detectors.min_photons, chip.detectors.ceiling
    most = chip.most_counts
    if max_total is not None:
        most = min(whole_number("max_total", max_total, fewest), most or UNLIMITED)
    if most is None or most > MAX_TOTAL:
        raise LimitError(
            f'Device "{chip.name}" can give more than {MAX_TOTAL} counts, the most that listed '
            f"patterns may have. {_FEWER}"
        )
    return chip.modes, fewest, most, ceiling and ceiling * (chip.modes // len(ceiling))


@lru_cache(maxsize=2)
def _every_pattern(
    modes: int, fewest: int, most: int, ceiling: tuple[int, ...] | None
) -> tuple[Patterns, pd.Index]:
    listable = min(MAX_LISTED, MAX_LISTED_COUNTS // modes)
    # One total at a time, since the patterns of a large one take long even to count.
    totals = [*(2**k for k in range(most.bit_length())), most]
    if any(count_patterns(modes, fewest, total, ceiling) > listable for total in totals):
        raise LimitError(
            f"There are over {listable:,} patterns of up to {most} counts, which is the limit on "
            f"{modes} modes. {_FEWER}"
        )
    patterns = all_patterns(modes, fewest, most, ceiling)
    return patterns, pd.Index(pattern_names(patterns), dtype=object)


def _named(chip: DeviceProfile, given: ArrayLike) -> tuple[Patterns, pd.Index]:
    counts = np.atleast_2d(regular_array("patterns", given))
    is_whole = counts.dtype.kind in "biuf" and np.isin(counts, np.arange(UNLIMITED + 1)).all()
    if counts.shape[1:] != (chip.modes,) or not is_whole:
        raise InputError(
            f"patterns should be whole counts from 0 to {UNLIMITED:,}, in the shape (pattern, "
            f"{chip.modes}), and is {given!r:.80}."
        )
    patterns = counts.astype(np.int16)
    return patterns, pd.Index(pattern_names(patterns), dtype=object)


def sample(device: DeviceLike, circuits: Circuits, shots: int, seed: int | None = None) -> Counts:
    """A histogram of `shots` exact shots for each circuit, on a simulator.

    The same seed gives the same shots of the same circuits, and unrelated shots of other ones.

    >>> circuits = qrc.Circuits(np.full((3, 5), 0.2), unitary=np.eye(5))
    >>> qrc.sample("sim5", circuits, shots=1000, seed=1).shots(0).shape  # (shot, mode)
    (1000, 5)
    """
    profile, shots = load_profile(device), whole_number("shots", shots, most=MAX_SHOTS)
    require_simulator(profile)
    circuits = as_sent(profile, circuits)
    seed = new_seed() if seed is None else whole_number("seed", seed, 0)
    return sample_counts(profile, Batch.of(circuits, shots, derive_seed(seed, circuits.digest())))


def require_simulator(profile: DeviceProfile) -> None:
    if not profile.is_simulator:
        raise InputError(
            f'Device "{profile.name}" is hardware, whose shots always go into a stored run. Use '
            "photonqrc.acquire, or a simulator's profile."
        )
