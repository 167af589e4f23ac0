"""The report's opening, on runs whose truth is known."""

import html
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import photonqrc as qrc
from photonqrc.analysis.readout.score_table import BASELINE_TITLES, CONTROL_TITLES
from photonqrc.report.findings import RIVALS
from tests.calibration.faulty_chips import altered
from tests.calibration.test_drift import LOSSY, OUTPUT
from tests.calibration.validation_measures import run_on
from tests.report.results import CHIP, photons

X = np.random.default_rng(0).random((400, 3))
NOISE = np.random.default_rng(1).normal(size=len(X))
CAUTION = "(!) "


@pytest.fixture
def page(tmp_path):
    def written(run, **options):
        with mock.patch("photonqrc.report.page.data_url", lambda figure: ""):
            path = qrc.write_report(run, tmp_path / "page.html", progress=False, **options)
        return html.unescape(path.read_text(encoding="utf-8"))

    return written


def findings(text):
    assert text.index("<h2>Findings") < text.index("<h2>Set-up")
    rows = re.findall('<div class="(caution|)"><dt>(.*?)</dt><dd>(.*?)</dd>', text)
    return {topic: CAUTION * bool(caution) + said for caution, topic, said in rows}


def simulated(y, shots, **options):
    return qrc.Reservoir(CHIP, seed=1).run(X, y, shots=shots, **options)


def test_every_baseline_and_control_has_a_name():
    assert {*BASELINE_TITLES, *CONTROL_TITLES} - {"twin"} <= set(RIVALS)


def test_on_one_of_its_own_features_the_reservoir_beats_everything(page):
    own = simulated(NOISE, 100).exact().sel(feature="n0*n1").values
    found = findings(page(simulated(own, 10**10)))
    assert found["Score"].startswith("The reservoir's R² is 1.0000")
    for topic, rivals in [("Baselines", "a linear fit"), ("Controls", "thermal light")]:
        assert re.fullmatch(r"The reservoir is better than [^.]*(\.\d[^.]*){3}\.", found[topic])
        assert rivals in found[topic]
    assert found["Chip"] == "The shots are simulated, so they say nothing about a real chip."


def test_with_few_shots_it_loses_to_a_line_and_more_would_help(page):
    run = simulated(X.sum(axis=1), 100)
    found, scores = findings(page(run)), qrc.train(run, baselines=False).sel(split="test")
    low, high = scores["r2_interval"].values
    assert found["Score"] == (
        f"The reservoir's R² is {scores['r2'].item():.2f} (95% interval {low:.2f} to {high:.2f}) "
        "on 100 held-out inputs, with 100 shots per input."
    )
    assert found["Baselines"].startswith("The reservoir is worse than")
    assert "It is" not in found["Baselines"]
    assert found["More shots"].startswith("More shots would help")
    assert float(found["More shots"].split()[-1][:-1]) > 0.95


@pytest.mark.parametrize("y", [NOISE, np.where(NOISE > 0.3, "a", "b")], ids=["numbers", "labels"])
def test_on_pure_noise_nothing_is_better_than_anything(page, y):
    found = findings(page(simulated(y, 10**4)))
    assert found["Score"].startswith(CAUTION)
    assert "not clearly different from always predicting" in found["Score"]
    assert not re.search("better|worse|would help", " ".join(found.values()))


def test_where_the_targets_are_noisier_than_the_shots_more_do_not_help(page):
    found = findings(page(simulated(X.sum(axis=1) + 0.3 * NOISE, 10**9)))
    assert not found["Score"].startswith(CAUTION)
    assert "no clear gain" in found["More shots"]


def test_a_few_test_inputs_rank_nothing(page):
    found = findings(page(simulated(X.sum(axis=1), 100, test=0.015)))
    assert found["Baselines"].startswith("There are too few independent test inputs")
    assert not re.search("better|worse|More shots would", " ".join(found.values()))


@pytest.mark.parametrize(("shots", "answer"), [(300, "may add some"), (10**10, "would add little")])
def test_without_targets_the_capacity_judges_the_shots(page, shots, answer):
    found = findings(page(simulated(None, shots)))
    assert list(found) == ["Score", "More shots", "Chip"]
    assert "no targets" in found["Score"]
    assert f"out of at most 8. More shots {answer}" in found["More shots"]


def test_a_healthy_chip_and_a_fading_one(page, tmp_path):
    healthy = findings(page(run_on(LOSSY, lambda job: LOSSY, tmp_path / "a.zarr")))
    assert healthy["Chip"].startswith("The shots agree with the chip's model")
    assert re.search("No drift .* would have shown a trend of", healthy["Chip"])
    assert "exact features" in healthy["More shots"]
    assert "may not hold" not in healthy["Controls"]

    def fading(job):
        return altered(LOSSY, OUTPUT, 2, times=1 - 0.03 * job)

    faulty = findings(page(run_on(LOSSY, fading, tmp_path / "b.zarr")))
    assert faulty["Chip"].startswith(CAUTION + "The shots do not agree")
    assert "detector 2" in faulty["Chip"]
    assert "drift (p" in faulty["Chip"]
    assert "exact features" not in faulty["More shots"]
    assert "may not hold on the chip" in faulty["Controls"]


def test_imported_shots_with_a_dead_detector(page, tmp_path):
    rates = 0.2 * X[:, None] * [1, 0, 1]
    np.save(tmp_path / "s.npy", np.random.default_rng(0).poisson(rates, (400, 1000, 3)))
    np.savetxt(tmp_path / "y.csv", X[:, 0], header="y", comments="")
    table = {"inputs": tmp_path / "y.csv", "target": "y"}
    found = findings(page(qrc.import_shots([tmp_path / "s.npy"], tmp_path / "r.zarr", **table)))
    assert found["Chip"].startswith(CAUTION)
    assert "Nothing was ever counted in mode 1." in found["Chip"]
    assert found["More shots"].startswith("More shots may help")
    assert "no circuits" in found["Controls"]


@pytest.mark.parametrize(("features", "number"), [("moments", 15), ("patterns", 10)])
def test_post_selected_single_photons(page, features, number):
    text = page(photons(), features=features)
    found = findings(text)
    assert "20,000 post-selected shots per input" in found["Score"]
    assert "distinguishable photons" in found["Controls"]
    assert "a total count of 2 or more. The yield is 25% of the pulses." in found["Data"]
    assert f"It sees {number} features ({features})" in text
    assert "The number of photons is 2 in every shot." in text
    assert ("too few photons" in text) == (features == "moments")
    assert "not shown" not in text


def test_a_target_that_was_not_learnt_is_named(page):
    y = pd.DataFrame({"sum": X.sum(axis=1), "<noise>": NOISE})
    said = findings(page(simulated(y, 10**6)))["Score"]
    assert said.startswith(CAUTION)
    assert re.search(r"runs from −?0\.0\d for <noise> to 0\.9\d+ for sum\.", said)


def test_a_rare_label_that_is_never_found_is_named(page):
    y = np.where(NOISE > 1.5, "rare", np.where(X.sum(axis=1) > 1.5, "high", "low"))
    run = simulated(y, 10**5)
    tested = (y[~run.examples.is_train] == "rare").sum()
    said = findings(page(run))["Score"]
    assert said.startswith(CAUTION)
    assert said.endswith(f'It gets all {tested} test inputs of "rare" wrong.')


def test_clipping_is_judged_within_the_test_set(page):
    beyond = X[:, :1].copy()
    beyond[:2, 0] = 0, 1
    beyond[-12:] += 2
    reservoir = qrc.Reservoir(CHIP, seed=1)
    found = findings(page(reservoir.run(beyond, beyond[:, 0], shots=1000, split="ordered")))
    assert found["Data"].startswith(CAUTION + "The encoding clipped 12 of the 100 held-out inputs")


def test_a_score_that_has_levelled_off_is_not_still_rising(page, tmp_path):
    """Shot noise exceeds the target's at 100 shots, and is a thirteenth of it at 975."""
    np.save(tmp_path / "s.npy", np.random.default_rng(0).poisson(X[:, :1, None], (400, 3900, 2)))
    np.savetxt(tmp_path / "y.csv", X[:, 0] + 0.06 * NOISE, header="y", comments="")
    table = {"inputs": tmp_path / "y.csv", "target": "y"}
    found = findings(page(qrc.import_shots([tmp_path / "s.npy"], tmp_path / "r.zarr", **table)))
    assert found["More shots"].startswith("It is not clear")
    assert "with 975 shots per input" in found["More shots"]
