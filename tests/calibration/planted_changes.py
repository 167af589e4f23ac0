"""Calibrate a mock chip, change it, and ask `validate` what happened."""

from datetime import UTC, datetime
from functools import cache

import numpy as np

from photonqrc.calibration.twin.fitting import fit_twin
from photonqrc.calibration.twin.probes import design_probes
from photonqrc.calibration.validation.validate import validate_counts
from photonqrc.spec.profile import load_profile
from tests.calibration.faulty_chips import circuits_for
from tests.calibration.validation_measures import p_value
from tests.mock_chip.driver import nominal
from tests.mock_chip.panel import panel
from tests.mock_chip.shots import sample
from tests.mock_chip.truth import Truth, changed

#: By key: the kind of cause, the place that changes, and a factor and an amount to add.
PLANTED = {
    "transmission.output": ("transmission", 2, 0.88, 0),
    "transmission.input": ("transmission", 2, 0.75, 0),
    "sources.squeezing_scale": ("squeezing", 0, 1.12, 0),
    "sources.schmidt_number": ("Schmidt number", 0, 1, 0.25),
    "sources.visibility": ("visibility", ..., 0.5, 0),
    "sources.seed_real": ("coherent seed", 1, 1, 0.2),
    "mesh.phase_offsets": ("phases", 2, 1, 0.3),
    "mesh.couplers": ("couplers", 3, 1, 0.12),
    "mesh.gate_transmission": ("gate transmission", 2, 0.8, 0),
    "mesh.phase_crosstalk": ("phase crosstalk", ..., 1, 0.03),
    "detectors.dark_counts": ("dark counts", 3, 1, 0.01),
    "detectors.crosstalk": ("detector crosstalk", 1, 1, 0.03),
    "detectors.afterpulsing": ("afterpulsing", 2, 1, 0.1),
    "detectors.dead_pulses": ("dead time", 1, 1, 4),
    "detectors.saturation": ("saturation", 0, 0, 1),
}
#: Detectors whose memory widens the scatter of a count about twofold.
LONG_MEMORY = {"detectors.afterpulsing": 0.35, "detectors.dead_pulses": 1}


def true_profile(truth):
    return load_profile(truth | {"driver": "simulator"})


def truth_of(name, **faults):
    return changed(panel()[name], {f"faults.{key}": size for key, size in faults.items()})


@cache
def calibrated(name, shots=10_000_000, **faults):
    return record_of(truth_of(name, **faults), shots)


def record_of(truth, shots=10_000_000):
    profile = load_profile(nominal(truth))
    probes = design_probes(profile)
    counts = sample(truth, probes, shots // len(probes))
    return fit_twin(profile, counts, probes, simulated=True, measured=datetime.now(UTC), run="none")


def planted(truth, key, change=None):
    """`change` is like an entry of `PLANTED`, and takes the place of that of `key`."""
    _, place, factor, amount = change or PLANTED[key]
    values = Truth(truth)[key]
    values[place] = values[place] * factor + amount
    return changed(truth, {key: values})


def drawn_change(truth, key, rng):
    """That of `PLANTED` at a random place, and 0.6 to 1.5 times as large unless it is whole."""
    kind, place, factor, amount = PLANTED[key]
    values = Truth(truth)[key]
    size = 1 if values.dtype.kind == "i" else rng.uniform(0.6, 1.5)
    place = place if place is ... else int(rng.integers(len(values)))
    return kind, place, factor**size, amount * size


def experiment_circuits(twin, encoding, inputs, seed=0):
    """`encoding` is "squeezing", with one unitary for all inputs, or "phase"."""
    keys = {"max_r": 0.5} if encoding == "squeezing" else {}
    return circuits_for(twin, inputs, seed, encoding={"kind": encoding} | keys)


def encodings_of(twin):
    return ["squeezing"] * (not twin.sources.squeezing_levels) + ["phase"] * bool(twin.mesh)


def true_p_values(truth, runs, inputs=4, each=20_000):
    """Of the mock chip's shots against its true profile, at tolerance 0."""
    twin = true_profile(truth)
    circuits = experiment_circuits(twin, encodings_of(twin)[-1], inputs)
    return np.array(
        [p_value(twin, sample(truth, circuits, each, k), circuits) for k in range(runs)]
    )


def judged(record, truth, encoding="phase", inputs=12, each=200_000, seed=0):
    circuits = experiment_circuits(record.twin, encoding, inputs, seed)
    counts = sample(truth, circuits, each, [seed, 1])
    return validate_counts(record.twin, counts, circuits, record)


def outcome(result, key, change=None):
    """How well `result` names the change that was planted in `key`."""
    kind, place, *_ = change or PLANTED[key]
    if result.verdict != "inconsistent":
        return "passed"
    if result.cause_kind == "unknown":
        return result.diagnosis
    if " or " in result.cause_kind or "cannot distinguish" in result.cause:
        return "one of several" if kind in result.cause_kind else "wrong"
    named = [name for name in result["parameter"].values if name.startswith(key)]
    right = result.cause_kind == kind and named and (place is ... or f"{key}[{place}]" in named)
    if not right:
        return "wrong"
    return "named" if result.diagnosis == "changed" else "named, undecided"
