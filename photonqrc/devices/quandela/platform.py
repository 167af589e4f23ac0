"""What a platform of the cloud says of itself, held against a profile."""

from typing import Any

import numpy as np

from photonqrc.devices.quandela.connection import Connection, NoPlatform
from photonqrc.devices.quandela.cost import light_of
from photonqrc.devices.quandela.detectors import require_detectors
from photonqrc.devices.quandela.library import pcvl
from photonqrc.devices.quandela.payloads import Layer
from photonqrc.errors import InputError, PhotonQRCError
from photonqrc.spec.profile import DeviceProfile

_CLOSED = ("maintenance", "unreachable", "decommissioned", "retired")
#: A chip counts for a tenth of a second or more, and divides only the shots that were asked for
#: by all those pulses. So the share that it reports for a shorter block is too low.
_SHORTEST_BLOCK_SECONDS = 0.15
_FIGURES = {"transmission": "Transmittance (%)", "visibility": "HOM (%)", "g2": "g2 (%)"}


class Platform:
    """As it was when this was made."""

    def __init__(self, connection: Connection) -> None:
        self.name, self._connection = connection.name, connection
        try:
            self.layer = Layer(connection)
            self.computer = pcvl.RemoteComputer(self.layer)
            self.specs, self.performance = self.computer.specs, dict(self.computer.performance)
            self.architecture, self.status = self.specs.architecture, str(self.computer.status)
        except PhotonQRCError:
            raise
        except Exception as error:  # Perceval trusts an answer, so a bad one may raise anything
            raise NoPlatform(
                f"Perceval cannot read what {connection.address} says of {self.name} "
                f"({connection.quoted(repr(error))}). A newer perceval-quandela may."
            ) from None
        # Perceval takes a platform that states no type for a simulator.
        self.simulated = self.specs.type.name == "SIMULATOR" and not self.name.startswith("qpu:")
        # Mitigation is on by default, and returns estimates in place of the shots.
        self.computer.mitigations = []
        # Without this list Perceval sends its old payload, from which the platform drops that wish.
        if self.specs.default_mitigations or self.specs.known_mitigations:
            self.layer.get_specs().commands = list(self.specs.commands)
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
        raise NoPlatform(f"{self.name} gives no shots: its commands are {listed}.")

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
        if (detectors := self._detectors(profile.modes)) is not None:
            require_detectors(profile, self.name, detectors)

    def _detectors(self, modes: int) -> list[Any] | None:
        """None for a simulator that states none, and so simulates those that it is sent."""
        stated = [] if self.architecture is None else list(self.architecture.detectors)
        is_threshold = self.specs.get("detector") == "threshold"
        if self.simulated and not is_threshold and all(each is None for each in stated):
            return None
        rest = pcvl.Detector.threshold() if is_threshold else None
        return [rest if each is None else each for each in [*stated, *[None] * modes][:modes]]

    @property
    def light(self) -> dict[str, float]:
        """The figures that it states, by the profile's names for them."""
        stated = {name: self.performance.get(key) for name, key in _FIGURES.items()}
        return {
            name: percent / 100
            for name, percent in stated.items()
            if isinstance(percent, int | float) and 0 < percent <= 100
        }

    @property
    def fewest_pulses(self) -> float:
        """Below this, the pulses that it reports for a block are not those behind its shots."""
        clock = self.performance.get("Clock (MHz)")
        if self.simulated or not isinstance(clock, int | float):
            return 0.0
        return _SHORTEST_BLOCK_SECONDS * 1e6 * clock

    def other_light(self, profile: DeviceProfile) -> str | None:
        """A message, if its figures are far from the profile's."""
        own = light_of(profile)
        tolerance = {"transmission": own["transmission"] / 3, "visibility": 0.05, "g2": 0.02}
        far = {key: x for key, x in self.light.items() if abs(x - own[key]) > tolerance[key]}
        if not far:
            return None
        theirs, ours = (", ".join(f"{key} {x[key]:.3g}" for key in far) for x in (far, own))
        return (
            f'{self.name} states {theirs}, and device "{profile.name}" has {ours}. The shots are '
            "the platform's, but exact values and designs follow the profile."
        )


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_plain = isinstance(value, str | int | None) or (
        isinstance(value, float) and np.isfinite(value)
    )
    return value if is_plain else str(value)
