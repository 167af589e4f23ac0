"""A change since the calibration, or a fault of the model?"""

import json

import pytest

import photonqrc as qrc
from photonqrc.calibration.validation import explanations
from photonqrc.calibration.validation.validate import validate_counts
from photonqrc.report.validation import validation_section
from photonqrc.spec.calibration import (
    AFTERPULSING,
    CROSSTALK,
    DARK,
    DEAD_PULSES,
    OFFSETS,
    OUTPUT,
    VISIBILITY,
)
from photonqrc.store.calibrations import write_record
from tests.calibration.planted_changes import (
    PLANTED,
    calibrated,
    experiment_circuits,
    judged,
    outcome,
    planted,
    true_profile,
    truth_of,
)
from tests.commands import invoke
from tests.mock_chip.driver import plugged_in
from tests.mock_chip.shots import sample
from tests.mock_chip.truth import Truth, changed

CHIP = "ordinary"


def test_an_unchanged_chip_agrees():
    result = judged(calibrated(CHIP), truth_of(CHIP), each=10**8)
    assert (result.diagnosis, result.cause, result.sizes["parameter"]) == ("agrees", "", 0)


@pytest.mark.parametrize("key", PLANTED)
def test_a_planted_change_is_caught_and_named(key):
    each = 200_000 if key in (AFTERPULSING, DEAD_PULSES) else 3_000_000
    result = judged(calibrated(CHIP), planted(truth_of(CHIP), key), "squeezing", 6, each)
    assert outcome(result, key) == "named"
    assert "changed since its calibration" in result.summary


def test_two_changes_at_once_are_both_named():
    truth = planted(planted(truth_of(CHIP), OUTPUT), OFFSETS)
    result = judged(calibrated(CHIP), truth)
    assert result.diagnosis == "changed"
    assert set(result["parameter"].values) == {f"{OUTPUT}[2]", f"{OFFSETS}[2]"}
    moved = (result["present_value"] - result["twin_value"]).sel(parameter=f"{OFFSETS}[2]")
    assert moved == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("fault", [{"phase_noise": 0.25}, {"far_crosstalk": 0.03}])
def test_a_new_fault_outside_the_model_is_reported_as_that(fault):
    result = judged(calibrated(CHIP), truth_of(CHIP, **fault), inputs=8)
    assert (result.diagnosis, result.cause, result.sizes["parameter"]) == (
        "model lacks something",
        "",
        0,
    )


def test_stable_phases_are_not_said_to_have_moved():
    # On one unitary, curved heaters look exactly like offsets. Only the probes tell them apart.
    fault = {"heater_curvature": 0.03}
    result = judged(calibrated(CHIP, **fault), truth_of(CHIP, **fault), "squeezing", 6, 10**8)
    assert result.diagnosis == "model lacks something"
    assert "disagrees with its own probes too" in result.summary
    assert "phase" not in result.summary


def test_nor_where_the_probes_were_too_few_to_show_the_fault():
    fault = {"phase_noise": 0.12}
    record = calibrated("pixels", **fault)
    result = judged(record, truth_of("pixels", **fault), "squeezing", each=10**7)
    assert (record.good, result.diagnosis, result.cause) == (True, "undecided", "")
    assert "probes do not rule out a fault of this size" in result.summary


def test_what_the_probes_show_as_well_is_no_change():
    record = calibrated(CHIP)
    wrong = record.changed(values=record.values | {CROSSTALK: (0.0, 0.04, 0.0, 0.0)})
    result = judged(wrong, truth_of(CHIP), inputs=8)
    assert (result.diagnosis, result.cause) == ("model lacks something", "")


def test_a_record_with_no_probe_counts_names_the_difference_and_no_change():
    result = judged(calibrated(CHIP).changed(tallies=None), planted(truth_of(CHIP), DARK), inputs=6)
    assert (result.diagnosis, result.cause_kind) == ("undecided", "dark counts")
    assert "calibrate --from" in result.summary


def test_such_a_record_names_nothing_if_it_missed_its_own_probes_as_much():
    record = calibrated(CHIP)
    record = record.changed(tallies=None, quality=record.quality.changed(mismatch=0.04))
    result = judged(record, planted(truth_of(CHIP), OFFSETS), inputs=6)
    assert (result.diagnosis, result.cause) == ("model lacks something", "")


def test_the_command_and_the_report_give_the_case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {"task": "polynomial", "train": 8, "test": 2}
    experiment = {"device": "sim5", "shots": 300_000, "seed": 1, "data": data}
    with plugged_in(planted(truth_of(CHIP), OUTPUT)) as bench:
        write_record(calibrated(CHIP))
        qrc.acquire(experiment, "run.zarr", device=bench.profile, yes=True, progress=False)
    done = invoke("validate", "run.zarr", "--json")
    facts = json.loads(done.stdout)
    assert (done.code, facts["verdict"], facts["diagnosis"]) == (3, "inconsistent", "changed")
    (change,) = facts["changes"]
    assert change["parameter"] == f"{OUTPUT}[2]"
    assert change["present_value"] / change["twin_value"] == pytest.approx(0.88, abs=0.02)
    section = validation_section(qrc.open_run("run.zarr"))
    assert (section.badge, section.paragraphs) == ("the chip has changed", [facts["summary"]])


def test_a_loss_is_not_taken_for_dead_time():
    # Here every transmission free fits best, which sends the search on to the detectors' memory.
    record, truth = calibrated("visibility"), truth_of("visibility")
    weaker = changed(truth, {OUTPUT: Truth(truth)[OUTPUT] * [1, 0.985, 0.915, 1.015]})
    result = judged(record, weaker, "squeezing", 8, 2_000_000, seed=4)
    assert outcome(result, OUTPUT) == "named"


def uncalibrated(truth, now):
    twin = true_profile(truth)
    circuits = experiment_circuits(twin, "squeezing", 6)
    return validate_counts(twin, sample(now, circuits, 3_000_000), circuits)


@pytest.mark.parametrize(("key", "kind"), [(DARK, "dark counts"), (VISIBILITY, "unknown")])
def test_a_search_without_pairs_says_so(monkeypatch, key, kind):
    monkeypatch.setattr(explanations, "MOST_WORK", 0)
    truth = truth_of("gate-loss")
    result = uncalibrated(truth, planted(truth, key))
    assert (result.verdict, result.cause_kind) == ("inconsistent", kind)
    assert "leaves out pairs" in result.summary


def test_a_cause_that_leaves_some_misfit_says_so():
    truth = truth_of(CHIP)
    result = uncalibrated(truth, planted(truth_of(CHIP, far_crosstalk=0.01), DARK))
    assert (result.diagnosis, "dark counts" in result.cause_kind) == ("undecided", True)
    assert "most of the misfit, but not all" in result.summary


def test_one_setting_of_the_mesh_cannot_tell_offsets_from_bent_heaters():
    bent = truth_of("pixels", heater_curvature=0.08)
    result = judged(calibrated("pixels"), bent, "squeezing", 8, 3_000_000)
    assert (result.diagnosis, "phases" in result.cause_kind) == ("changed", True)
    assert "one setting of the mesh" in result.summary
