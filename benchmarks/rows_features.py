"""All features from a million shots in time order, beside Strawberry Fields."""

from functools import partial
from math import comb

import numpy as np

from benchmarks.harness import Row, best_time
from photonqrc.counts.estimate import estimate
from photonqrc.counts.features import feature_modes
from photonqrc.counts.table import Counts

SHOTS = 1_000_000
MEAN = 0.3


def all_features(modes: int, target: float, subsets_an_order: int | None = None) -> Row:
    """The peer takes one call a subset, at a cost set by the subset's size.

    With `subsets_an_order`, it is timed on that many random subsets of each size, and each size's
    time is scaled to all of its subsets.
    """
    from photonqrc.devices.strawberry.library import import_strawberryfields

    sf = import_strawberryfields()
    rng = np.random.default_rng(modes)
    shots = rng.poisson(MEAN, (SHOTS, modes))
    subsets = feature_modes(modes, modes)

    def ours() -> np.ndarray:
        return estimate(Counts.from_shots(shots), max_order=modes)["mean"].values[0]

    def peer(features: np.ndarray) -> list[float]:
        return [sf.utils.samples_expectation(shots, subsets[k]) for k in features]

    answer, peer_time = ours(), 0.0
    for size in range(1, modes + 1):
        features = rng.permutation([k for k, s in enumerate(subsets) if len(s) == size])
        features = features[:subsets_an_order]
        np.testing.assert_allclose(answer[features], peer(features), rtol=1e-12)
        peer_time += best_time(partial(peer, features), 2) * comb(modes, size) / len(features)
    sampled = f" (timed on {subsets_an_order} subsets an order)" if subsets_an_order else ""
    return Row(
        f"All features from 1e6 ordered shots, {modes} modes",
        f"SF samples_expectation{sampled}",
        peer_time,
        best_time(ours, 15),
        target,
    )


ROWS = {
    14: partial(all_features, 5, 20),
    15: partial(all_features, 8, 50),
    16: partial(all_features, 12, 200, subsets_an_order=6),
}
