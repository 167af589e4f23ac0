"""What a platform of the cloud says of itself, held against a profile."""

from typing import Any

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.devices.quandela.connection import Connection
from photonqrc.devices.quandela.experiments import detectors_of
from photonqrc.devices.quandela.library import RPCBasedCommunicationLayer, pcvl
from photonqrc.errors import DeviceError, InputError, PhotonQRCError
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

_CLOSED = ("maintenance", "unreachable", "decommissioned", "retired")
_TRANSMITTANCE = "Transmittance (%)"
_COUNTING = ("detectors.pixels", "detectors.saturation")
_VISIBILITY, _PILOT_SHOTS = 0.9, 400


class Platform:
    """As it was when this was made."""

    def __init__(self, connection: Connection) -> None:
        self.name, self._connection = connection.name, connection
        try:
            self.layer = RPCBasedCommunicationLayer(connection)
            self.computer = pcvl.RemoteComputer(self.layer)
            self.specs, self.performance = self.computer.specs, dict(self.computer.performance)
            self.architecture, self.status = self.specs.architecture, str(self.computer.status)
        except PhotonQRCError:
            raise
        except Exception as error:  # Perceval trusts an answer, so a bad one may raise anything
            raise DeviceError(
                f"Perceval cannot read what {connection.address} says of {self.name} "
                f"({connection.quoted(repr(error))}). A newer perceval-quandela may."
            ) from None
        # Perceval takes a platform that states no type for a simulator.
        self.simulated = self.specs.type.name == "SIMULATOR" and not self.name.startswith("qpu:")
        # Mitigation is on by default, and returns estimates in place of the shots.
        self.computer.mitigations = []
        if "use_photon_recycling" in self.specs.parameters:
            self.computer.parameters = {"use_photon_recycling": False}

    @property
    def is_closed(self) -> bool:
        return self.status.lower() in _CLOSED

    @property
    def command(self) -> Any:
        """A simulator may give only probabilities, and then the shots are drawn from them."""
        offered = self.specs.available_commands
        for name in ("sample_count", "samples", *["probs"] * self.simulated):
            if name in offered:
                return self.computer.get_command(name)
        listed = self._connection.quoted(offered)
        raise DeviceError(f"{self.name} gives no shots: its commands are {listed}.")

    def details(self) -> dict[str, Any]:
        facts = {
            "address": str(self._connection.address),
            "platform": self.name,
            "constraints": self.specs.constraints,
            "performance": self.performance,
            "software": self.specs.software_versions,
            "perceval": pcvl.__version__,
        }
        return dict(self._connection.scrubbed(_as_json(facts)))

    def require_fit(self, profile: DeviceProfile) -> None:
        limits, chip = dict(self.specs.constraints), self.architecture
        if chip is not None:
            limits.setdefault("max_mode_count", chip.circuit_size)
            limits.setdefault("max_photon_count", chip.input_state and chip.input_state.n)
        sizes = (("mode", profile.modes, "modes"), ("photon", profile.n_sources, "[sources] ports"))
        for thing, own, key in sizes:
            least, most = (limits.get(f"{end}_{thing}_count") for end in ("min", "max"))
            if not (least or 0) <= own <= (most or own):
                bound = f"at least {least}" if own < (least or 0) else f"at most {most}"
                raise InputError(
                    f'{self.name} takes {bound} {thing}s, and device "{profile.name}" has {own}. '
                    f"Change {key} in its profile."
                )
        if chip is not None:
            self._require_detectors(profile, chip.detectors[: profile.modes])

    def _require_detectors(self, profile: DeviceProfile, theirs: list[Any]) -> None:
        """Any detector can serve as a click detector, but none can count better than it does."""
        for mode, (own, real) in enumerate(zip(detectors_of(profile), theirs, strict=False)):
            if real is None or real.type.name == "PNR" or own.max_detections == 1:
                continue
            ceilings = [each and each.max_detections for each in theirs]
            pixels = np.full(profile.modes, profile.detectors.pixels)[mode]
            if pixels != real.max_detections:
                advice = 'kind = "click"'
                if all(ceilings) and max(ceilings) > 1:
                    advice = f"pixels = {ceilings}, or {advice}"
                raise InputError(
                    f"Detector {mode} of {self.name} counts up to {real.max_detections}, and "
                    f'device "{profile.name}" describes another. In [detectors], set {advice}.'
                )

    def billed_per_shot(self, profile: DeviceProfile, circuits: Circuits) -> Floats:
        """(circuit,): the pulses with any detection, for each that passes the post-selection.

        It is simulated, with the platform's own transmittance if it states one.
        """
        loss, stated = profile.transmission, self.performance.get(_TRANSMITTANCE)
        survival = float(np.mean(loss.input) * np.mean(loss.output))
        if isinstance(stated, int | float) and 0 < stated <= 100:
            survival = stated / 100
        kept = {key: each for key, each in profile.imperfections().items() if key in _COUNTING}
        # Interference can forbid a coincidence, but on a real chip never wholly.
        light = {"transmission.output": (survival,), "sources.visibility": (_VISIBILITY,)}
        model = profile.nominal().with_imperfections(kept | light)
        pulses = sample_counts(model, Batch.of(circuits, _PILOT_SHOTS, seed=0)).pulses()
        detecting = 1 - (1 - survival) ** profile.n_sources
        return np.maximum(1, detecting * pulses / _PILOT_SHOTS)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_plain = isinstance(value, str | int | None) or (
        isinstance(value, float) and np.isfinite(value)
    )
    return value if is_plain else str(value)
