"""Fits of chips whose physics shares no code with the product."""

from functools import cache

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.calibration.twin.memory import find_memory
from photonqrc.calibration.twin.probes import design_probes, held_out
from photonqrc.calibration.validation.validate import validate_counts
from photonqrc.counts.screened import trusted
from photonqrc.counts.table import Counts
from photonqrc.spec.calibration import AFTERPULSING, CROSSTALK, INPUT, OUTPUT, SEEDS, VISIBILITY
from tests.calibration.panel_measures import as_profile, coverage, fit_mock
from tests.calibration.twin_measures import fit, standard_scores
from tests.mock_chip.panel import MILD, drawn, outside_the_model, panel
from tests.mock_chip.shots import sample
from tests.mock_chip.truth import changed

#: What each chip has beyond uneven squeezing and loss, dark counts and offsets.
FAULTS = {
    "couplers": {"mesh.couplers"},
    "visibility": {VISIBILITY},
    "seed": {*SEEDS},
    "ports": set(),
    "mixed-detectors": {"sources.schmidt_number"},
    "saturation": {"sources.schmidt_number", CROSSTALK},
    "rough-mesh": {"mesh.couplers", "mesh.gate_transmission", "mesh.phase_crosstalk"},
    "rough-detectors": {CROSSTALK, AFTERPULSING},
}
ORDINARY = {"sources.squeezing_scale", INPUT, OUTPUT, "detectors.dark_counts", "mesh.phase_offsets"}


@cache
def fitted(name):
    return fit_mock(panel()[name], 3_000_000 if name == "rough-detectors" else 10_000_000)


def said(record, words):
    return any(words in sentence for sentence in record.combinations)


@pytest.mark.parametrize("name", FAULTS)
def test_the_faults_are_found_and_the_twin_passes_on_new_circuits(name):
    record, truth = fitted(name), panel()[name]
    assert record.good
    assert {key for key, how in record.kept.items() if how != "none"} - ORDINARY == FAULTS[name]
    found, true = record.twin.detectors, as_profile(truth).detectors
    for key in ("pixels", "dead_pulses", "saturation"):
        assert np.all(np.equal(getattr(found, key), getattr(true, key))), key

    rng, chip = np.random.default_rng(1), record.twin
    levels = chip.sources.squeezing_levels or (0.2, 0.6)
    phases = rng.uniform(0, 2 * np.pi, (4, chip.n_phases))
    circuits = qrc.Circuits(rng.choice(levels, (4, chip.n_sources)), phases=phases)
    counts = sample(truth, circuits, 200_000, 1)
    assert validate_counts(chip, counts, circuits, record).verdict == "consistent"
    assert validate_counts(chip.nominal(), counts, circuits).verdict == "inconsistent"


def test_intervals_cover_the_truth():
    assert np.concatenate([coverage(fitted(name), panel()[name]) for name in FAULTS]).mean() > 0.93


def test_faults_too_small_to_keep_are_within_the_errors_and_these_are_not_too_wide():
    faint = MILD | {"sources.visibility": (0.96, 1), "detectors.crosstalk": (0, 0.002)}
    faint |= {"mesh.couplers": (0.495, 0.505), "mesh.phase_crosstalk": (0, 0.004)}
    scores, dropped = [], 0
    for seed in range(6):
        truth = drawn({"modes": 3, "mesh": {}, "detectors": {"pixels": 3}}, faint, seed)
        record = fit_mock(truth, 4_000_000, seed)
        dropped += [record.kept[key] for key in faint].count("none")
        own = standard_scores(record, as_profile(truth))
        scores += [own[key] for key in (*ORDINARY, *faint)]
    assert dropped >= 12
    assert np.mean(abs(np.concatenate(scores)) < 1.96) > 0.93
    assert np.concatenate(scores).std() > 0.55


def test_a_fault_outside_the_model_fails_unless_the_tolerance_is_wider():
    truth = outside_the_model()["phase-noise"]
    record = fit_mock(truth)
    assert "an effect that the model lacks" in record.quality.problems[0]
    assert said(record, "may be off by more")
    assert fit_mock(truth, tolerance=0.15).good


def test_a_probe_that_was_held_out_and_disagrees_fails_the_fit():
    truth = panel()["ports"]
    chip = as_profile(truth)
    circuits = design_probes(chip)
    odd = np.flatnonzero(held_out(circuits))[0]
    usual = sample(truth, circuits, 100_000, 0)
    other = sample(changed(truth, {"sources.squeezing_scale": 0.7}), circuits, 100_000, 0)
    others = np.flatnonzero(np.arange(len(circuits)) != odd)
    counts = Counts.join([usual.with_blocks(others), other.with_blocks(np.array([odd]))])
    record = fit(chip, counts, circuits)
    assert record.quality.mismatch == 0
    assert "held out of the fit" in record.quality.problems[0]


def test_ports_without_a_source_have_the_transmission_of_the_best_input():
    record, truth = fitted("ports"), panel()["ports"]
    inputs = np.full(6, max(truth["transmission"]["input"]))
    inputs[truth["sources"]["ports"]] = truth["transmission"]["input"]
    overall, error = record.overall_transmission()
    assert (abs(overall - inputs * truth["transmission"]["output"]) < 4 * error).all()
    assert (error < 0.05 * overall).all()
    assert len(record.twin_at(record.vector + 0.01).transmission.input) == 4


def test_histograms_say_that_they_cannot_show_dead_time():
    assert said(fitted("couplers"), "cannot be told apart from loss")
    assert (fitted("couplers").dead_pulses, AFTERPULSING in fitted("couplers").values) == (
        None,
        False,
    )
    assert not said(fitted("rough-detectors"), "cannot be told apart")


@pytest.mark.parametrize("pixels", [0, 4])
def test_dead_time_and_afterpulsing_come_from_the_order_of_the_shots(pixels):
    dead, afterpulsing = [0, 0, 2, 40], [0, 0.05, 0.02, 0]
    detectors = {"dead_pulses": dead, "afterpulsing": afterpulsing, "pixels": pixels}
    truth = {"modes": 4, "detectors": detectors, "transmission": {"output": [0.5, 0.5, 0.5, 0.1]}}
    circuits = qrc.Circuits([[0.5] * 4, [0.3] * 4], unitary=np.eye(4))
    memory = find_memory(trusted(sample(truth, circuits, 1_000_000, 0)))
    assert memory.dead_pulses.tolist() == dead
    assert (abs(memory.afterpulsing - afterpulsing) < 3.5 * memory.stderr).all()
    assert memory.stderr.max() < 0.002
