"""A change to the twin, in words and in numbers."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.calibration.validation.changes import (
    SEED,
    SEED_IMAG,
    SWAP,
    Change,
    Trial,
    is_factor,
    values_of,
)
from photonqrc.spec.calibration import (
    DARK,
    DEAD_PULSES,
    INPUT,
    OFFSETS,
    OUTPUT,
    PIXELS,
    SATURATION,
    SCALE,
    SCHMIDT,
)
from photonqrc.spec.parts import PARAMETERS
from photonqrc.spec.profile import DeviceProfile

#: Where a parameter's label is not the wording: the kind of cause, and the subject of a sentence on
#: one value and on all of them.
WORDING = {
    OUTPUT: ("transmission", "transmission to detector {} is", "transmission of all modes is"),
    INPUT: ("transmission", "transmission into mode {} is", ""),
    SCALE: ("squeezing", "squeezing r of source {} is", "squeezing r of all sources is"),
    SCHMIDT: ("Schmidt number", "Schmidt number of source {} is", "sources' Schmidt number is"),
    DARK: ("dark counts", "dark counts of detector {} are", "dark counts of all detectors are"),
    OFFSETS: ("phases", "mesh's phase {} is", ""),
    SEED: ("coherent seed", "", ""),
    DEAD_PULSES: ("dead time", "dead time of detector {} is", "dead time of all detectors is"),
    PIXELS: ("pixels", "pixels of detector {} are", "pixels of all detectors are"),
    "mesh.couplers": (
        "couplers",
        "reflectivity of coupler {} is",
        "reflectivity of all couplers is",
    ),
    "mesh.gate_transmission": (
        "gate transmission",
        "transmission of gate {} is",
        "transmission of all gates is",
    ),
    "mesh.phase_crosstalk": (
        "phase crosstalk",
        "crosstalk from heater {} is",
        "crosstalk from all heaters is",
    ),
    "detectors.crosstalk": (
        "detector crosstalk",
        "crosstalk from detector {} is",
        "crosstalk from all detectors is",
    ),
}


class Value(NamedTuple):
    #: A profile's key and an index, such as "transmission.output[3]".
    parameter: str
    twin: float
    now: float
    stderr: float


class Cause(NamedTuple):
    kind: str
    text: str
    values: tuple[Value, ...] = ()


def cause_of(twin: DeviceProfile, trial: Trial, errors: dict[str, Floats]) -> Cause:
    """`errors` are those of `Search.errors`."""
    causes = [_cause(twin, trial.chip, change, errors) for change in trial.changes]
    kind = " and ".join(dict.fromkeys(cause.kind for cause in causes))
    return Cause(kind, " ".join(c.text for c in causes), sum((c.values for c in causes), ()))


def either(causes: Sequence[Cause]) -> Cause:
    """Causes that fit about equally well, best first."""
    if len(causes) == 1:
        return causes[0]
    listed = " ".join(f"({k}) {cause.text}" for k, cause in enumerate(causes, 1))
    kind = " or ".join(dict.fromkeys(cause.kind for cause in causes))
    return Cause(kind, f"These circuits cannot distinguish between these causes. {listed}")


def _cause(
    twin: DeviceProfile, chip: DeviceProfile, change: Change, errors: dict[str, Floats]
) -> Cause:
    key, places, alike = change
    if key == SWAP:
        return Cause("swapped detectors", "Detectors {} and {} are swapped.".format(*places))
    label = PARAMETERS[key].label
    per = "detector" if key.startswith("detectors.") else PARAMETERS[key].per
    kind, one, every = WORDING.get(
        key, (label, f"{label} of {per} {{}} is", f"{label} of all {per}s is")
    )
    before, after = values_of(twin, key), values_of(chip, key)
    values = tuple(_values(twin, chip, change, errors))
    error = np.broadcast_to(errors.get(key, 1), len(before)) + 1e-30
    if key == SEED:
        before, after = (
            a + 1j * values_of(c, SEED_IMAG) for a, c in ((before, twin), (after, chip))
        )
        error = np.ones(len(before))
    k = max(places, key=lambda k: abs(after[k] - before[k]) / error[k])
    if key == SATURATION:
        return Cause(
            kind, f"Detectors saturate early: detector {k} never counts {after[k] + 1}.", values
        )
    if key == SEED:
        size = f"{abs(after[k] - before[k]):.2g}"
        text = f"the coherent seed α of source {k} is {size} away from the twin's."
    else:
        number = twin.columns_of(twin.modes)[k] if key == INPUT and twin.n_beams < twin.modes else k
        amount = after[k] - before[k]
        amount = np.angle(np.exp(1j * amount)) if key == OFFSETS else amount
        size = (
            f"{abs(amount) / before[k]:.1%}"
            if is_factor(key) and before[k]
            else f"{abs(amount):.2g}"
        )
        unit = {OFFSETS: " rad", DEAD_PULSES: " pulse" if abs(amount) == 1 else " pulses"}.get(
            key, ""
        )
        if len(places) < len(before):
            every = re.sub("all (modes|detectors)", "all detectors in use", every)
        subject = every if alike else one.format(number)
        text = f"the {subject} {size}{unit} {'above' if amount > 0 else 'below'} the twin's."
    if len(places) > 1 and not alike:
        text = f"{kind}: several values differ. Most clearly, {text}"
    return Cause(kind, text[0].upper() + text[1:], values)


def _values(
    twin: DeviceProfile, chip: DeviceProfile, change: Change, errors: dict[str, Floats]
) -> Iterator[Value]:
    for key in (SEED, SEED_IMAG) if change.key == SEED else (change.key,):
        before, after = values_of(twin, key), values_of(chip, key)
        for k in change.places:
            error = errors[key][k] if key in errors else np.nan
            yield Value(f"{key}[{k}]", float(before[k]), float(after[k]), float(error))
