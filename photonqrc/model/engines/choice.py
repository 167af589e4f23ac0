"""The one place where an engine is chosen."""

from collections.abc import Iterator

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.errors import InputError
from photonqrc.model.engines.base import Engine, Estimate
from photonqrc.model.engines.gaussian import GaussianEngine
from photonqrc.model.engines.injected import InjectedEngine, states_of
from photonqrc.model.engines.photons import PhotonEngine
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.injected.states import CAT, COHERENT, FOCK, THERMAL
from photonqrc.optics.random import Stream
from photonqrc.patterns.questions import Answers, Questions
from photonqrc.spec.circuits import INTERFEROMETERS, Circuits
from photonqrc.spec.profile import DeviceProfile

GAUSSIAN, INJECTED = GaussianEngine(), InjectedEngine()


class StatesEngine(Engine):
    """Injected states. A circuit with no Fock or cat state is Gaussian light."""

    def supports(self, profile: DeviceProfile, circuits: Circuits) -> bool:
        return circuits.state_kind is not None or circuits.state_photons is not None

    def exact(self, profile: DeviceProfile, circuits: Circuits, order: int) -> Floats:
        found = [(e.exact(profile, own, order), rows) for e, own, rows in _parts(profile, circuits)]
        features, rows = zip(*found, strict=True)
        return np.vstack(features)[np.argsort(np.concatenate(rows))]

    def answers(self, profile: DeviceProfile, circuits: Circuits, questions: Questions) -> Answers:
        parts = list(_parts(profile, circuits))
        found = [e.answers(profile, own, questions) for e, own, _ in parts]
        order = np.argsort(np.concatenate([rows for _, _, rows in parts]))
        return Answers(*(np.concatenate(each)[order] for each in zip(*found, strict=True)))

    def cost(
        self, profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float
    ) -> Estimate:
        total, photons = np.zeros(3), []
        for engine, own, rows in _parts(profile, circuits):
            share = len(rows) / len(circuits)
            cost = engine.cost(profile, own, shots, share * blocks)
            total += share * np.array(cost[:3])
            photons += [] if cost.photons is None else [cost.photons]
        return Estimate(*total.tolist())._replace(photons=max(photons, default=None))

    def sample(
        self, profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream
    ) -> Histograms:
        parts = list(_parts(profile, circuits))
        found = [e.sample(profile, own, shots[rows], streams[rows]) for e, own, rows in parts]
        return Histograms.join(found).take(np.argsort(np.concatenate([p[2] for p in parts])))

    def largest_block(self, profile: DeviceProfile, circuits: Circuits) -> int:
        return min(e.largest_block(profile, own) for e, own, _ in _parts(profile, circuits))


def _parts(profile: DeviceProfile, circuits: Circuits) -> Iterator[tuple[Engine, Circuits, Ints]]:
    """Each engine, with its circuits and their numbers."""
    kind, photons = states_of(profile, circuits)
    if circuits.displacement is not None or circuits.thermal is not None:
        raise InputError("Circuits set either injected states, or displacement and thermal light.")
    is_gaussian = ~(np.isin(kind, (FOCK, CAT)) & (photons > 0)).any(axis=1)
    if len(rows := np.flatnonzero(~is_gaussian)):
        if not INJECTED.supports(profile, circuits):
            raise InputError(
                "Fock and cat states need a unitary or mesh phases. The model has a transfer "
                "matrix for Gaussian light only."
            )
        yield INJECTED, circuits[rows], rows
    if len(rows := np.flatnonzero(is_gaussian)):
        settings = circuits[rows].settings()
        kept = {k: settings[k] for k in ("squeezing", *INTERFEROMETERS) if k in settings}
        of_sources = rows[:, None], profile.fed_by(circuits.transfer).ports
        coherent, thermal = ((photons * (kind == k))[of_sources] for k in (COHERENT, THERMAL))
        light = {"displacement": np.sqrt(coherent) + 0j, "thermal": thermal}
        yield GAUSSIAN, Circuits.from_settings(kept | light), rows


def engine_for(profile: DeviceProfile, circuits: Circuits) -> Engine:
    engines = (PhotonEngine(), GAUSSIAN, StatesEngine())
    return next(engine for engine in engines if engine.supports(profile, circuits))
