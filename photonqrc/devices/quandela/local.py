"""Perceval's simulator with its noise model, behind the device contract."""

from dataclasses import replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np

from photonqrc.arrays import Complexes
from photonqrc.counts.table import Counts
from photonqrc.devices.contract import Description, Device
from photonqrc.devices.quandela.experiments import detectors_of, measured, require_single_photons
from photonqrc.devices.quandela.library import pcvl
from photonqrc.devices.quandela.results import Block, drawn, joined
from photonqrc.devices.simulator import SECONDS_PER_JOB, Simulator
from photonqrc.errors import InputError, LimitError
from photonqrc.model.chip import interferometer
from photonqrc.seeds import stream
from photonqrc.spec.circuits import SQUEEZED_LIGHT, Batch, Circuits
from photonqrc.spec.identity import beyond_nominal
from photonqrc.spec.profile import DeviceProfile

#: Imperfections that Perceval takes with one value for the whole chip, and with one each.
_FOR_ALL = {"sources.visibility", "sources.g2"}
_FOR_EACH = {
    *("transmission.input", "transmission.output", "detectors.saturation", "detectors.pixels"),
    *("mesh.phase_offsets", "mesh.couplers", "mesh.phase_crosstalk"),
}
#: Perceval lists every pattern, once for each way that the photons can be told apart.
MAX_TERMS, _SECONDS_PER_TERM = 5_000_000, 1e-6
#: Perceval leaves out light that is this much rarer than the light that is kept.
_PRECISION = 1e-9
#: Below this yield a probability may be Perceval's rounding.
_LEAST_YIELD = 1e-12
#: Perceval takes no transmission of 0.
_OPAQUE = 1e-15
_ADVICE = 'A profile with driver = "simulator" has no such limit.'


class PercevalSimulator(Simulator):
    """Perceval gives each circuit's probabilities, and the shots are drawn from them."""

    settings = SQUEEZED_LIGHT

    def __init__(self, profile: DeviceProfile) -> None:
        super().__init__(profile)
        require_single_photons(profile)

    def check(self, circuits: Circuits) -> None:
        super().check(circuits)
        if self.refusal is not None:
            raise self.refusal

    @property
    def refusal(self) -> InputError | None:
        """Why Perceval cannot simulate the profile."""
        profile = self.profile
        for key, values in beyond_nominal(profile.imperfections()).items():
            if key not in _FOR_EACH and (key not in _FOR_ALL or len(values) > 1):
                what = f"a {key} for each source" if key in _FOR_ALL else f"the {key}"
                return InputError(
                    f'Perceval cannot simulate {what} of device "{profile.name}". {_ADVICE}'
                )
        if self._terms > MAX_TERMS:
            return LimitError(
                f'The {profile.n_sources} photons in {profile.modes} modes of "{profile.name}" '
                f"give Perceval about {self._terms:.1g} terms per input, past the limit of "
                f'{MAX_TERMS:.0e}. Use a profile with driver = "simulator".'
            )
        return None

    def simulator(self, twin: DeviceProfile) -> Device | None:
        # This device's own run would be refused, and so is its dry run.
        return PercevalSimulator(twin)

    def size_up(self, circuits: Circuits, shots: int) -> Description:
        self.check(circuits)
        seconds = 0.002 + self._terms * _SECONDS_PER_TERM
        return replace(self.describe(), circuits_a_job=max(1, int(SECONDS_PER_JOB / seconds)))

    def probabilities(self, unitary: Complexes) -> tuple[Any, float]:
        """Perceval's distribution of the kept shots, and their yield."""
        profile, experiment = self.profile, pcvl.Experiment(self.profile.modes)
        inputs = np.full(profile.n_sources, profile.transmission.input)
        for port, share in zip(profile.ports, inputs.tolist(), strict=True):
            if share < inputs.max():
                experiment.add(port, pcvl.LC(1 - share / inputs.max()))
        experiment.add(0, pcvl.Unitary(pcvl.Matrix(unitary)))
        precision = _PRECISION * self._computer.noise.transmittance**profile.detectors.min_photons
        found = self._computer.probs(
            measured(profile, experiment, self._detectors), precision=precision
        )
        return found["results"], min(found["global_perf"], 1.0)

    def _counts(self, job_id: str, batch: Batch) -> Counts:
        modes, blocks = self.profile.modes, {}
        every_port = self.profile.with_imperfections({"sources.ports": None})
        unitaries = np.broadcast_to(
            interferometer(every_port, batch.circuits), (len(batch), modes, modes)
        )
        asked = zip(
            batch.index.tolist(), batch.first_shot.tolist(), batch.shots.tolist(), strict=True
        )
        for place, (index, first_shot, shots) in enumerate(asked):
            rng = stream(batch.seed, "perceval", index, first_shot, shots)
            blocks[place] = self._block(unitaries[place], index, shots, rng)
        counts = joined(blocks, modes, estimated=False)
        return counts if self.profile.detectors.min_photons else replace(counts, block_pulses=None)

    def _block(self, unitary: Complexes, index: int, shots: int, rng: np.random.Generator) -> Block:
        distribution, passing = self.probabilities(unitary)
        if not len(distribution) or passing < _LEAST_YIELD:
            raise LimitError(
                f'Input {index} passes detectors.min_photons of device "{self.profile.name}" too '
                "rarely to be simulated. Lower min_photons, or see that it gives enough light."
            )
        # The pulses that fail before the last shot are negative binomial: Poisson, of a gamma mean.
        mean = rng.gamma(shots, (1 - passing) / passing)
        failed = rng.poisson(mean) if mean < 1e15 else mean
        block = drawn(distribution, self.profile.modes, shots, rng)
        return block._replace(pulses=float(shots + failed))

    @cached_property
    def _computer(self) -> Any:
        sources, loss = self.profile.sources, self.profile.transmission
        computer = pcvl.SimulatedComputer("SLOS")
        computer.noise = pcvl.NoiseModel(
            indistinguishability=sources.visibility[0],
            g2=sources.g2[0],
            transmittance=max(max(loss.input) * max(loss.output), _OPAQUE),
        )
        return computer

    @cached_property
    def _detectors(self) -> list[Any]:
        output = np.array(self.profile.transmission.output)
        return detectors_of(self.profile, (output / (output.max() or 1)).clip(_OPAQUE))

    @cached_property
    def _terms(self) -> float:
        profile, sources = self.profile, self.profile.sources
        modes = profile.modes + profile.n_sources * (len(set(profile.transmission.input)) > 1)
        photons = profile.n_sources + 2 * any(sources.g2)
        ways = 2**profile.n_sources if any(sources.g2) or min(sources.visibility) < 1 else 5
        return float(min(comb(modes + photons, photons) * ways, 10**300))


def stand_in(twin: DeviceProfile) -> Device | None:
    """Perceval's simulator for a chip's dry run, or None where only photonqrc's own can do it."""
    simulator = PercevalSimulator(twin)
    return simulator if simulator.refusal is None else None
