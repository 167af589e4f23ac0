"""Resolvable expressive capacity (Hu et al., Phys. Rev. X 13, 041020) of a stored run."""

import numpy as np
import xarray as xr

from photonqrc.analysis.eigentasks import (
    MAX_EIGENTASK_FEATURES,
    Eigentasks,
    check_eigentask_size,
    corrected_for_inputs,
    solve_eigentasks,
)
from photonqrc.analysis.inputs import choose_inputs
from photonqrc.arrays import Floats
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.run import RunLike, open_run

CURVE_POINTS = 25


def resolvable_capacity(
    run: RunLike,
    *,
    shots: int | None = None,
    n_features: int | None = None,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    seed: int = 0,
) -> xr.Dataset:
    """C_T(S) = Σ 1 / (1 + β²/S): how many independent functions of the input S shots resolve.

    The sum is over eigentasks, and the constant is one of them. S is `shots`, the same for every
    input: by default, all that they have in common. The result holds:

    - `capacity`, corrected for the finite number of inputs, and `capacity_uncorrected`, the
      published formula, which reads high where many features are unresolved;
    - `noise_to_signal` (β², infinite where unresolved) over `eigentask`, least noisy first;
    - `coefficients` over (feature, eigentask) and `offset` over (eigentask): an eigentask's value
      is features @ coefficients + offset;
    - `curve`, C_T over `at_shots` up to S;
    - `dropped` over (feature): true for features that never varied, such as those never fired;
    - `features_left_out`: by default, orders whose features outnumber the inputs are not used.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> few, many = (qrc.resolvable_capacity(run, shots=s)["capacity"] for s in (100, 10_000))
    >>> assert 1 < few < many < 32  # at most the 31 features and the constant
    """
    run = open_run(run)
    chosen = choose_inputs(run, shots)
    most = min(MAX_EIGENTASK_FEATURES, len(chosen.inputs) - 2)
    used, left_out = run.feature_chooser.within(features, max_order, n_features, most)
    n_features = len(used)
    check_eigentask_size(n_features)
    if chosen.shots is None or chosen.shots < 2:
        raise InputError("Shot noise cannot be measured from 1 shot per input. Use at least 2.")
    source: BlockSource = run.counts_of(chosen.inputs)
    if (run.shots_kept[chosen.inputs] > chosen.shots).any():
        source = Subset(source, chosen.shots, seed)
    covariance = used.shot_covariance(source)
    means = used.means(source)
    tasks = resolved_eigentasks(means, covariance, chosen.shots)

    at_shots = np.unique(np.geomspace(1, chosen.shots, CURVE_POINTS).round().astype(np.int64))
    coefficients = np.hstack([np.zeros((n_features, 1)), tasks.coefficients])
    result = xr.Dataset(
        {
            "capacity": tasks.capacity(chosen.shots),
            "capacity_uncorrected": 1 + np.maximum(1 - 1 / tasks.power, 0).sum(),
            "noise_to_signal": ("eigentask", np.append(0, tasks.noise_to_signal)),
            "coefficients": (("feature", "eigentask"), coefficients),
            "offset": ("eigentask", np.append(1, -tasks.center @ tasks.coefficients)),
            "curve": ("at_shots", [tasks.capacity(each) for each in at_shots]),
            "dropped": ("feature", tasks.dropped),
            "n_features": n_features,
            "features_left_out": left_out,
            "shots": chosen.shots,
            "inputs": len(means),
            "inputs_left_out": chosen.left_out,
        },
        {
            "feature": list(used.names),
            "eigentask": np.arange(coefficients.shape[1]),
            "at_shots": at_shots,
        },
    )
    return result.assign_attrs(run.account() | used.account(means))


def resolved_eigentasks(means: Floats, shot_covariance: Floats, shots: int) -> Eigentasks:
    """Corrected eigentasks. Refuses so few inputs that noise alone would tell them all apart."""
    varying = np.count_nonzero(np.ptp(means, axis=0))
    if len(means) <= varying + 1:
        raise InputError(
            f"Resolvable capacity needs more inputs than features, the constant included, and "
            f"there are {len(means):,} inputs for {varying + 1:,} features that vary. Acquire "
            "more inputs, or lower n_features."
        )
    return corrected_for_inputs(solve_eigentasks(means, shot_covariance, shots), shots, len(means))
