"""The parts of a chip. Each declares its imperfections here, and nowhere else."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, GetCoreSchemaHandler, field_validator, model_validator

from photonqrc.arrays import Floats
from photonqrc.spec.base import AnyCase, Frozen, Number, OneOrMany, Whole

MAX_R = 3.0
MAX_MODES = 2_000
MAX_LOOPS = 32
#: Counts are stored in 16 bits. As a ceiling, this stands for none.
UNLIMITED = 32_767

Squeezing = Annotated[Number, Field(ge=0, le=MAX_R)]
Port = Annotated[Whole, Field(ge=0, lt=MAX_MODES)]
#: One value for all, or one each.
Values = tuple[float, ...]
Wholes = tuple[int, ...]
Share = Annotated[Number, Field(ge=0, le=1)]
Delay = Annotated[Whole, Field(ge=1, lt=MAX_MODES)]
_OF_SQUEEZERS = (
    "schmidt_number",
    "squeezing_levels",
    "squeezing_scale",
    "seed_real",
    "seed_imag",
    "injects_states",
)


@dataclass(frozen=True)
class Parameter:
    """An imperfection. Its nominal value is the default of the field that it annotates."""

    label: str
    #: A beam is one output of a source: a two-mode source has two.
    per: Literal["source", "beam", "mode", "phase", "coupler", "gate"]
    low: float = -inf
    high: float = inf
    #: How far from nominal a real chip may well be: the width of a weak prior. Calibration fits
    #: each parameter that has one.
    prior: float | None = None
    #: Its name in a Dataset, where that of its field is not enough.
    variable: str | None = None

    def __get_pydantic_core_schema__(self, declared: Any, handler: GetCoreSchemaHandler) -> Any:
        number: Any = Number if declared == Values else Whole
        each: Any = Annotated[number, Field(ge=self.low, le=self.high)]
        values: Any = Annotated[tuple[each, ...], OneOrMany]
        is_optional = type(None) in get_args(declared)
        return handler.generate_schema(values | None if is_optional else values)


class Part(Frozen):
    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        fields = cls.model_fields.items()
        return {name: p for name, f in fields for p in f.metadata if isinstance(p, Parameter)}

    def nominal(self) -> Self:
        """The same part with no imperfection."""
        fields = type(self).model_fields
        return self.model_copy(update={name: fields[name].default for name in self.parameters()})


class Sources(Part):
    """Squeezers, or sources of one photon each.

    A two-mode source at port i feeds i and i + modes/2. One unitary acts on both halves.
    """

    kind: Annotated[Literal["single-mode", "two-mode", "single-photon"], AnyCase] = "single-mode"
    #: The inputs of the interferometer that have a source. Left out: all.
    ports: Annotated[tuple[Port, ...], OneOrMany, Field(min_length=1)] | None = None
    schmidt_number: Annotated[Values, Parameter("Schmidt number", "source", 1, 2, prior=0.5)] = (
        1.0,
    )
    squeezing_levels: tuple[Squeezing, ...] | None = Field(default=None, min_length=1)
    squeezing_scale: Annotated[
        Values, Parameter("true r / nominal r", "source", 0, 3, prior=0.5)
    ] = (1.0,)
    #: Of Hong-Ou-Mandel interference between two sources that are alike.
    visibility: Annotated[Values, Parameter("visibility", "source", 0, 1, 0.3)] = (1.0,)
    #: g²(0) of a single-photon source, which at times emits a second, distinguishable photon.
    g2: Annotated[Values, Parameter("g²(0)", "source", 0, 0.5)] = (0.0,)
    #: A stray coherent amplitude, which adds to the displacement of every circuit.
    seed_real: Annotated[Values, Parameter("coherent seed, Re α", "source", -10, 10, 0.5)] = (0.0,)
    seed_imag: Annotated[Values, Parameter("coherent seed, Im α", "source", -10, 10, 0.5)] = (0.0,)
    #: Whether Fock, cat, coherent and thermal states can take the squeezers' place. Left out:
    #: only on a simulator with single-mode sources of any squeezing.
    injects_states: bool | None = None

    @field_validator("ports")
    @classmethod
    def _ports_rise(cls, ports: Wholes | None) -> Wholes | None:
        if ports is not None and list(ports) != sorted(set(ports)):
            raise ValueError("should list each port once, from the lowest to the highest")
        return ports

    @model_validator(mode="after")
    def _keys_suit_the_light(self) -> Self:
        for key in _OF_SQUEEZERS if self.kind == "single-photon" else ("g2",):
            given, nominal = getattr(self, key), type(self).model_fields[key].default
            if given and (nominal is None or set(given) != set(nominal)):
                raise ValueError(
                    f'{key} has no meaning with kind = "{self.kind}". Remove it, or change kind.'
                )
        return self


class Mesh(Part):
    """Marks a chip that is set by the phases of a Mach-Zehnder mesh and not by a unitary."""

    #: What the chip adds to each phase that it is sent.
    phase_offsets: Annotated[Values, Parameter("phase offset (rad)", "phase", prior=2)] = (0.0,)
    #: The share of the power that crosses, for each gate's first coupler and then its second.
    couplers: Annotated[Values, Parameter("coupler reflectivity", "coupler", 0, 1, 0.1)] = (0.5,)
    gate_transmission: Annotated[Values, Parameter("gate transmission", "gate", 0, 1, 0.1)] = (1.0,)
    #: The share of the phase that a heater is sent which each of its neighbours gains.
    phase_crosstalk: Annotated[Values, Parameter("phase crosstalk", "phase", -0.5, 0.5, 0.05)] = (
        0.0,
    )


class Loops(Part):
    """Marks a time-bin chip: one source's pulses pass delay loops, one loop after another.

    All of it is how the chip is built and set, so none of it is fitted. A key has one value for all
    loops, or one each. A loop's splitter or phase may be a list with a value for each time bin of a
    period, whose last value meets the newest pulse.
    """

    #: The length of each loop, in time bins.
    delays: Annotated[tuple[Delay, ...], OneOrMany, Field(min_length=1, max_length=MAX_LOOPS)]
    #: In power, for one round trip.
    transmission: Annotated[tuple[Share, ...], OneOrMany] = (1.0,)
    #: The share of a pulse's power that enters the loop. Left out: free to be designed.
    splitters: Annotated[tuple[Annotated[tuple[Share, ...], OneOrMany], ...], OneOrMany] | None = (
        None
    )
    #: What a round trip adds, in radians. Left out: free to be designed.
    phases: Annotated[tuple[Annotated[tuple[Number, ...], OneOrMany], ...], OneOrMany] | None = None
    #: After how many time bins the settings repeat. Left out: the length of their lists, or 1.
    period: Whole | None = Field(None, ge=1, le=MAX_MODES)

    @property
    def shape(self) -> tuple[int, int]:
        """(loop, time bin of a period): that of the splitters, and of the phases."""
        lists = (*(self.splitters or ()), *(self.phases or ()))
        return len(self.delays), self.period or max([1, *map(len, lists)])

    @property
    def is_fixed(self) -> bool:
        return self.splitters is not None and self.phases is not None

    def fixed(self, key: Literal["splitters", "phases"]) -> Floats | None:
        """All values of a setting, in `shape`. None if it is free."""
        if (given := getattr(self, key)) is None:
            return None
        return np.full(self.shape, [np.full(self.shape[1], each) for each in given])

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        loops, period = self.shape
        for key in ("transmission", "splitters", "phases"):
            if (values := getattr(self, key)) is not None and len(values) not in (1, loops):
                raise ValueError(
                    f"{key} has {len(values)} values, and delays has {loops}. Give one number, or "
                    "one per loop."
                    + " Values for each time bin go in a list per loop: [[0.5, 0.9]]."
                    * (key != "transmission")
                )
        for key in ("splitters", "phases"):
            if stray := {len(each) for each in getattr(self, key) or ()} - {1, period}:
                raise ValueError(
                    f"{key} has a list of {min(stray)} values, but the period is {period}. Give "
                    "each loop one number, or one for each time bin of the period."
                )
        return self


class Transmission(Part):
    """In power, before and after the interferometer."""

    input: Annotated[
        Values, Parameter("input transmission", "beam", 0, 1, 0.5, "input_transmission")
    ] = (1.0,)
    output: Annotated[
        Values, Parameter("output transmission", "mode", 0, 1, 1, "output_transmission")
    ] = (1.0,)


class Detectors(Part):
    kind: Annotated[Literal["number", "click"], AnyCase] = "number"
    dark_counts: Annotated[Values, Parameter("dark counts per shot", "mode", 0, 10, prior=1)] = (
        0.0,
    )
    saturation: Annotated[Wholes | None, Parameter("saturation", "mode", 1, UNLIMITED)] = None
    #: How many click detectors share a mode. 0 leaves a detector as `kind` says.
    pixels: Annotated[Wholes, Parameter("pixels", "mode", 0, 10_000)] = (0,)
    #: The chance that a photon or a dark count gives one more in a given neighbouring detector.
    crosstalk: Annotated[Values, Parameter("detector crosstalk", "mode", 0, 0.5, 0.1)] = (0.0,)
    #: The chance of one more count in the first pulse that a detector is ready for again.
    afterpulsing: Annotated[Values, Parameter("afterpulsing", "mode", 0, 0.5, 0.1)] = (0.0,)
    #: For how many pulses a detector is blind after it has fired.
    dead_pulses: Annotated[Wholes, Parameter("dead pulses", "mode", 0, 1_000)] = (0,)
    #: Post-selection: a pulse whose counts add up to less is no shot.
    min_photons: Whole = Field(default=0, ge=0, le=UNLIMITED)

    @model_validator(mode="after")
    def _clicks_do_not_saturate(self) -> Self:
        if self.kind == "click" and self.saturation is not None:
            raise ValueError('saturation is for kind = "number"; a click detector stops at 1')
        return self

    @property
    def ceiling(self) -> Wholes | None:
        """The largest count that each detector reports, if any of them has one."""
        plain = (1,) if self.kind == "click" else self.saturation
        if not any(self.pixels):
            return plain
        return tuple(np.where(self.pixels, self.pixels, plain or UNLIMITED).tolist())

    @property
    def have_memory(self) -> bool:
        """Whether a shot depends on those before it."""
        return any(self.dead_pulses) or any(self.afterpulsing)


PARTS: dict[str, type[Part]] = {
    "sources": Sources,
    "mesh": Mesh,
    "loops": Loops,
    "transmission": Transmission,
    "detectors": Detectors,
}
#: Every imperfection, and its value on a perfect chip, by its key in a profile.
PARAMETERS = {
    f"{table}.{name}": parameter
    for table, part in PARTS.items()
    for name, parameter in part.parameters().items()
}
NOMINAL = {
    f"{table}.{name}": part.model_fields[name].default
    for table, part in PARTS.items()
    for name in part.parameters()
}
