"""Validation, drift and the fits, for single photons and under a post-selection."""

from dataclasses import replace

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.calibration.calibrate import refit
from photonqrc.calibration.drift_rates import TimeBins, drift_tests
from photonqrc.calibration.validation.comparison import compare
from photonqrc.calibration.validation.validate import validate_counts
from photonqrc.calibration.validation.yields import Pulses, yield_test
from photonqrc.errors import InputError

SOURCES = {"kind": "single-photon", "ports": [0, 2, 3], "visibility": 0.92, "g2": 0.02}
BASE = {"driver": "simulator", "modes": 5, "transmission": {"output": 0.4}}
PHOTONS = BASE | {"sources": SOURCES, "detectors": {"kind": "click", "min_photons": 2}}
CHIPS = {
    "photons": PHOTONS,
    "all three": PHOTONS | {"detectors": {"pixels": 2, "min_photons": 3}},
    "every pulse": PHOTONS | {"detectors": {"dark_counts": 0.001}},
    "squeezed": BASE | {"detectors": {"min_photons": 2, "saturation": 3}},
}
DATA = {"task": "polynomial", "inputs": 2, "train": 12, "test": 0}
EXPERIMENT = {"device": "chip", "shots": 200_000, "seed": 1, "encoding": "phase", "data": DATA}
EXPERIMENT |= {"reference_share": 0.2}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {
        name: qrc.acquire(EXPERIMENT, folder / f"{k}.zarr", device=chip, progress=False)
        for k, (name, chip) in enumerate(CHIPS.items())
    }


@pytest.mark.parametrize("name", CHIPS)
def test_a_chip_agrees_with_its_own_model_at_no_tolerance(runs, name):
    result = qrc.validate(runs[name], tolerance=0)
    assert result.consistent, result.summary
    assert ("yield" in result.family) == (name != "every pulse")
    assert result.slope.values[:2] == pytest.approx(1, abs=0.05)
    assert result.twin_by_total.sum() == pytest.approx(result.shots_by_total.sum())
    assert not qrc.drift(runs[name]).drifted


def test_a_chip_within_the_tolerance_passes(runs):
    uneven = {"transmission": {"output": [0.403, 0.397, 0.4, 0.402, 0.398]}}
    assert qrc.validate(runs["all three"], device=CHIPS["all three"] | uneven).consistent
    assert not qrc.validate(
        runs["all three"], device=CHIPS["all three"] | uneven, tolerance=0
    ).consistent


@pytest.mark.parametrize(
    "change",
    [
        {"sources": SOURCES | {"visibility": 0.6}},
        {"sources": SOURCES | {"g2": 0}},
        {"mesh": {"phase_offsets": 0.1}},
    ],
)
def test_another_chip_fails(runs, change):
    result = qrc.validate(runs["photons"], device=PHOTONS | change)
    assert result.verdict == "inconsistent" and "clearest gap" in result.summary


def test_only_the_yield_shows_a_common_loss(runs):
    dimmer = CHIPS["all three"] | {"transmission": {"output": 0.38}}
    result = qrc.validate(runs["all three"], device=dimmer)
    assert result.family[result.family_p_value < 0.01].values.tolist() == ["yield"]
    assert "common loss" in result.summary


def test_a_yield_that_is_unknown_or_estimated(runs):
    run = runs["photons"]
    twin, circuits = run.profile, run.setup.circuits[:4]
    counts = qrc.sample(twin, circuits, 100_000, seed=1)
    assert "gave no yield" in validate_counts(twin, counts, circuits).untested
    comparison, source, _ = compare(twin, counts, circuits, None, 0.02)
    rough = counts.block_pulses * [0.9, 1.1, 1.1, 0.9]
    for estimated in (False, True):
        test = yield_test(comparison, source, Pulses(rough, np.full(4, estimated)))
        assert (test.p_value > 0.01) == estimated


def test_drift_shows_in_the_yield_alone(runs):
    run = runs["all three"]
    counts = qrc.sample(run.profile, run.setup.circuits[np.zeros(8, int)], 50_000, seed=1)
    bins = TimeBins(replace(counts, block_circuit=np.zeros(8, int)), 50_000 * np.arange(9))
    assert not drift_tests(bins, pulses=counts.block_pulses).drifted
    result = drift_tests(bins, pulses=counts.block_pulses / np.linspace(1, 0.93, 8))
    assert result.feature[result.feature_p_value < 0.01].values.tolist() == ["yield"]
    assert result.trend[-1] == pytest.approx(-0.083, abs=0.015)
    assert "yield" in qrc.drift(run).feature


def test_another_condition_or_light_is_refused(runs):
    with pytest.raises(InputError, match="min_photons = 2"):
        qrc.validate(runs["photons"], device=CHIPS["all three"])
    squeezers = PHOTONS | {"sources": {"ports": [0, 2, 3]}}
    with pytest.raises(InputError, match="single-photon"):
        qrc.validate(runs["photons"], device=squeezers)


@pytest.mark.parametrize(
    ("name", "cause"), [("every pulse", "single-photon"), ("squeezed", "min_photons")]
)
def test_the_fits_refuse_before_any_shot(runs, name, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for fit, of in ((qrc.calibrate, CHIPS), (qrc.characterize, runs), (refit, runs)):
        with pytest.raises(InputError, match=cause):
            fit(of[name])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["crosstalk", "afterpulsing"])
def test_detectors_whose_patterns_have_no_model_are_refused(runs, key):
    chip = PHOTONS | {"detectors": PHOTONS["detectors"] | {key: 0.01}}
    for refused, of in ((qrc.validate, runs["photons"]), (qrc.plan, EXPERIMENT)):
        with pytest.raises(InputError, match=f"detectors.{key} .* without that key"):
            refused(of, device=chip)
