import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.calibration.drift import drift
from photonqrc.calibration.drift_rates import TimeBins, drift_tests
from photonqrc.calibration.validation.validate import validate
from photonqrc.counts.sums import feature_sums
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.counts.tally import tally
from photonqrc.errors import InputError
from photonqrc.report.drift import drift_section
from photonqrc.report.validation import validation_section
from photonqrc.spec.calibration import AFTERPULSING, OFFSETS, OUTPUT
from photonqrc.spec.profile import load_profile
from tests.acquisition.runs import SMALL
from tests.calibration.faulty_chips import altered, circuits_for, with_clicks
from tests.calibration.planted_changes import true_profile, truth_of
from tests.calibration.validation_measures import run_on, steady_chip
from tests.mock_chip.shots import sample
from tests.mock_chip.truth import changed

LOSSY = load_profile("sim5-lossy")


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 9))
def test_stretches_cut_shots_wherever_their_blocks_end(sizes, bins):
    shots = np.arange(sum(sizes))[:, None]
    counts = Counts.from_shots(np.split(shots, np.cumsum(sizes)[:-1]))
    cuts = np.unique(np.arange(bins + 1) * len(shots) // bins)
    cut = TimeBins(counts, cuts)
    assert shots_by_circuit(cut).tolist() == np.diff(cuts).tolist()
    assert feature_sums(cut, 1).total.tolist() == np.add.reduceat(shots, cuts[:-1]).tolist()


def test_a_steady_chip_seldom_seems_to_drift():
    p_values = steady_chip(LOSSY, 5000, 150)
    assert (p_values < 0.01).sum() <= 4
    assert 15 <= (p_values < 0.3).sum() <= 55


def test_a_fading_detector_is_measured_and_reported(tmp_path):
    def fading(job):
        return altered(LOSSY, OUTPUT, 2, times=1 - 0.01 * job)

    run = run_on(LOSSY, fading, tmp_path / "run.zarr", shots=10**6)
    result = drift(run)
    assert result.drifted
    assert result.share == pytest.approx(0.3)
    assert (np.diff(result.time) > np.timedelta64(0, "s")).all()
    # Twenty jobs take 20% of the light, and 11% on average.
    assert float(result.trend.sel(feature="n2")) == pytest.approx(-0.2 / 0.89, abs=0.04)
    assert result.feature_p_value.sel(feature="n1") > 0.01
    sections = [section(run) for section in (drift_section, validation_section)]
    assert [section.badge for section in sections] == ["drift", "the chip has changed"]
    assert "That of n2 varies" in sections[0].paragraphs[1]
    assert "changed during the run" in sections[1].paragraphs[0]
    assert "given next. The transmission to detector 2" in sections[1].paragraphs[0]


def test_a_change_in_part_of_the_run_is_not_given_as_its_average(tmp_path):
    faint = altered(LOSSY, OUTPUT, 2, times=0.1)
    run = run_on(LOSSY, lambda job: faint if job > 13 else LOSSY, tmp_path / "run.zarr")
    said = validate(run).summary
    assert re.search(r"about 0% to 1[01]0% of the size .* The transmission to detector 2", said)


def test_a_phase_that_wanders_and_returns_is_seen(tmp_path):
    chip = with_clicks(load_profile("x8-sim"))

    def wandering(job):
        return altered(chip, OFFSETS, 4, plus=0.2 * np.sin(np.pi * job / 20))

    assert drift(run_on(chip, wandering, tmp_path / "run.zarr")).drifted


def test_few_shots_claim_nothing(tmp_path):
    result = drift(qrc.acquire(SMALL | {"shots": 20, "reference_share": 0.1}, tmp_path / "a.zarr"))
    assert (bool(result.drifted), "too few" in result.summary) == (False, True)


def test_a_run_with_no_reference_is_refused(tmp_path):
    with pytest.raises(InputError, match="reference_share"):
        drift(qrc.acquire(SMALL, tmp_path / "run.zarr"))


def test_afterpulses_are_not_taken_for_drift():
    truth = changed(truth_of("afterpulsing"), {AFTERPULSING: 0.5})
    chip = true_profile(truth)
    p_values = steady_chip(chip, 10_000, 20, draw=lambda _, *rest: sample(truth, *rest))
    assert (p_values < 0.05).sum() <= 2
    ordered = sample(truth, circuits_for(chip, 1)[np.zeros(24, int)], 20_000)
    bins = TimeBins(tally(ordered), 20_000 * np.arange(25))
    assert drift_tests(bins).drifted
    assert not drift_tests(bins, chip.detectors).drifted
