"""The chip and the features that a search differentiates. The check uses the whole twin."""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array

from photonqrc.analysis.design.goals import Goal, OnChip
from photonqrc.analysis.design.noise import Covariances, PatternCovariances, SelectedCovariances
from photonqrc.arrays import Floats
from photonqrc.counts.features import count_features
from photonqrc.counts.screened import trusted
from photonqrc.counts.table import Counts
from photonqrc.derivatives.classical import OfClassicalLight
from photonqrc.derivatives.features import ClickPatterns, Features, Model
from photonqrc.derivatives.photons import ReportedPatterns, photon_features
from photonqrc.derivatives.selected import MOST_MIN_PHOTONS, SelectedFeatures
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.moments import Moments
from photonqrc.model.classical_light import Kind, classical_light
from photonqrc.model.exact import exact_features
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import UNLIMITED
from photonqrc.spec.profile import DeviceProfile

MAX_MODES = 64
MOST_MODES_FOR_PATTERNS = 6
#: Of single photons' features, a search takes the first ones.
MOST_FEATURES = 1_000
_WITH_NO_MEMORY = {"detectors.dead_pulses": (0,), "detectors.afterpulsing": (0.0,)}
_ADDED_COUNTS = ("sources.g2", "detectors.dark_counts", "detectors.crosstalk")


def require_designable(twin: DeviceProfile) -> None:
    if twin.modes > MAX_MODES:
        raise LimitError(
            f'Device "{twin.name}" has {twin.modes} modes, past the limit of {MAX_MODES} for a '
            "design, whose time grows as the sixth power of the modes."
        )
    if twin.single_photons:
        ReportedPatterns(own_photons(twin))
    elif (least := twin.detectors.min_photons) > MOST_MIN_PHOTONS:
        raise InputError(
            f'Device "{twin.name}" keeps only shots with detectors.min_photons = {least}, and a '
            f"design of Gaussian light can follow that condition only up to {MOST_MIN_PHOTONS}: "
            "its model of the shot noise is for photons that arrive singly and in pairs. Lower "
            "the key, or use plan without a design."
        )


def goals_for(
    twin: DeviceProfile,
    circuits: Circuits,
    features: FeatureSet,
    shots: int,
    targets: Floats | None,
    light: Kind | None = None,
) -> list[Goal]:
    """What to search for, each in turn. `circuits` are those that the search starts from."""
    if light == "distinguishable":
        twin, light = classical_light(twin, circuits, light)[0], None
    if twin.single_photons and light is None:
        return [_of_single_photons(own_photons(twin), features, shots, targets)]
    if light is not None and twin.detectors.min_photons > MOST_MIN_PHOTONS:
        shots, twin = _pulses_with_as_many_counts(twin, circuits, shots, light), twin.unselected()
    modes, chip = twin.modes, _without_saturation(twin).with_imperfections(_WITH_NO_MEMORY)
    order = features.order if isinstance(features, Moments) else modes

    def of(model: Model) -> OnChip:
        if light is None:
            return partial(model, chip)
        return partial(OfClassicalLight, model, chip, kind=light)

    width = count_features(modes, min(order, 2))
    if chip.detectors.min_photons:
        table = partial(SelectedCovariances, modes=modes, width=width)
        return [Goal(of(SelectedFeatures), table, shots, targets)]
    goals = [Goal(of(Features), partial(Covariances, modes=modes, width=width), shots, targets)]
    if targets is None and 2 < order == modes <= MOST_MODES_FOR_PATTERNS:
        # With many shots, the features to order 2 are all resolved, and the gain lies beyond them.
        goals.append(Goal(of(ClickPatterns), PatternCovariances, shots))
    return goals


def own_photons(twin: DeviceProfile) -> DeviceProfile:
    """Without the faults that add counts, or that depend on earlier pulses."""
    return twin.with_imperfections(dict.fromkeys(_ADDED_COUNTS, (0.0,)) | _WITH_NO_MEMORY)


def _of_single_photons(
    chip: DeviceProfile, features: FeatureSet, shots: int, targets: Floats | None
) -> Goal:
    reported = ReportedPatterns(chip)
    one_shot_each = trusted(Counts.from_shots(list(reported.patterns[:, None])))
    used = features.first(min(len(features), MOST_FEATURES))
    values = _independent(csr_array(used.means(one_shot_each)))
    if not values.shape[1]:
        raise InputError(
            f'Every shot that "{chip.name}" keeps has the same features, so there is nothing to '
            "design. Lower detectors.min_photons."
        )
    model = photon_features(reported, values, chip)
    return Goal(model, partial(PatternCovariances, values=values), shots, targets)


def _independent(values: csr_array) -> csr_array:
    """The columns that the others and a constant do not give. A fixed total ties some together."""
    mean = values.mean(axis=0)
    covariance = (values.T @ values).toarray() / values.shape[0] - np.outer(mean, mean)
    _, pivots, rank, _ = dpstrf(covariance, tol=1e-10)
    return values[:, np.sort(pivots[:rank] - 1)]


def _pulses_with_as_many_counts(
    twin: DeviceProfile, circuits: Circuits, shots: int, light: Kind
) -> int:
    """A control's search keeps every pulse, and takes as many counts as its kept shots hold.

    Where a laser's photons go does not depend on their total, so the noise is much the same.
    """
    chip, some = classical_light(twin, circuits[:20], light)
    kept, every = (exact_features(each, some, 1).sum() for each in (chip, chip.unselected()))
    return int(shots * kept / every)


def _without_saturation(twin: DeviceProfile) -> DeviceProfile:
    ceiling = twin.detectors.saturation
    clicks = ceiling and tuple(1 if each == 1 else UNLIMITED for each in ceiling)
    return twin.with_imperfections({"detectors.saturation": clicks})
