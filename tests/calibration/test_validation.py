from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.calibration.validation import comparison
from photonqrc.calibration.validation.cause import WORDING
from photonqrc.calibration.validation.correlation import correlation
from photonqrc.calibration.validation.cumulants import cumulants
from photonqrc.calibration.validation.prediction import click_patterns, events_for, probabilities
from photonqrc.calibration.validation.rivals import rival_patterns
from photonqrc.calibration.validation.validate import validate, validate_counts
from photonqrc.calibration.validation.verdict import disagreement
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.calibration import DARK, INPUT, OFFSETS, OUTPUT, SCALE, SCHMIDT, Parameters
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import load_profile
from photonqrc.store.calibrations import write_record
from tests.acquisition.runs import SMALL
from tests.calibration import validation_measures as measures
from tests.calibration.faulty_chips import (
    altered,
    circuits_for,
    classical_shots,
    swapped,
    with_clicks,
)
from tests.calibration.hidden_chips import hidden_chip, shots_of
from tests.calibration.twin_measures import fit_directly
from tests.commands import as_json, invoke

X8, LOSSY = load_profile("x8-sim"), load_profile("sim5-lossy")


def judged(twin, chip, inputs=10, each=100_000, **options):
    circuits = circuits_for(twin, inputs)
    return validate_counts(twin, shots_of(chip, circuits, each), circuits, **options)


def test_click_patterns_of_a_lossy_squeezer():
    chip = load_profile({"driver": "simulator", "modes": 2, "transmission": {"output": [0.5, 1]}})
    circuit = Circuits(np.array([[0.5, 0.3]]), unitary=np.eye(2))
    first, second = 0.08852, 0.04337
    right = np.outer([1 - second, second], [1 - first, first]).ravel()
    assert click_patterns(chip, circuit, (0, 1))[0] == pytest.approx(right, rel=2e-4)


@pytest.mark.parametrize("chip", [X8, LOSSY], ids=["x8", "lossy"])
@pytest.mark.parametrize("kind", ["thermal", "squashed"])
def test_classical_rivals_are_mixtures_of_coherent_states(chip, kind):
    circuit, shots = circuits_for(chip, 1), 200_000
    fired = classical_shots(chip, circuit, shots, kind).pattern > 0
    seen = np.bincount(fired @ 2 ** np.arange(chip.modes), minlength=2**chip.modes)
    due = shots * rival_patterns(chip, circuit, tuple(range(chip.modes)), kind)[0]
    assert abs((seen - due) / np.sqrt(due + 2)).max() < 4.5


def distinguishable_shots(chip, circuits, each):
    """Each source is sampled alone, and the counts are added."""
    quiet, total = altered(chip, DARK, times=1 / chip.n_sources), 0
    for k, alone in enumerate(np.eye(chip.n_sources)):
        counts = shots_of(quiet, replace(circuits, squeezing=circuits.squeezing * alone), each, k)
        total += np.array([counts.shots(i, seed=k).values for i in range(len(circuits))])
    return Counts.from_shots(total)


def test_distinguishable_light_is_named():
    circuits = circuits_for(LOSSY, 2)
    result = validate_counts(LOSSY, distinguishable_shots(LOSSY, circuits, 200_000), circuits)
    assert result.cause_kind == "distinguishable light"
    rival = result.sel(rival="distinguishable")
    assert float(rival.log_ratio) == pytest.approx(float(rival.log_ratio_if_rival), rel=0.1)


def test_the_totals_of_two_squeezers_are_negative_binomial():
    chip = load_profile({"driver": "simulator", "modes": 2})
    circuit = Circuits(np.full((1, 2), 0.8), unitary=np.fft.fft(np.eye(2), norm="ortho"))
    events = events_for(chip, circuit, range(2))
    totals = np.arange(1, events.largest_total + 1)
    tails = probabilities(chip, circuit, events)[0, -events.largest_total :]
    assert tails == pytest.approx(np.tanh(0.8) ** (2 * np.ceil(totals / 2)), rel=1e-9)


def test_cumulants_of_few_shots_have_no_bias():
    # Four copies of one coin, over every outcome of five shots.
    p, outcomes = 0.3, np.array(list(product([0, 1], repeat=5)), float)
    chance = np.where(outcomes, p, 1 - p).prod(axis=1)
    moments = np.repeat(outcomes.mean(axis=1, keepdims=True), 15, axis=1)
    v = p * (1 - p)
    right = np.repeat([p, v, v * (1 - 2 * p), v * (1 - 6 * v)], [4, 6, 4, 1])
    assert chance @ cumulants(moments, 4, 4, np.full((32, 1), 5.0)) == pytest.approx(right)
    assert cumulants(np.full((1, 15), p), 4, 4)[0] == pytest.approx(right)


@pytest.mark.parametrize(
    ("chip", "inputs", "each"),
    [(LOSSY, 1, 10**6), (LOSSY, 20, 30), (with_clicks(LOSSY), 6, 10**10)],
)
def test_false_alarms_are_as_rare_as_stated_and_not_far_rarer(chip, inputs, each):
    p_values = measures.right_model(chip, inputs, each, 40)
    assert (p_values < 0.01).sum() <= 1
    assert 2 <= (p_values < 0.3).sum() <= 18


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 10]), st.booleans(), st.booleans())
def test_any_chip_agrees_with_itself(seed, sources, paired, clicks):
    paired &= sources < 10
    chip = hidden_chip(seed, sources * (1 + paired), paired=paired, mesh=False, clicks=clicks)
    rng = np.random.default_rng(seed)
    unitary = np.fft.fft(np.eye(sources), norm="ortho")
    circuits = Circuits(rng.uniform(0.3, 0.8, (1 + seed % 8, sources)), unitary=unitary)
    result = validate_counts(chip, shots_of(chip, circuits, 20_000, seed), circuits, None, 0)
    assert result.p_value > 1e-3
    assert result.slope.sel(order=1) == pytest.approx(1, abs=0.1)
    assert result.shots_by_total.sum() == result.shots
    assert float(result.twin_by_total.sum()) == pytest.approx(int(result.shots))


def test_a_fitted_twin_passes_only_thanks_to_its_covariance():
    strict, without = measures.fitted_twin(0, 4, 5, 10**7)
    assert without < 1e-4 < 0.01 < strict


def test_the_three_faults_are_rejected_and_named_at_a_million_shots():
    chip = LOSSY
    circuits = circuits_for(chip, 10)
    faults = {
        "squashed light fits": classical_shots(chip, circuits, 100_000, "squashed"),
        "Detectors 0 and 4 are swapped": swapped(shots_of(chip, circuits, 100_000), 0, 4),
        "to detector 3 is": shots_of(altered(chip, OUTPUT, 3, times=0.9), circuits, 100_000),
    }
    for words, counts in faults.items():
        result = validate_counts(chip, counts, circuits)
        assert not result.consistent
        assert words in result.cause


@pytest.mark.parametrize(
    ("chip", "words"),
    [
        (altered(X8, INPUT, 2, times=0.8), "into mode 2 is 20.0% below"),
        (altered(X8, SCALE, times=1.05), "r of all sources is 5.0% above"),
        (altered(X8, DARK, 6, plus=0.02), "of detector 6 are 0.02 above"),
        (altered(X8, OFFSETS, 4, plus=0.3), "phase 4 is 0.3 rad above"),
    ],
)
def test_the_cause_comes_with_its_size(chip, words):
    assert words in judged(with_clicks(X8), with_clicks(chip), each=10**10).cause


def test_the_tolerance_is_that_of_a_transmission():
    near, far = (altered(LOSSY, OUTPUT, times=factor) for factor in (0.981, 0.975))
    assert judged(LOSSY, near, 3, 10**10).consistent
    assert not judged(LOSSY, near, 3, 10**10, tolerance=0).consistent
    result = judged(LOSSY, far, 3, 10**10)
    assert not result.consistent
    assert 0.02 < result.mismatch < 0.03


def test_bright_light_is_held_to_the_same_tolerance():
    chip = load_profile({"driver": "simulator", "modes": 1, "transmission": {"output": 0.8}})
    circuit = Circuits(np.array([[2.5]]), unitary=np.eye(1))
    for factor, consistent in [(1.019, True), (0.981, True), (0.97, False), (1.03, False)]:
        counts = shots_of(altered(chip, OUTPUT, times=factor), circuit, 10**9)
        assert validate_counts(chip, counts, circuit).consistent == consistent


def test_saturation_that_the_twin_lacks_is_named():
    chip = LOSSY.changed(detectors=LOSSY.detectors.changed(saturation=2))
    assert "never counts 3" in judged(LOSSY, chip, 3, 10**7).cause


def test_a_ceiling_that_a_calibration_could_miss_does_not_fail_its_twin():
    chip = LOSSY.changed(detectors=LOSSY.detectors.changed(saturation=4))
    certain = mock.Mock(parameters=Parameters(LOSSY, [DARK]), covariance=np.zeros((5, 5)))
    assert not judged(LOSSY, chip, 3, 10**9).consistent
    assert judged(LOSSY, chip, 3, 10**9, calibration=certain, tolerance=0).consistent


def test_shots_of_the_wrong_inputs_fail_however_few_each_has():
    circuits = circuits_for(LOSSY, 1000)
    assert "third" in disagreement(LOSSY, shots_of(LOSSY, circuits[::-1], 100), circuits)
    assert not disagreement(LOSSY, shots_of(LOSSY, circuits, 100), circuits)


def test_one_wrong_circuit_among_many_is_found():
    chip = with_clicks(X8)
    circuits, ran = circuits_for(chip, 30), np.where(np.arange(30) == 17, 3, np.arange(30))
    result = validate_counts(chip, shots_of(chip, circuits[ran], 20_000), circuits)
    assert "Circuit 17 is off" in result.cause


def test_lost_correlations_fail_where_noise_hides_them_in_the_rates():
    noisy = altered(LOSSY, DARK, plus=0.2)
    circuits = circuits_for(noisy, 4)
    right = shots_of(noisy, circuits, 250_000)
    shots = np.repeat(right.pattern, right.multiplicity, axis=0).reshape(4, -1, 5)
    unlinked = Counts.from_shots(np.random.default_rng(0).permuted(shots, axis=1))
    result = validate_counts(noisy, unlinked, circuits, tolerance=0.05)
    assert (result["family_p_value"] > 0.01).all()
    assert (result.verdict, result.cause_kind) == ("inconsistent", "correlations")
    assert abs(result["correlation"]) < 3 * result["correlation_stderr"]


@pytest.mark.parametrize(("inputs", "each"), [(2, 10**5), (60, 3)])
def test_the_error_of_the_correlations_is_their_scatter(inputs, each):
    bright = altered(LOSSY, SCALE, times=3)
    circuits = circuits_for(bright, inputs)
    shots = (shots_of(bright, circuits, each, k) for k in range(40))
    runs = [correlation(comparison.compare(bright, s, circuits, None, 0)[0]) for s in shots]
    scores = np.array([(run.slope - 1) / run.stderr for run in runs])
    assert abs(scores.mean()) < 0.5
    assert 0.65 < scores.std() < 1.3


def test_light_that_dark_counts_drown_cannot_pass():
    noisy = altered(altered(LOSSY, DARK, plus=0.02), SCALE, times=0.03)
    assert judged(noisy, altered(noisy, SCALE, times=0)).verdict == "inconclusive"
    assert judged(LOSSY, LOSSY).verdict == "consistent"


def test_counts_that_a_click_detector_cannot_give_fail():
    result = judged(with_clicks(LOSSY), LOSSY, 2, 2000)
    assert result.family_p_value.sel(family="counts") < 1e-10


def test_the_command_s_exit_code_tells_the_verdict(tmp_path):
    run = qrc.acquire(SMALL | {"shots": 20_000}, tmp_path / "run.zarr").path
    facts = as_json("validate", run)
    assert (facts["consistent"], facts["shots"], facts["cause"]) == (True, 240_000, "")
    assert [rival["log_ratio"] > 100 for rival in facts["rivals"]] == [True] * 3
    wrong = invoke("validate", run, "--device", "sim5-lossy")
    assert (wrong.code, "do not agree" in wrong.stdout) == (3, True)
    few = invoke("validate", qrc.acquire(SMALL | {"shots": 5}, tmp_path / "few.zarr").path)
    assert (few.code, "inconclusive" in few.stdout) == (4, True)
    for option, words in [("--tolerance=2", "0.02 for 2%"), ("--device=x8", "same circuits")]:
        refused = invoke("validate", run, option)
        assert (refused.code, words in refused.stderr) == (1, True)


def test_a_stored_run_is_judged_by_the_calibration_that_it_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hidden = altered(LOSSY, OUTPUT, times=0.8)
    chip = LOSSY.changed(name="bench", driver="bench")
    before = measures.run_on(chip, lambda job: hidden, "before.zarr", 3, share=0)
    with mock.patch("photonqrc.calibration.calibrate.open_device") as opened:
        opened.return_value = measures.Drifting(chip, lambda job: hidden)
        qrc.calibrate(chip, yes=True, progress=False)
    after = measures.run_on(chip, lambda job: hidden, "after.zarr", 3, 10**8, share=0)
    assert "transmission of all modes" in validate(before).cause
    assert validate(before, device=chip).consistent
    assert validate(after, tolerance=0).consistent


def test_a_twin_with_a_source_of_one_schmidt_mode_stays_sharp():
    chip = altered(LOSSY, SCHMIDT, slice(3), plus=-0.1)
    record = fit_directly(chip)
    assert min(record.values[SCHMIDT]) < 1.001
    lossy = altered(chip, OUTPUT, 1, times=0.9)
    result = judged(record.twin, lossy, calibration=record)
    assert "to detector 1" in result.cause
    assert result.detectable < 0.1


def test_what_cannot_be_judged_is_refused(tmp_path, monkeypatch):
    np.save(tmp_path / "shots.npy", np.ones((50, 3), int))
    with pytest.raises(InputError, match="no circuits"):
        validate(qrc.import_shots(tmp_path / "shots.npy", tmp_path / "bare.zarr"))
    states = SMALL | {"data": {"task": "quadrature", "train": 2, "test": 1}}
    circuits = prepare(states).circuits
    with pytest.raises(InputError, match="is not Gaussian"):
        validate_counts(LOSSY, Counts.from_shots(np.ones((3, 1, 5), int)), circuits)
    monkeypatch.setattr(comparison, "MAX_CELLS", 300)
    with pytest.raises(LimitError, match="takes up to"):
        judged(LOSSY, LOSSY, each=1)


def test_a_parameter_with_no_wording_of_its_own_is_named_by_its_label(monkeypatch):
    monkeypatch.delitem(WORDING, OUTPUT)
    twin = with_clicks(LOSSY)
    result = judged(twin, altered(twin, OUTPUT, 3, times=0.9), each=10**10)
    assert result.cause_kind == "output transmission"
    assert result.cause == "The output transmission of mode 3 is 10.0% below the twin's."


def test_a_record_that_lacks_a_parameter_still_judges_a_run(tmp_path, monkeypatch):
    """As does every stored record, once a later release declares another parameter."""
    monkeypatch.chdir(tmp_path)
    hidden = LOSSY.with_imperfections({DARK: (0.0,)})
    chip = hidden.changed(name="bench", driver="bench")
    whole = fit_directly(hidden)
    kept = [not name.startswith(DARK) for name in whole.parameters.names]
    values, stderr = (
        {k: v for k, v in t.items() if k != DARK} for t in (whole.values, whole.stderr)
    )
    covariance = np.array(whole.covariance)[np.ix_(kept, kept)].tolist()
    write_record(whole.changed(profile=chip, values=values, stderr=stderr, covariance=covariance))
    run = measures.run_on(chip, lambda job: hidden, "run.zarr", 3, share=0)
    result = validate(run, device=chip)
    assert "the calibration of" in result.twin
    assert result.consistent
