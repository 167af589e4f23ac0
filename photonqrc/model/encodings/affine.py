"""What the built-in encodings share: inputs set drives on [0, 1], and drives set the chip.

drive = clip((input_matrix @ ((x − center) / scale) − low) / (high − low), 0, 1)
drive → logistic(response_gain · drive + response_bias), in a designed reservoir
r = squeezing + squeezing_gain @ drive
α = displacement + displacement_gain @ drive
phases = (phases + phase_gain @ (drive − ½)) mod 2π
"""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import model_validator

from photonqrc.arrays import Bools, Floats
from photonqrc.blas import one_blas_thread
from photonqrc.errors import InputError, LimitError
from photonqrc.model.abilities import require_levels, require_mesh_size
from photonqrc.model.encodings.base import Context, Encoding, State
from photonqrc.model.encodings.projection import Projection, Scaling, one_to_one, principal
from photonqrc.optics.mesh import mesh_phases, wrap
from photonqrc.seeds import stream
from photonqrc.spec.base import AnyCase, Number
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile
from photonqrc.wording import counted

MAX_SETTINGS = 250_000_000
# A training row at the very end of a range must not count as outside it.
_ROUNDING = 1e-9
_SAME_VALUE = 1e-12
# BLAS never splits a sum over this few columns, and limiting it would cost more than the sum.
_FEW_COLUMNS = 64

DIMS = {
    "unitary": ("port_out", "port_in"),
    "transfer": ("mode", "beam"),
    "center": ("column",),
    "scale": ("column",),
    "input_matrix": ("drive", "column"),
    "low": ("drive",),
    "high": ("drive",),
    "response_gain": ("drive",),
    "response_bias": ("drive",),
    "squeezing": ("source",),
    "squeezing_gain": ("source", "drive"),
    "displacement": ("source",),
    "displacement_gain": ("source", "drive"),
    "ports": ("source",),
    "phases": ("phase",),
    "phase_gain": ("phase", "drive"),
}


class AffineEncoding(Encoding):
    dims = DIMS
    #: The arrays that are learnt from the training rows, by the keys that steer the learning.
    learnt: ClassVar[dict[tuple[str, ...], tuple[str, ...]]] = {
        ("range", "scaling"): Projection._fields
    }

    #: The input values that map onto no drive and full drive.
    range: tuple[Number, Number] | None = None
    #: Each column by its own spread, all by one, or by one only where they plainly share a unit.
    scaling: Annotated[Scaling, AnyCase] = "auto"

    def encode(self, X: Floats, state: State) -> Circuits:
        self.check_range([X])
        settings = len(state["squeezing"]) + len(state.get("phases", ()))
        if len(X) * settings > MAX_SETTINGS:
            raise LimitError(
                f"{len(X):,} circuits of {settings:,} settings each are past the limit of "
                f"{MAX_SETTINGS:,} settings. Split the inputs over several runs."
            )
        return circuits_at(state, drives_of(state, X))

    def reference(self, state: State) -> Circuits | None:
        return circuits_at(state, np.full((1, len(state["low"])), 0.5))

    @classmethod
    def clipped(cls, X: Floats, state: State) -> Bools:
        beyond = abs(_drives(state, X) - 0.5) > 0.5 + _ROUNDING
        outside = np.zeros(len(X), bool)
        if np.count_nonzero(beyond):
            outside |= beyond.any(axis=1)
        # The range of a column that was constant in training is that one value.
        constant = ~state["input_matrix"].any(axis=0)
        if np.count_nonzero(constant):
            value = state["center"][constant]
            outside |= (abs(X[:, constant] - value) > _SAME_VALUE * abs(value)).any(axis=1)
        return outside

    def kept(self, state: State, earlier: Self, stored: State) -> State:
        """What of `stored`, which `earlier` learnt, takes its place in a newly fitted `state`.

        A run learns once, whatever the rules of today would give, until the user changes a key.
        """
        kept: State = {}
        for keys, names in self.learnt.items():
            # A key that was left out may have had another default, so stating it is a change.
            now, then = (
                e.model_dump(include=set(keys), exclude_unset=True) for e in (self, earlier)
            )
            if now == then and all(state[name].shape == stored[name].shape for name in names):
                kept |= {name: stored[name] for name in names}
        return kept

    def _project(self, X: Floats, drives: int, context: Context, share: float = 1.0) -> Projection:
        self.check_range([X])
        if drives == X.shape[1]:
            return one_to_one(X, self._stated_range(context), self.scaling)
        return self._principal(X, drives, context, share)

    def _stated_range(self, context: Context) -> tuple[float, float] | None:
        return self.range or context.input_range

    def _principal(self, X: Floats, drives: int, context: Context, share: float) -> Projection:
        rng = stream(context.seed, "input matrix")
        return principal(X, drives, self.range, self.scaling, context.window, rng, share)

    def check_range(self, batches: Iterable[Floats]) -> None:
        """A range that the user gave is a promise about the inputs. Only a learnt one clips."""
        if self.range is None:
            return
        low, high = self.range
        slack = _ROUNDING * (high - low)
        least, most, done, first = np.inf, -np.inf, 0, ""
        for X in batches:
            least, most = X.min(initial=least), X.max(initial=most)
            if not first and (least < low - slack or most > high + slack):
                row, column = np.argwhere((low - slack > X) | (high + slack < X))[0]
                first = f"Input {done + row} has {X[row, column]} in column {column}"
            done += len(X)
        if first:
            raise InputError(
                f"{first}, beyond encoding.range = [{low:g}, {high:g}]; the inputs go from "
                f"{least:g} to {most:g}. Widen the range, or leave it out to have it learnt from "
                "the training rows."
            )

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range is not None and not self.range[0] < self.range[1]:
            raise ValueError(f"range = {list(self.range)} must go from low to high")
        return self


def affine_state(context: Context, projection: Projection, **driven: Floats) -> State:
    """The state in which all but the `driven` arrays leave the chip dark and undriven."""
    device, drives = context.device, len(projection.low)
    state = {
        "transfer" if context.is_transfer else "unitary": context.unitary,
        **projection._asdict(),
        "squeezing": np.zeros(device.n_sources),
        "squeezing_gain": np.zeros((device.n_sources, drives)),
    }
    if device.mesh is not None or "phase_gain" in driven:
        require_mesh_size(device)
        state["phases"] = mesh_phases(context.unitary)
        state["phase_gain"] = np.zeros((device.n_phases, drives))
    return state | driven


def fixed_squeezing(given: tuple[float, ...], device: DeviceProfile) -> Floats:
    """(source,), from `encoding.squeezing`."""
    if len(given) not in (1, device.n_sources):
        raise InputError(
            f'encoding.squeezing has {len(given)} values, but device "{device.name}" has '
            f"{device.n_sources} sources."
        )
    require_levels(device, given, "encoding.squeezing")
    return np.full(device.n_sources, given)


def circuits_at(state: State, drives: Floats) -> Circuits:
    """The circuits for drives on [0, 1], shaped (circuit, drive)."""
    settings = {"squeezing": drives @ state["squeezing_gain"].T + state["squeezing"]}
    if "phases" in state:
        settings["phases"] = wrap(state["phases"] + (drives - 0.5) @ state["phase_gain"].T)
    else:
        settings |= {name: state[name] for name in ("unitary", "transfer") if name in state}
    if "displacement" in state:
        alpha = drives @ state["displacement_gain"].T + state["displacement"]
        settings["displacement"] = alpha.astype(complex)
    return Circuits.from_settings(settings)


def drives_of(state: State, X: Floats) -> Floats:
    """(input, drive), on [0, 1]."""
    drives = _within_range(state, _drives(state, X))
    if "response_gain" in state:
        return logistic(drives * state["response_gain"] + state["response_bias"])
    return drives


def logistic(values: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2))


def _drives(state: State, X: Floats) -> Floats:
    """(input, drive), from 0 to 1 within the range and not yet clipped to it."""
    if X.shape[1] != len(state["center"]):
        raise InputError(
            f"These inputs have {counted(X.shape[1], 'column')}, but the reservoir was set up for "
            f"{len(state['center'])}."
        )
    with nullcontext() if X.shape[1] <= _FEW_COLUMNS else one_blas_thread():
        projected: Floats = ((X - state["center"]) / state["scale"]) @ state["input_matrix"].T
    projected -= state["low"]
    projected /= state["high"] - state["low"]
    return projected


def _within_range(state: State, drives: Floats) -> Floats:
    """Drives on [0, 1] that some input within the range would also give.

    Where drives outnumber columns, clipping each alone gives a combination that no training row
    had, on which a precise readout is wildly wrong. So the input moves towards the centre instead.
    """
    if len(state["low"]) > len(state["center"]):
        centre = -state["low"] / (state["high"] - state["low"])
        away = drives - centre
        reach = np.maximum(away / (1 - centre), -away / centre).max(axis=1, keepdims=True)
        drives = centre + away / np.maximum(reach, 1)
    return drives.clip(0, 1)
