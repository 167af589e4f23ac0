"""Frequencies of whole patterns, against Python's Counter, closed forms and NumPy."""

import json
from collections import Counter
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import poisson

import photonqrc as qrc
from photonqrc.counts.patterns import all_patterns, count_patterns
from photonqrc.counts.screened import trusted
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets import pattern_table
from photonqrc.feature_sets.patterns import PatternSet
from tests.commands import as_json

QUICK = settings(max_examples=60)
PHOTONS = {
    "driver": "simulator",
    "modes": 4,
    "sources": {"kind": "single-photon", "ports": [0, 2]},
    "transmission": {"output": 0.6},
    "detectors": {"min_photons": 2},
}


def tally(shots):
    return Counter(map(tuple, np.reshape(shots, (-1, np.shape(shots)[-1])).tolist()))


def name(pattern):
    return f"|{','.join(map(str, pattern))}>"


@pytest.fixture(scope="module")
def photons():
    X = np.random.default_rng(0).random((120, 2))
    return qrc.Reservoir(PHOTONS, seed=1).run(X, X.prod(axis=1), shots=10_000)


@QUICK
@given(st.integers(0, 2**32), st.integers(1, 19), st.sampled_from([1, 17, 32_767]), st.booleans())
def test_any_shots_are_ranked_and_counted_as_a_counter_does(seed, modes, highest, as_histogram):
    """Patterns differ in one count only, so a comparison that skips a mode merges some."""
    rng = np.random.default_rng(seed)
    pool = np.tile(rng.integers(0, highest + 1, modes), (30, 1))
    pool[np.arange(30), rng.integers(0, modes, 30)] = rng.integers(0, highest + 1, 30)
    shots = [pool[rng.integers(0, 30, size)] for size in rng.integers(1, 150, 3)]
    counts = qrc.Counts.from_shots(shots)
    if as_histogram:
        rows = [np.unique(own, axis=0, return_counts=True) for own in shots]
        edges, blocks = np.cumsum([0, *(len(row[0]) for row in rows)]), np.arange(3)
        pattern, repeats = map(np.concatenate, zip(*rows, strict=True))
        counts = qrc.Counts(pattern.astype(np.int16), repeats, edges, blocks, blocks < 0, 3)
    every = tally(np.concatenate(shots))
    ranked = sorted(every, key=lambda p: (-every[p], sum(p), [-n for n in p]))[:8]
    with mock.patch.object(pattern_table, "FIRST_ROOM", 2):
        patterns, found = pattern_table.commonest_patterns(trusted(counts), 8)
    assert list(map(tuple, patterns.tolist())) == ranked
    assert found.tolist() == [every[p] for p in ranked]
    table = PatternSet(tuple(range(modes)), patterns).estimate(trusted(counts))
    events = np.array([[tally(own)[p] for p in ranked] for own in shots])
    np.testing.assert_array_equal(table["events"], events)
    np.testing.assert_allclose(table["mean"], events / counts.block_shots[:, None], rtol=1e-15)
    np.testing.assert_allclose(table["outside"], 1 - table["mean"].sum("feature"), atol=1e-14)


@pytest.mark.parametrize("comes_late", [False, True])
def test_a_full_table_keeps_the_common_patterns_and_their_true_counts(monkeypatch, comes_late):
    monkeypatch.setattr(pattern_table, "ROOM", 256)
    monkeypatch.setattr(pattern_table, "FIRST_ROOM", 16)
    shots = np.random.default_rng(0).poisson(0.25, (40, 1000, 9))
    if comes_late:  # Its first shot is dropped from the table long before the others come.
        shots[0, 0] = shots[-1] = 3
    every = tally(shots)
    assert len(every) > 8 * 256
    patterns, found = pattern_table.commonest_patterns(trusted(qrc.Counts.from_shots(shots)), 10)
    assert dict(zip(map(tuple, patterns.tolist()), found, strict=True)) == dict(
        every.most_common(10)
    )


@QUICK
@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(0, 4), st.integers(0, 3))
def test_all_patterns_are_listed_once(ceiling, fewest, more):
    box = product(*(range(highest + 1) for highest in ceiling))
    wanted = [p for p in box if fewest <= sum(p) <= fewest + more]
    wanted.sort(key=lambda p: (sum(p), [-n for n in p]))
    bounds = len(ceiling), fewest, fewest + more, ceiling
    assert list(map(tuple, all_patterns(*bounds).tolist())) == wanted
    assert count_patterns(*bounds) == len(wanted)


def test_errors_and_shot_noise_are_those_of_indicators():
    shots = np.random.default_rng(0).poisson(0.4, (800, 1500, 2))
    run = qrc.open_run(qrc.Counts.from_shots(shots))
    chosen = run.feature_set("patterns", n_features=6)
    table = run.features(features=chosen)
    sigmas = (table["mean"] - poisson.pmf(chosen.patterns, 0.4).prod(axis=1)) / table["stderr"]
    np.testing.assert_allclose(sigmas.std("input"), 1, atol=0.08)
    np.testing.assert_allclose(sigmas.mean("input"), 0, atol=0.2)
    hits = (shots[:3, :, None] == chosen.patterns).all(axis=3)
    covariance = np.mean([np.cov(each.T) for each in hits], axis=0)
    np.testing.assert_allclose(chosen.shot_covariance(run.counts, [0, 1, 2]), covariance)


def test_held_out_shots_choose_no_pattern_and_new_ones_get_no_weight(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(40)
    shots = (rng.random((40, 500, 2)) < y[:, None, None]).astype(int)
    shots[30:, :100] = 2
    np.save(tmp_path / "s.npy", shots)
    run = qrc.import_shots(tmp_path / "s.npy", tmp_path / "s.zarr", split="ordered", test=0.25)
    path = tmp_path / "model.json"
    qrc.train(run, features="patterns", targets=y, baselines=False, out=path)
    saved = json.loads(path.read_text())
    assert sorted(saved["patterns"]) == ["|0,0>", "|0,1>", "|1,0>", "|1,1>"]
    # In this run another pattern is the commonest, and one of the readout's is absent.
    shots[:, :300] = 2
    shots[(shots == [0, 1]).all(axis=2)] = 0
    named = [{name(p): n for p, n in tally(own).items()} for own in shots]
    table = [[own.get(p, 0) / 500 for p in saved["patterns"]] for own in named]
    prediction = qrc.predict(path, qrc.Counts.from_shots(shots))
    by_hand = np.dot(table, saved["weights"]["values"]) + saved["intercept"]
    np.testing.assert_allclose(prediction[:, 0], by_hand, rtol=1e-10)
    assert prediction.attrs["share_outside"] == pytest.approx(0.6)
    assert "60%" in prediction.attrs["notes"]


def test_every_readout_learns_from_patterns_and_the_model_is_the_ceiling(photons):
    options = {"features": "patterns", "baselines": False}
    curves = qrc.score_curves(photons, shots=[100, 10_000], n_features=[10], exact=True, **options)
    few, many = curves["r2"].sel(split="train").values[:, 0]
    assert few < many < curves["exact_r2"].sel(split="train").item()
    for method in ("ridge", "eigentask", "pinv"):
        result = qrc.train(photons, method=method, controls=True, progress=False, **options)
        assert result["r2"].sel(split="test") > 0.9
        assert (result["control_r2"].sel(split="test") > 0.3).all()
    assert result["feature"].values.tolist()[:3] == ["|2,0,0,0>", "|1,1,0,0>", "|1,0,1,0>"]


def test_resolvable_capacity_of_patterns_is_that_of_the_published_formula(photons):
    """For outcomes that exclude each other, C_T = tr((G + V/S)⁻¹ G) with V = diag(mean p) − G."""
    chance = photons.exact(features="patterns").values
    second = chance.T @ chance / len(chance)
    noise = np.diag(chance.mean(axis=0)) - second
    truth = np.trace(np.linalg.solve(second + noise / 10_000, second))
    found = qrc.resolvable_capacity(photons, features="patterns")["capacity"]
    assert found == pytest.approx(truth, abs=0.35)


def test_rounding_in_a_forbidden_pattern_is_no_feature():
    """Lossless squeezers give pairs, so 11 of the 35 patterns of up to 3 counts are possible."""
    X = np.random.default_rng(0).random((60, 4))
    run = qrc.Reservoir({"driver": "simulator", "modes": 4}, seed=1).run(X, X.sum(axis=1), shots=10)
    table = run.exact(3, features="patterns")
    np.testing.assert_array_equal(table.any("input"), table["order"] % 2 == 0)
    assert qrc.memory_capacity(run, exact=True, features="patterns", max_order=3).memorized <= 11


def test_a_reservoir_keeps_its_columns():
    X = np.random.default_rng(0).random((20, 5))
    reservoir = qrc.Reservoir("sim5", features="patterns", n_features=12, seed=1).fit(X)
    names = reservoir.get_feature_names_out().tolist()
    listed = [json.loads(f"[{each[1:-1]}]") for each in names]
    truth = qrc.probabilities("sim5", reservoir.circuits(X[:3]), listed).values
    assert names[0] == "|0,0,0,0,0>" and len(names) == 12
    np.testing.assert_allclose(reservoir.exact(X[:3]), truth, rtol=1e-12)
    assert (abs(reservoir.transform(X[:3]) - truth) < 5 * np.sqrt(truth / 1e5) + 1e-5).all()


def test_the_commands_and_a_sweep_take_patterns(photons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photons.save("p.zarr")
    as_json("features", "p.zarr", "--features", "patterns", "--out", "f.csv")
    table, own = pd.read_csv("f.csv", index_col="input"), tally(photons.shots(5).values)
    assert {k: round(v * 10_000) for k, v in table.loc[5].items() if v} == {
        name(p): n for p, n in own.items()
    }
    for measure in ("memory", "resolvable", "ipc"):
        facts = as_json("capacity", "p.zarr", "--features", "patterns", "--measure", measure)
        assert facts["n_features"] == 10
    data = {"task": "polynomial", "train": 40, "test": 20}
    experiment = {"device": "sim5", "shots": [2000], "seed": 1, "data": data}
    swept = qrc.sweep(experiment, "s", features="patterns", progress=False)
    alone = qrc.train(f"s/{swept['run'].item()}", shots=2000, features="patterns", baselines=False)
    assert swept["test_r2"].item() == alone["r2"].sel(split="test").item()


def test_limits(photons):
    with pytest.raises(LimitError, match="100,000 patterns"):
        photons.features(features="patterns", n_features=10**6)
    with pytest.raises(InputError, match="makes only 10"):
        photons.features(features="patterns", n_features=11)
    bright = qrc.Counts.from_shots(np.random.default_rng(0).poisson(2, (4, 50, 30)))
    with pytest.raises(InputError, match="occurs twice"):
        qrc.open_run(bright).features(features="patterns")
