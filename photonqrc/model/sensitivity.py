"""Refusing a reservoir whose features would not depend on its inputs."""

import numpy as np

from photonqrc.errors import InputError
from photonqrc.model.encoding import circuits_at
from photonqrc.model.exact import exact_features
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.setup import Encoder


def check_sensitivity(profile: DeviceProfile, encoder: Encoder, order: int) -> None:
    """Move each drive alone, from a point of no symmetry, and see a feature move with it.

    This is done on the nominal chip: what shows only through uneven loss is too faint to use.
    """
    loss, sources = profile.transmission, profile.sources
    lit = encoder.kind == "states" or any(sources.squeezing_scale)
    if not (lit and any(loss.input) and any(loss.output)):
        raise InputError(
            f'No light reaches the detectors of device "{profile.name}", so the features would '
            "not depend on the inputs. Check its transmission and squeezing_scale."
        )
    if encoder.kind != "phase":
        return
    drives = len(encoder.low)
    start = np.linspace(0.23, 0.41, drives)
    circuits = circuits_at(encoder, np.vstack([start, start + 0.5 * np.eye(drives)]))
    features = exact_features(profile.nominal(), circuits, min(order, 2))
    unseen = abs(features[1:] - features[0]).max(axis=1) <= 1e-10 * features.max()
    if unseen.any():
        which = "the inputs" if unseen.all() else f"input drive {unseen.argmax()}"
        raise InputError(
            f"With squeezing = {encoder.squeezing.tolist()}, features up to order {order} do not "
            f"depend on {which}: equal light on every source gives the same mean counts for any "
            "mesh. Leave encoding.squeezing out, turn a source off, or raise max_order."
        )
