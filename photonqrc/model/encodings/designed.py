"""Putting a design's settings into an encoding, and refusing where they no longer hold."""

from typing import Any

import numpy as np

from photonqrc.errors import InputError
from photonqrc.model.encodings.base import State
from photonqrc.model.encodings.choice import NamedEncoding
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.model.encodings.projection import Projection
from photonqrc.model.encodings.pulses import designed_pulses, of_one_step
from photonqrc.optics.mesh import mesh_phases, mesh_unitary
from photonqrc.spec.circuits import require_unitary
from photonqrc.spec.data import Examples
from photonqrc.spec.design import Design, row_marks
from photonqrc.spec.profile import DeviceProfile

#: A design takes the place of what these keys of an encoding set. The brightness may still change.
FIXED_KEYS = ("kind", "range", "scaling", "span", "components", "signed")
_RESPONSE = ("response_gain", "response_bias")
_AGAIN = "Restore it, or design again from an experiment with no [design]."


def fixed_keys(named: NamedEncoding) -> dict[str, Any]:
    """A key that is set to its default counts as left out."""
    keys = named.encoding.model_dump(mode="json", include=set(FIXED_KEYS), exclude_defaults=True)
    return {"kind": named.kind} | keys


def settings_of(fitted: FittedEncoding, device: DeviceProfile) -> State:
    """All but the brightness, and what the chip fixes. What a design did not vary is kept too,
    since another seed or table would give the designed part another partner.
    """
    state = of_one_step(fitted.state)
    names = {*Projection._fields, *_RESPONSE, "phases" if "phases" in state else "unitary"}
    if fitted.named.kind == "phase":
        names.add("phase_gain")
    if (loops := device.loops) is not None:
        fixed = {"splitters": loops.splitters, "loop_phases": loops.phases}
        names |= {name for name, values in fixed.items() if values is None}
    return {name: values for name, values in state.items() if name in names}


def with_design(
    fitted: FittedEncoding, design: Design | None, device: DeviceProfile
) -> FittedEncoding:
    if design is None or not (design.settings or design.parameters):
        return fitted
    if not design.settings:
        raise InputError(
            "The design has no [design.settings], so the reservoir would be a random one. Give the "
            "file that photonqrc design wrote. To reuse a stored run's design, set reservoir = RUN."
        )
    keys, state, arrays = fixed_keys(fitted.named), fitted.state, design.arrays
    for key in FIXED_KEYS:
        if (was := design.encoding.get(key)) != keys.get(key):
            raise InputError(
                f"The design was made with encoding.{key} = {was!r}, which is now "
                f"{keys.get(key)!r}. {_AGAIN}".replace("= None", "left out")
            )
    shapes = {name: values.shape for name, values in of_one_step(state).items()}
    shapes |= dict.fromkeys(_RESPONSE, shapes["low"])
    if "unitary" in state:
        ports = len(state["unitary"])
        shapes["phases"] = (ports * (ports - 1),)
    for name, values in arrays.items():
        if values.shape != shapes.get(name):
            needed = f"needs {shapes[name]}" if name in shapes else "has no such setting"
            raise InputError(
                f"design.settings.{name} has the shape {values.shape}, but this experiment "
                f'{needed}. It was designed for the device "{design.device}" and '
                f"{len(design.columns)} columns. {_AGAIN}"
            )
    wanted = {*Projection._fields, *(_RESPONSE if design.vary != "circuit" else ())}
    wanted |= {"phase_gain"} if fitted.named.kind == "phase" else set()
    wanted |= {"unitary"} if "unitary" in state and "phases" not in arrays else set()
    if missing := wanted - arrays.keys():
        raise InputError(f"design.settings lacks {min(missing)}. {_AGAIN}")
    if not (arrays["scale"].all() and (arrays["low"] < arrays["high"]).all()):
        raise InputError(f"design.settings has a scale of 0, or low is not below high. {_AGAIN}")
    if "unitary" in arrays:
        require_unitary(arrays["unitary"], "design.settings.unitary")
    return fitted.with_state(completed(state, arrays, device))


def completed(state: State, arrays: State, device: DeviceProfile) -> State:
    """Designed `arrays`, with those of `state` that follow from them."""
    if device.loops is not None:
        return designed_pulses(state, arrays, device)
    if "phases" in arrays:
        unitary = mesh_unitary(arrays["phases"][None], len(state["unitary"]))[0]
        still = np.zeros((len(arrays["phases"]), len(state["low"])))
        return {"unitary": unitary, "phase_gain": state.get("phase_gain", still)} | arrays
    if "unitary" in arrays and "phases" in state:
        return arrays | {"phases": mesh_phases(arrays["unitary"])}
    return arrays


def require_same_columns(design: Design | None, columns: tuple[str, ...]) -> None:
    if design is None or not design.settings:
        return
    for place, pair in enumerate(zip(design.columns, columns, strict=False)):
        if pair[0].strip().casefold() != pair[1].strip().casefold():
            raise InputError(
                f'Input column {place} was "{pair[0]}" in the design, and is now "{pair[1]}". '
                f"{_AGAIN}"
            )


def require_unseen(design: Design | None, examples: Examples) -> None:
    """A test score on rows that shaped the reservoir would be too good."""
    if design is None or not design.rows_seen or len(np.unique(examples.is_train)) < 2:
        return
    seen = design.saw(examples)
    if not (seen & ~examples.is_train).any():
        return
    # A row that recurs in training is no more known to the design than to the readout.
    marks = row_marks(examples)
    if count := np.count_nonzero(seen & ~np.isin(marks, marks[examples.is_train])):
        raise InputError(
            f"{count:,} of the held-out rows were training rows of the design, so the test score "
            "would be too good. The seed, the split or the table has changed since. Restore it, "
            "or design again from an experiment with no [design]."
        )
