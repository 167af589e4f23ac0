"""The yield of post-selected shots, against closed forms and counts made by hand."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import photonqrc as qrc
from photonqrc.analysis.readout.model_file import load_readout
from photonqrc.counts.subsets import Subset
from photonqrc.errors import InputError
from photonqrc.store.blocks import JobStamp
from photonqrc.store.memory import MemoryWriter
from tests.commands import as_json, invoke

pytestmark = pytest.mark.filterwarnings("ignore::photonqrc.counts.set_aside.ExclusionWarning")

#: Uniform loss commutes with the mesh, so the total count is binomial for every input.
CHIP = """
driver = "simulator"
modes = 4
sources = {kind = "single-photon", ports = [0, 1, 3]}
transmission = {output = 0.4}
detectors = {min_photons = %d}
"""
EXPERIMENT = """
device = "chip.toml"
shots = 2000
seed = 1
data = {task = "polynomial", train = 30, test = 10, inputs = 2}
"""
TOTAL = binom(3, 0.4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chip.toml").write_text(CHIP % 2)
    Path("e.toml").write_text(EXPERIMENT)


def assert_yield(run, truth):
    facts, each = run.post_selection(), run.yields().dropna("input")
    assert abs(facts["overall_yield"] - truth) < 4 * facts["overall_yield_stderr"] < 0.03 * truth
    assert 0.6 < ((each["yield"] - truth) / each["yield_stderr"]).std() < 1.5


def as_stored(path, inputs):
    """The yield of these inputs, as a reader of the format finds it."""
    stored = xr.open_zarr(path)
    own = np.isin(stored.block_circuit, inputs)
    return stored.block_shots.values[own].sum() / stored.block_pulses.values[own].sum()


def test_the_yield_lasts_through_all_that_is_done_to_a_run():
    run = qrc.acquire("e.toml")
    assert_yield(run, TOTAL.sf(1))
    first = run.post_selection()["overall_yield_stderr"]
    run = qrc.acquire("e.toml", shots=8000)
    assert_yield(run, TOTAL.sf(1))
    assert run.post_selection()["overall_yield_stderr"] == pytest.approx(first / 2, rel=0.02)
    assert_yield(run.select(photons=3), TOTAL.pmf(3))
    assert_yield(run.select(modes=[0, 1]), TOTAL.sf(1))
    xr.testing.assert_equal(run.features(shots=100)["yield"], run.yields()["yield"])
    some = run.select(inputs=[3, 4]).post_selection()["overall_yield"]
    assert some == pytest.approx(as_stored("e.zarr", [3, 4]), rel=1e-12)

    qrc.exclude(run, inputs=range(10), why="dark")
    qrc.exclude(run, mode=2, why="latched")
    assert np.isnan(run.yields()["yield"][:10]).all()
    left = pytest.approx(as_stored("e.zarr", range(10, 40)), rel=1e-12)
    qrc.export_run(run, "e.zip")
    for each in (run, qrc.open_run("e.zip"), run.save("copy.zarr")):
        assert each.post_selection()["overall_yield"] == left
    for command in (["info"], ["train", "--no-baselines"], ["features", "--out", "f.csv"]):
        assert as_json(*command, "e.zarr")["overall_yield"] == left
        assert "% of the pulses (counted)" in invoke(*command, "e.zarr").stdout
    assert qrc.compare_runs(["e.zarr", "copy.zarr"], scores=False)["overall_yield"][1] == left
    assert "% of the pulses" in "".join(invoke("compare", "e.zarr", "copy.zarr")[1:])


def test_the_error_of_the_overall_yield_holds_where_inputs_differ_widely():
    """The pooled binomial error is over three times too small here."""
    chip = {"driver": "simulator", "modes": 1, "detectors": {"min_photons": 1}}
    mean = np.array([0.002] + [2.0] * 19)
    reservoir = qrc.Reservoir(
        chip, encoding=lambda X: qrc.Circuits(0 * X, np.eye(1), displacement=np.sqrt(X)), seed=1
    )
    facts = reservoir.run(mean[:, None], shots=10_000).post_selection()
    chance = -np.expm1(-mean)
    pulses = 10_000 + np.random.default_rng(0).negative_binomial(10_000, chance, (4000, 20))
    spread = np.std(200_000 / pulses.sum(axis=1))
    assert facts["overall_yield_stderr"] == pytest.approx(spread, rel=0.05)
    assert facts["overall_yield"] == pytest.approx(20 / (1 / chance).sum(), abs=4 * spread)


@pytest.mark.parametrize("features", ["moments", "patterns"])
def test_shots_and_exact_values_take_the_same_conditions(features):
    run = qrc.acquire("e.toml", shots=20_000)
    on_some = run.select(modes=[0, 1, 3]).select(photons=(1, 2))
    for view in (run, run.select(photons=2), on_some, on_some.select(modes=[1, 3])):
        measured = view.features(features=features)
        gaps = (measured["mean"] - view.exact(features=features)).values
        sigmas = (gaps / measured["stderr"].where(measured["events"] > 20)).values
        assert abs(gaps[np.isnan(sigmas)]).max(initial=0) < 0.005
        assert np.nanstd(sigmas) == pytest.approx(1, abs=0.2)
        assert abs(np.nanmean(sigmas)) < 0.25


def test_exact_values_of_a_view_of_a_laser_are_multinomial():
    shares = np.array([0.2, 0.3, 0.5])
    laser = qrc.Circuits(np.zeros(3), np.eye(3), displacement=np.sqrt(1.7 * shares))
    chip = {"driver": "simulator", "modes": 3}
    view = qrc.acquire(device=chip, circuits=laser, shots=10, out="l.zarr").select(photons=2)
    np.testing.assert_allclose(view.exact(2)[0], [*2 * shares, 0.12, 0.2, 0.3], rtol=1e-9)
    patterns = view.exact(features="patterns")[0]
    np.testing.assert_allclose(patterns, [0.04, 0.12, 0.2, 0.09, 0.3, 0.25], rtol=1e-9)
    one = view.select(modes=[2]).exact(features="patterns")[0]
    np.testing.assert_allclose(one, binom.pmf([0, 1, 2], 2, 0.5), rtol=1e-9)


def test_a_readout_refuses_shots_of_another_condition():
    run = qrc.acquire("e.toml")
    model = qrc.train(run, baselines=False)
    for fewest in (0, 3):
        Path("chip.toml").write_text(CHIP % fewest)
        with pytest.raises(InputError, match=f"min_photons: 2 in training, {fewest} here"):
            qrc.predict(model, qrc.acquire("e.toml", f"{fewest}.zarr"))
    with pytest.raises(InputError, match="not trained on those"):
        qrc.predict(model, run.select(photons=3))
    with pytest.raises(InputError, match="min_photons"):
        qrc.acquire("e.toml", shots=3000)
    released = load_readout(Path(__file__).parents[1] / "analysis/readout-v1.json")
    assert released.reservoir.chip.structure["detectors.min_photons"] == 0


def test_counts_of_an_unstated_condition_keep_their_yield_and_stay_apart():
    rng = np.random.default_rng(0)
    every = qrc.Counts.from_shots(rng.poisson(1, (30, 50, 2)))
    thinned = qrc.open_run(replace(every, block_pulses=np.full(30, 200.0)))
    assert thinned.post_selection()["overall_yield"] == 0.25
    assert not qrc.open_run(replace(every, block_pulses=np.full(30, 50 + 1e-9))).post_selection()
    model = qrc.train(every, targets=rng.random(30), baselines=False)
    with pytest.raises(InputError, match="none in training, a condition"):
        qrc.predict(model, thinned)
    (part,) = Subset(thinned.counts, 10, seed=0).batches()
    np.testing.assert_allclose(part.block_pulses, 40)


def lab_files(pulses=(400, 300, 5)):
    """Saves the shots with two counts or more, of which the last input has none."""
    rng = np.random.default_rng(0)
    every = [rng.poisson(0.5 * (size > 5), (size, 3)) for size in pulses]
    kept = [shots[shots.sum(axis=1) >= 2] for shots in every]
    Path("lab").mkdir()
    for number, shots in enumerate(kept):
        np.save(f"lab/in{number}.npy", shots)
    return np.array([len(shots) for shots in kept])


def test_imported_shots_have_the_yield_of_their_pulses(monkeypatch):
    monkeypatch.setattr("photonqrc.data.shots.source.MAX_BLOCK_ROWS", 32)
    shots = lab_files()
    table = "file,x,y,pulses\nin2,0.3,1.5,5\nin0,0.1,2.5,400\nin1,0.2,0.5,300\n"
    Path("t.csv").write_text(table)
    command = "import", "lab", "--min-photons", 2, "--out"
    facts = as_json(*command, "a.zarr", "--inputs", "t.csv", "--target", "y", "--pulses", "t.csv")
    assert facts["columns"] == ["x"]
    assert facts["overall_yield"] == pytest.approx(shots.sum() / 705, rel=1e-12)
    run = qrc.open_run("a.zarr")
    assert len(run.stored.blocks) > 3
    np.testing.assert_allclose(run.yields()["yield"], shots / [400, 300, 5], rtol=1e-12)

    assert "% of the pulses (counted)" in invoke(*command, "e.zarr", "--pulses", 1000).stdout
    same = as_json(*command, "b.zarr", "--pulses", "1e3")
    assert same["overall_yield"] == pytest.approx(shots.sum() / 3000, rel=1e-12)
    unknown = as_json(*command, "c.zarr")
    assert (unknown["overall_yield"], unknown["yield_source"]) == (None, "unknown")
    assert np.isnan(qrc.open_run("c.zarr").select(photons=2).yields()["yield"]).all()
    partly = qrc.import_shots("lab", "d.zarr", min_photons=2, pulses=[400, np.nan, 0])
    assert partly.post_selection()["overall_yield"] == pytest.approx(shots[0] / 400)
    assert f"{shots[0] / shots.sum():.1%} of the shots" in partly.post_selection()["yield_source"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_photons": 3}, "in0.npy has a shot with a total count of 2"),
        ({"min_photons": 2, "pulses": 50}, "but only 50 pulses"),
        ({"min_photons": 2, "pulses": [400, 300]}, "each of the 3 inputs"),
        ({"min_photons": 2, "pulses": [400, 0.25, 5]}, "not a yield"),
        ({"pulses": 1000}, "--min-photons N"),
        ({"min_photons": 2, "bins": 2, "trains": "same", "pulses": 900}, "Leave out --pulses"),
    ],
)
def test_an_import_that_contradicts_its_condition_stores_nothing(options, message):
    lab_files()
    with pytest.raises(InputError, match=message):
        qrc.import_shots("lab", "a.zarr", **options)
    assert not Path("a.zarr").exists()


def test_time_tags_are_post_selected_and_every_pulse_is_counted():
    clicks = np.random.default_rng(0).random((3000, 3)) < 0.2
    pulse, mode = np.nonzero(np.column_stack([np.ones(3000, bool), clicks]))
    np.savez("tags.npz", channel=mode + 1, time_ns=100 * pulse + 10 * mode)
    reading = {"sync": 1, "channels": "2,3,4", "window": "2ns", "delays": "10ns,20ns,30ns"}
    run = qrc.import_shots("tags.npz", "t.zarr", min_photons=2, **reading)
    kept = clicks[clicks.sum(axis=1) >= 2]
    np.testing.assert_array_equal(run.shots(0), kept)
    assert run.post_selection()["overall_yield"] == len(kept) / 3000
    assert f"not stored: {3000 - len(kept):,}." in run.setup.record.provenance["notes"][-1]


def test_a_stored_shot_that_breaks_the_condition_is_named():
    shots = np.ones((40, 100, 4), int)
    np.save("s.npy", shots)
    stored = qrc.import_shots("s.npy", "s.zarr", "e.toml", pulses=400).stored
    shots[7, 3] = [0, 1, 0, 0]
    counts = replace(qrc.Counts.from_shots(shots), block_pulses=np.full(40, 400.0))
    run = held_under(stored.setup, counts)
    with pytest.warns(UserWarning, match="keeps only shots of 2 or more"):
        features = run.features()
    assert (features["mean"] == 1).all() and features["yield"][7] == 99 / 400


def held_under(setup, counts):
    writer, now = MemoryWriter(setup), datetime.now(UTC)
    writer.append(counts, [JobStamp("job", "1", now, now)] * len(counts.block_circuit))
    return qrc.Run(writer.stored())


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(0, 3), st.integers(0, 2), st.booleans())
def test_any_view_has_the_yield_that_counting_gives(seed, fewest, more, on_two):
    rng = np.random.default_rng(seed)
    every = rng.poisson(0.8, (6, 40, 3))  # (block, pulse, mode)
    circuit, first = rng.integers(0, 3, 6), rng.integers(0, 2, (6, 40)).astype(bool)
    counts = qrc.Counts.from_shots([own[mask] for own, mask in zip(every, first, strict=True)])
    counts = replace(counts, block_circuit=circuit, n_circuits=3, block_pulses=np.full(6, 40.0))
    modes = [0, 2] if on_two else [0, 1, 2]
    view = qrc.open_run(counts).select(modes=modes, photons=(fewest, fewest + more))
    total = every[..., modes].sum(axis=2)
    passed = first & (total >= fewest) & (total <= fewest + more)
    truth = [passed[circuit == k].mean() if k in circuit else np.nan for k in range(3)]
    np.testing.assert_allclose(view.yields()["yield"], truth, rtol=1e-12)
    assert view.post_selection()["overall_yield"] == pytest.approx(passed.mean(), rel=1e-12)


@pytest.mark.parametrize("independent", [False, True])
def test_steps_of_a_train_are_post_selected_on_their_own_time_bins(independent):
    trains = np.random.default_rng(0).poisson(0.4, (600, 12))
    np.save("train.npy", trains)
    options = {"bins": 3, "test": 0, "independent": independent}
    run = qrc.import_shots("train.npy", "a.zarr", min_photons=2, **options)
    for step in range(10):
        own = trains[step::10] if independent else trains
        own = own[:, step : step + 3]
        kept = own[own.sum(axis=1) >= 2]
        assert np.array_equal(run.shots(step), kept)
        assert run.yields()["yield"][step] == pytest.approx(len(kept) / len(own))
    assert np.isfinite(run.post_selection()["overall_yield_stderr"]) == independent
    assert "own time bins" in " ".join(run.setup.record.provenance["notes"])


def test_a_table_of_pulses_takes_the_decimal_mark_that_its_refusal_asks_for():
    np.save("shots.npy", np.ones((2, 6, 3), int))
    Path("pulses.csv").write_text('pulses\n"1,200"\n"30,000"\n')
    options = {"min_photons": 2, "pulses": "pulses.csv"}
    with pytest.raises(InputError, match="Say which with decimal"):
        qrc.import_shots("shots.npy", "a.zarr", **options)
    run = qrc.import_shots("shots.npy", "a.zarr", decimal=".", **options)
    assert run.yields()["yield"].values == pytest.approx([6 / 1200, 6 / 30_000])
