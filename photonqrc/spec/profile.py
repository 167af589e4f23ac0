"""A device profile: what a chip allows, its imperfections, and how to reach it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from numpy.typing import NDArray
from pydantic import Field, JsonValue, model_validator

from photonqrc.errors import InputError
from photonqrc.spec.base import AnyCase, FromFile, Frozen, Number, Whole, read_toml
from photonqrc.spec.lookup import locate
from photonqrc.spec.parts import (
    MAX_MODES,
    PARAMETERS,
    PARTS,
    Detectors,
    Loops,
    Mesh,
    Sources,
    Transmission,
)
from photonqrc.summary import Rows, Summarised
from photonqrc.wording import counted

SIMULATOR = "simulator"
#: Without `[remote]`, this driver is a simulator too.
PERCEVAL = "perceval"
DEFAULT_TARGET = "X8_01"


class Remote(Frozen):
    """Where a remote device answers. A token never goes here."""

    target: str = Field(DEFAULT_TARGET, pattern=r"^[A-Za-z][A-Za-z0-9_]*(:[A-Za-z0-9_.-]+)*$")
    host: str = "127.0.0.1"
    port: Whole = Field(8080, ge=1, le=65_535)
    #: Left out: on, except to a loopback address.
    tls: bool | None = None
    max_shots: Whole = Field(100_000, ge=1, le=10_000_000)
    jobs_in_flight: Whole = Field(4, ge=1, le=100)
    #: How long an unanswered submission may still turn into a job.
    settle_seconds: Number = Field(15.0, ge=0)


class DeviceProfile(FromFile, Summarised):
    """A description of a chip: its driver, sources, interferometer, loss and detectors.

    A value per mode or per source is a tuple, with either one value for all or one for each.

    >>> chip = qrc.DeviceProfile(driver="simulator", modes=3, transmission={"output": 0.8})
    >>> chip.transmission.output
    (0.8,)
    """

    name: str = "device"
    driver: Annotated[str, AnyCase]
    modes: Whole = Field(ge=1, le=MAX_MODES)
    #: Shots per second on the chip, for estimates of chip time.
    shot_rate: Number = Field(100_000.0, gt=0)
    sources: Sources = Sources()
    mesh: Mesh | None = None
    loops: Loops | None = None
    transmission: Transmission = Transmission()
    detectors: Detectors = Detectors()
    remote: Remote | None = None
    #: Settings of a plug-in driver, passed on as they are.
    options: dict[str, JsonValue] = Field(default_factory=dict)
    #: The name of the chip that this simulator stands for, so that its readouts apply there.
    twin_of: str | None = None

    @property
    def is_simulator(self) -> bool:
        """Whether the profile is the truth behind the shots, and not a belief about a chip.

        >>> qrc.load_profile("x8-sim").is_simulator, qrc.load_profile("x8").is_simulator
        (True, False)
        """
        return self.driver == SIMULATOR or (self.driver == PERCEVAL and self.remote is None)

    @property
    def stands_for_hardware(self) -> bool:
        """Whether it is a chip or a chip's twin, which must be sent the very same circuits."""
        return not self.is_simulator or self.twin_of is not None

    @property
    def target(self) -> str:
        """The name of the device at its remote service.

        >>> qrc.load_profile("x8").target
        'X8_01'
        """
        return DEFAULT_TARGET if self.remote is None else self.remote.target

    @property
    def paired(self) -> bool:
        """Whether the sources are two-mode squeezers, each of which emits two beams.

        >>> qrc.load_profile("x8").paired
        True
        """
        return self.sources.kind == "two-mode"

    @property
    def single_photons(self) -> bool:
        """Whether each source emits one photon per pulse.

        >>> qrc.load_profile("sim5").changed(sources={"kind": "single-photon"}).single_photons
        True
        """
        return self.sources.kind == "single-photon"

    @property
    def n_ports(self) -> int:
        """The size of the unitary or the mesh.

        >>> qrc.load_profile("x8").n_ports  # both beams of a pair see the same unitary
        4
        """
        return self.modes // 2 if self.paired else self.modes

    @property
    def ports(self) -> list[int]:
        """The port of each source.

        >>> qrc.DeviceProfile(driver="simulator", modes=4, sources={"ports": [0, 2]}).ports
        [0, 2]
        """
        return list(self.sources.ports or range(self.n_ports))

    @property
    def n_sources(self) -> int:
        """The number of sources, which is the number of columns of `Circuits.squeezing`.

        >>> qrc.load_profile("x8").n_sources
        4
        """
        return len(self.sources.ports) if self.sources.ports else self.n_ports

    @property
    def n_beams(self) -> int:
        """The columns of a transfer matrix: the sources' first beams, then any second ones.

        >>> qrc.load_profile("x8").n_beams
        8
        """
        return self.n_sources * (1 + self.paired)

    @property
    def n_phases(self) -> int:
        """Two phases for each Mach-Zehnder gate of a full mesh.

        >>> qrc.load_profile("x8").n_phases
        12
        """
        return self.n_ports * (self.n_ports - 1)

    def columns_of(self, inputs: int) -> list[int]:
        """Where the beams enter an interferometer with this many inputs."""
        return self.ports + [port + inputs // 2 for port in self.ports] * self.paired

    def fed_by(self, transfer: NDArray[Any] | None) -> Self:
        """With a source for each column of a transfer matrix, unless the ports are given.

        The sources of a chip with loops are its pulses, so they always follow the matrix.
        """
        if transfer is None or (self.sources.ports and self.n_beams == transfer.shape[-1]):
            return self
        if not self.loops and (self.sources.ports or transfer.shape[-1] == self.modes):
            return self
        ports = range(-(-transfer.shape[-1] // (1 + self.paired)))
        return self.changed(sources=self.sources.changed(ports=list(ports)))

    @property
    def injects_states(self) -> bool:
        """Whether the chip takes other states than squeezed light at its inputs.

        >>> qrc.load_profile("sim5").injects_states, qrc.load_profile("x8").injects_states
        (True, False)
        """
        if self.sources.injects_states is not None:
            return self.sources.injects_states
        return self.is_simulator and not (
            self.paired or self.single_photons or self.loops or self.sources.squeezing_levels
        )

    @property
    def most_counts(self) -> int | None:
        """The largest total that a shot can have. None where there is no bound.

        >>> qrc.DeviceProfile(driver="simulator", modes=4, detectors={"kind": "click"}).most_counts
        4
        """
        detectors, g2, bounds = self.detectors, self.sources.g2, []
        if ceiling := detectors.ceiling:
            bounds.append(sum(ceiling) * (self.modes // len(ceiling)))
        noise = detectors.dark_counts + detectors.crosstalk + detectors.afterpulsing
        if self.single_photons and not any(noise):
            bounds.append(self.n_sources + sum(map(bool, g2)) * (self.n_sources // len(g2)))
        return min(bounds, default=None)

    def size_of(self, key: str) -> int:
        """How many values the imperfection `key` has on this chip."""
        phases = self.n_phases if self.mesh else 0
        sizes = {"source": self.n_sources, "beam": self.n_beams, "mode": self.modes}
        sizes |= {"phase": phases, "coupler": phases, "gate": phases // 2}
        return sizes[PARAMETERS[key].per]

    def imperfections(self) -> dict[str, tuple[float, ...]]:
        """By key, such as "detectors.dark_counts", the values of each one that the chip has.

        >>> qrc.load_profile("sim5-lossy").imperfections()["detectors.dark_counts"]
        (0.0001,)
        """
        paths = {key: key.split(".") for key in PARAMETERS}
        found = {k: getattr(getattr(self, part), name, None) for k, (part, name) in paths.items()}
        return {key: values for key, values in found.items() if values is not None}

    def with_imperfections(self, values: Mapping[str, Any]) -> Self:
        """The same chip with other values, which are not checked against their ranges.

        >>> chip = qrc.load_profile("sim5").with_imperfections({"transmission.output": (0.5,)})
        >>> chip.transmission.output
        (0.5,)
        """
        tables: dict[str, dict[str, Any]] = {}
        for key, each in values.items():
            part, name = key.split(".")
            tables.setdefault(part, {})[name] = each
        changed = {part: getattr(self, part).model_copy(update=v) for part, v in tables.items()}
        return self.model_copy(update=changed)

    def reached_as(self, other: "DeviceProfile") -> Self:
        """This model of a chip, under the name, address and options of `other`."""
        keys = ("name", "remote", "options")
        return self.model_copy(update={key: getattr(other, key) for key in keys})

    def nominal(self) -> Self:
        """The same chip with no imperfection.

        >>> qrc.load_profile("sim5-lossy").nominal().transmission.output
        (1.0,)
        """
        parts = {name: getattr(self, name) for name in PARTS}
        return self.model_copy(update={n: part and part.nominal() for n, part in parts.items()})

    def unselected(self) -> Self:
        """The same chip without post-selection, so that every pulse is a shot.

        >>> chip = qrc.DeviceProfile(driver="simulator", modes=4, detectors={"min_photons": 2})
        >>> chip.unselected().detectors.min_photons
        0
        """
        return self.with_imperfections({"detectors.min_photons": 0})

    def __repr__(self) -> str:
        """Without `options` and `remote`, which may hold a secret or the lab's addresses."""
        built = f"{counted(self.modes, 'mode')}, {self.sources.kind} sources"
        return f"<DeviceProfile {self.name}: {built}, driver {self.driver}>"

    __str__ = __repr__

    def _summary(self) -> tuple[str, Rows]:
        from photonqrc.spec.chip_rows import profile_rows

        return f"Device {self.name}", profile_rows(self)

    @model_validator(mode="after")
    def _loops_fit(self) -> Self:
        if self.loops is None:
            return self
        by_pulse = [
            key
            for key, values in self.imperfections().items()
            if PARAMETERS[key].per in ("source", "beam") and len(values) > 1
        ]
        one_source = "one single-mode source sends all its pulses"
        faults = {
            "[mesh]: the loops take its place": self.mesh,
            f'sources.kind = "{self.sources.kind}": {one_source}': self.paired
            or self.single_photons,
            f"sources.ports: {one_source}": self.ports != list(range(self.n_sources)),
            f"sources.injects_states: {one_source}": self.sources.injects_states,
            **{f"a list for {key}: {one_source}": not self.sources.ports for key in by_pulse},
            "dead_pulses or afterpulsing: the model has them between shots, and not between "
            "time bins": self.detectors.have_memory,
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(f"a chip with [loops] cannot have {fault}.")
        if not (self.is_simulator or self.loops.is_fixed):
            raise ValueError(
                "[loops] needs splitters and phases on hardware, since its driver reads them from "
                "the profile. Only a simulator may leave them free."
            )
        return self

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.paired and self.modes % 2:
            raise ValueError(f"two-mode sources need an even number of modes, not {self.modes}")
        # A transfer matrix may have more columns than rows, and then they are all listed.
        last = self.ports[-1]
        if last >= self.n_ports and (self.mesh or last >= self.n_sources):
            raise ValueError(
                f"sources.ports lists {last}, but this chip's ports are 0 to {self.n_ports - 1}."
            )
        if self.n_beams < self.modes == len(self.transmission.input):
            lit = tuple(self.transmission.input[k] for k in self.columns_of(self.modes))
            vars(self)["transmission"] = self.transmission.model_copy(update={"input": lit})
        for key, values in self.imperfections().items():
            if len(values) not in (1, size := self.size_of(key)):
                each = PARAMETERS[key].per.replace("beam", "input that has a source")
                raise ValueError(
                    f"{key} has {len(values)} values. Give one number, or {size}: one per {each}."
                )
        if self.most_counts is not None and self.detectors.min_photons > self.most_counts:
            raise ValueError(
                f"detectors.min_photons = {self.detectors.min_photons} would keep no shot: this "
                f"chip reports at most {self.most_counts} counts in all. Lower it."
            )
        if self.remote is not None and self.is_simulator:
            raise ValueError(
                '[remote] has no effect with driver = "simulator". Remove one of them.'
            )
        return self


DeviceLike = str | Path | Mapping[str, Any] | DeviceProfile


def load_profile(device: DeviceLike) -> DeviceProfile:
    """The profile with this name, at this path, or with these settings.

    >>> qrc.load_profile("x8").modes
    8
    >>> qrc.load_profile({"driver": "simulator", "modes": 3}).n_sources
    3
    """
    if isinstance(device, DeviceProfile):
        return device
    if isinstance(device, Mapping):
        return DeviceProfile.parse(device, "device")
    if not isinstance(device, str | os.PathLike):
        raise InputError(f'device = {device!r:.80} should be a name, such as "sim5", or a profile.')
    path = locate(device, "devices", "device")
    profile = DeviceProfile.parse(read_toml(path), path).kept_in(path)
    return profile if "name" in profile.model_fields_set else profile.changed(name=path.stem)
