"""A device profile: what a chip allows, its imperfections, and how to reach it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from photonqrc.spec.base import AnyCase, Frozen, Number, OneOrMany, Whole, read_toml
from photonqrc.spec.lookup import locate

MAX_MODES = 2_000
MAX_R = 3.0

Squeezing = Annotated[Number, Field(ge=0, le=MAX_R)]
Share = Annotated[Number, Field(ge=0, le=1)]


class Sources(Frozen):
    """Two-mode sources squeeze the pairs (i, i + modes/2), and one unitary acts on both halves."""

    kind: Annotated[Literal["single-mode", "two-mode"], AnyCase] = "single-mode"
    schmidt_number: Annotated[tuple[Annotated[Number, Field(ge=1, le=2)], ...], OneOrMany] = (1.0,)
    squeezing_levels: tuple[Squeezing, ...] | None = Field(default=None, min_length=1)
    #: True r over the r that a circuit asks for.
    squeezing_scale: Annotated[tuple[Annotated[Number, Field(ge=0, le=3)], ...], OneOrMany] = (1.0,)
    #: Whether Fock, cat, coherent and thermal states can take the squeezers' place. Left out:
    #: only on a simulator with single-mode sources of any squeezing.
    injects_states: bool | None = None


class Mesh(Frozen):
    """Marks a chip that is set by the phases of a Mach-Zehnder mesh and not by a unitary."""

    #: What the chip adds to each phase that it is sent, in radians.
    phase_offsets: Annotated[tuple[Number, ...], OneOrMany] = (0.0,)


class Transmission(Frozen):
    """In power, before and after the interferometer."""

    input: Annotated[tuple[Share, ...], OneOrMany] = (1.0,)
    output: Annotated[tuple[Share, ...], OneOrMany] = (1.0,)


class Detectors(Frozen):
    kind: Annotated[Literal["number", "click"], AnyCase] = "number"
    dark_counts: Annotated[tuple[Annotated[Number, Field(ge=0, le=10)], ...], OneOrMany] = (0.0,)
    saturation: (
        Annotated[tuple[Annotated[Whole, Field(ge=1, le=32_767)], ...], OneOrMany] | None
    ) = None

    @model_validator(mode="after")
    def _clicks_do_not_saturate(self) -> Self:
        if self.kind == "click" and self.saturation is not None:
            raise ValueError('saturation is for kind = "number"; a click detector stops at 1')
        return self

    @property
    def ceiling(self) -> tuple[int, ...] | None:
        """The largest count that each detector reports, if there is one."""
        return (1,) if self.kind == "click" else self.saturation


class Remote(Frozen):
    """Where a Strawberry Fields device answers. A token never goes here."""

    target: str = Field("X8_01", pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    host: str = "127.0.0.1"
    port: Whole = Field(8080, ge=1, le=65_535)
    #: Left out: on, except to a loopback address.
    tls: bool | None = None
    max_shots: Whole = Field(100_000, ge=1, le=10_000_000)
    jobs_in_flight: Whole = Field(4, ge=1, le=100)
    #: How long an unanswered submission may still turn into a job.
    settle_seconds: Number = Field(15.0, ge=0)


class DeviceProfile(Frozen):
    """A chip. Each per-mode or per-source value is a tuple of one value for all, or one each."""

    name: str = "device"
    driver: Annotated[str, AnyCase]
    modes: Whole = Field(ge=1, le=MAX_MODES)
    #: Shots a second on the chip, for estimates of chip time.
    shot_rate: Number = Field(100_000.0, gt=0)
    sources: Sources = Sources()
    mesh: Mesh | None = None
    transmission: Transmission = Transmission()
    detectors: Detectors = Detectors()
    remote: Remote | None = None
    #: Settings of a plug-in driver, passed on as they are.
    options: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def paired(self) -> bool:
        return self.sources.kind == "two-mode"

    @property
    def n_sources(self) -> int:
        """The number of squeezers, which is also the size of the unitary."""
        return self.modes // 2 if self.paired else self.modes

    @property
    def n_phases(self) -> int:
        """Two phases for each Mach-Zehnder gate of a full mesh."""
        return self.n_sources * (self.n_sources - 1)

    @property
    def injects_states(self) -> bool:
        if self.sources.injects_states is not None:
            return self.sources.injects_states
        return self.driver == "simulator" and not (self.paired or self.sources.squeezing_levels)

    def nominal(self) -> Self:
        """The same chip with no imperfection."""
        perfect = {"schmidt_number": (1.0,), "squeezing_scale": (1.0,)}
        parts = {
            "sources": self.sources.model_copy(update=perfect),
            "mesh": self.mesh and Mesh(),
            "transmission": Transmission(),
            "detectors": Detectors(kind=self.detectors.kind),
        }
        return self.model_copy(update=parts)

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.paired and self.modes % 2:
            raise ValueError(f"two-mode sources need an even number of modes, not {self.modes}")
        offsets = None if self.mesh is None else self.mesh.phase_offsets
        lists = {
            "sources.schmidt_number": (self.sources.schmidt_number, self.n_sources, "source"),
            "sources.squeezing_scale": (self.sources.squeezing_scale, self.n_sources, "source"),
            "mesh.phase_offsets": (offsets, self.n_phases, "phase"),
            "transmission.input": (self.transmission.input, self.modes, "mode"),
            "transmission.output": (self.transmission.output, self.modes, "mode"),
            "detectors.dark_counts": (self.detectors.dark_counts, self.modes, "mode"),
            "detectors.saturation": (self.detectors.saturation, self.modes, "mode"),
        }
        for key, (values, size, unit) in lists.items():
            if values is not None and len(values) not in (1, size):
                raise ValueError(
                    f"{key} has {len(values)} values. Give one number, or {size}: one a {unit}."
                )
        if self.remote is not None and self.driver == "simulator":
            raise ValueError(
                '[remote] has no effect with driver = "simulator". Remove one of them.'
            )
        return self


DeviceLike = str | Path | Mapping[str, Any] | DeviceProfile


def load_profile(device: DeviceLike) -> DeviceProfile:
    """The profile with this name, at this path, or with these settings."""
    if isinstance(device, DeviceProfile):
        return device
    if isinstance(device, Mapping):
        return DeviceProfile.parse(device, "device")
    path = locate(device, "devices", "device")
    profile = DeviceProfile.parse(read_toml(path), path)
    return profile if "name" in profile.model_fields_set else profile.changed(name=path.stem)
