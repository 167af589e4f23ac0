"""An encoding on a chip with loops: each step of a window drives its own pulse, by one map."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.errors import InputError, SeriesTooShort
from photonqrc.model.encodings.affine import AffineEncoding
from photonqrc.model.encodings.base import Context, Encoding, State
from photonqrc.model.encodings.displacement import DisplacementEncoding
from photonqrc.model.encodings.phase import PhaseEncoding
from photonqrc.model.loops import LoopCircuit, default_window, require_pulses
from photonqrc.spec.data import KEYS_OF_TASK, Data
from photonqrc.spec.profile import DeviceProfile

#: What the state of an encoding holds of the loops, beside their transfer matrix.
LOOP_DIMS = dict.fromkeys(("splitters", "loop_phases"), ("loop", "period"))
_OF_LOOPS = ("transfer", *LOOP_DIMS)


@contextmanager
def loop_window(data: Data, device: DeviceProfile, encoding: Encoding | None) -> Iterator[Data]:
    """The `data` to load inside: with loops a series, whose default window is what they remember.

    `encoding` is None where the window is settled already, as by an earlier run.
    """
    if device.loops is None or encoding is None:
        yield data
        return
    if data.split == "random" or (data.task and "window" not in KEYS_OF_TASK[data.task]):
        rows = f'task "{data.task}" has' if data.task else 'split = "random" stands for'
        raise InputError(
            f'Device "{device.name}" has delay loops, which mix each row with those before it, and '
            f'{rows} independent rows. Give it a series, or use a device such as "sim5".'
        )
    window = data.window or default_window(device, isinstance(encoding, DisplacementEncoding))
    require_pulses(device, window)
    try:
        yield data.changed(window=window)
    except SeriesTooShort as short:
        if data.window:
            raise
        origin = "With delay loops the rows are a series, and the loops set its window."
        raise SeriesTooShort(f"{short} {origin}") from None


def fit_pulses(
    encoding: Encoding,
    X: Floats,
    window: int,
    device: DeviceProfile,
    seed: int,
    input_range: tuple[float, float] | None,
) -> State:
    """The state for rows of `window` steps. With no window, each column of `X` is a step."""
    if isinstance(encoding, PhaseEncoding) or encoding.takes_states:
        raise InputError(
            f'Device "{device.name}" has delay loops, where each step sets the light of one pulse. '
            "It has no mesh for the phase encoding, and injects no states. Use encoding.kind = "
            '"squeezing" or "displacement".'
        )
    require_pulses(device, pulses := window if window > 1 else X.shape[1])
    circuit = LoopCircuit.of(device, seed)
    if not (whole := circuit.transfer(pulses)).any():
        raise InputError(
            f'No pulse of a window of {pulses} leaves the loops of "{device.name}" in time to be '
            "detected. Give a longer window, or check the splitters and the transmission."
        )
    is_affine = isinstance(encoding, AffineEncoding)
    transfer = whole[:, -1 if is_affine else 0 :]
    context = Context(device.nominal().fed_by(transfer), transfer, seed, input_range, True)
    if not is_affine:  # The user's own encoding may set the loops otherwise.
        return encoding.fit(X.copy(), context._replace(window=pulses))
    steps = steps_of(X, X.shape[1] // pulses)
    if np.ptp(steps[:, 1:], axis=0).any() and np.array_equal(steps[1:, :-1], steps[:-1, 1:]):
        raise InputError(
            f"Each row repeats the one before, shifted by a column, so the columns are a "
            f'window already. Device "{device.name}" would mix them into one pulse. Give the '
            f"series itself, with window = {steps.shape[1]}."
        )
    step = encoding.fit(steps, context)
    return for_each_pulse(step, circuit, pulses)


def for_each_pulse(step: State, circuit: LoopCircuit, pulses: int) -> State:
    """One step's map, repeated so that no step reaches another's pulse, and the loops."""
    loops = {"splitters": circuit.splitters, "loop_phases": circuit.phases}
    repeats = {1: np.ones(pulses), 2: np.eye(pulses)}
    own = {name: np.kron(repeats[a.ndim], a) for name, a in step.items() if name not in _OF_LOOPS}
    return own | loops | {"transfer": circuit.transfer(pulses)}


def of_one_step(state: State) -> State:
    """The reverse of `for_each_pulse`. With no loops, a row is one step already."""
    if "splitters" not in state:
        return state
    pulses = state["transfer"].shape[1]
    return {
        name: a if name in _OF_LOOPS else a[tuple(slice(size // pulses) for size in a.shape)]
        for name, a in state.items()
    }


def designed_pulses(state: State, arrays: State, device: DeviceProfile) -> State:
    """`state` with some of one step's arrays, and of the loops' settings, replaced."""
    step = of_one_step(state) | arrays
    circuit = circuit_of(device, step)
    assert circuit is not None
    if not ((circuit.splitters >= 0) & (circuit.splitters <= 1)).all():
        raise InputError("design.settings.splitters must be from 0 to 1.")
    for key in ("splitters", "phases"):
        fixed, designed = circuit.loops.fixed(key), getattr(circuit, key)
        if fixed is not None and not np.allclose(fixed, designed, rtol=0, atol=1e-12):
            raise InputError(
                f'The design has set the loops\' {key}, and the profile of "{device.name}" fixes '
                "other ones. Copy them in full from design.settings, or design again on this chip."
            )
    return for_each_pulse(step, circuit, state["transfer"].shape[1])


def circuit_of(device: DeviceProfile, state: State) -> LoopCircuit | None:
    """The loops as a run set them. None without loops, or if only the user's code knows."""
    if device.loops is None:
        return None
    if LOOP_DIMS.keys() <= state.keys():
        return LoopCircuit(device.loops, device.modes, state["splitters"], state["loop_phases"])
    return LoopCircuit.of(device) if device.loops.is_fixed else None


def steps_of(X: Floats, signals: int) -> Floats:
    """(step, signal), with a step only once where a window follows on from the one before."""
    if X.shape[1] == signals:
        return X
    follows = np.append(False, (X[1:, :-signals] == X[:-1, signals:]).all(axis=1))[: len(X)]
    return np.vstack([X[~follows].reshape(-1, signals), X[follows, -signals:]])
