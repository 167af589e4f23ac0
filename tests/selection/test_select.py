"""Views of a run, against features worked out by hand and against closed forms."""

from unittest import mock

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.counts.set_aside import ExclusionWarning
from photonqrc.errors import InputError
from tests.commands import as_json
from tests.selection.runs import CIRCUITS, EACH, INPUTS, MODES, assert_features, at
from tests.store.samples import file_contents, stored_blocks

pytestmark = pytest.mark.filterwarnings("ignore:Excluded from", "ignore:Selected")

JOBS = np.arange(len(CIRCUITS))


def maybe(strategy):
    return st.none() | strategy


def pairs(most):
    return st.lists(st.integers(0, most), min_size=2, max_size=2).map(sorted)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    inputs=st.lists(st.integers(0, INPUTS - 1), min_size=1, max_size=5),
    modes=maybe(st.lists(st.integers(0, MODES - 1), min_size=1)),
    jobs=maybe(pairs(len(JOBS) - 1)),
    photons=maybe(pairs(5)),
)
def test_a_view_has_the_features_of_its_shots(known_run, inputs, modes, jobs, photons):
    path, shots = known_run
    # Both neighbouring jobs reach into this time, but do not lie within it.
    between = jobs and (at(jobs[0] - 0.75), at(jobs[1] + 1.25))
    view = qrc.open_run(path).select(inputs, modes, between, photons)
    kept, (first, last) = sorted(set(modes or range(MODES))), jobs or (0, np.inf)
    fewest, most = photons or (0, np.inf)

    def passes(own):
        return (own[:, kept].sum(axis=1) >= fewest) & (own[:, kept].sum(axis=1) <= most)

    features, timely = view.features(), (first <= JOBS) & (last >= JOBS)
    assert features["input"].values.tolist() == sorted(set(inputs))
    assert_features(features, shots, timely, kept, passes)
    own = shots[timely & (inputs[0] == CIRCUITS)].reshape(-1, MODES)
    assert np.array_equal(view.shots(inputs[0]), own[passes(own)][:, kept])
    assert view.histogram(inputs[0])["mode"].values.tolist() == kept
    if photons and len(own):
        assert features["yield"].sel(input=inputs[0]) == passes(own).mean()


def test_a_total_counts_the_modes_that_were_in_view_when_it_was_asked_for(path, shots):
    run = qrc.open_run(path)
    first = run.select(photons=(2, None)).select(modes=[0, 1]).select(photons=(None, 2))
    rule = lambda own: (own.sum(axis=1) >= 2) & (own[:, :2].sum(axis=1) <= 2)  # noqa: E731
    assert_features(first.features(), shots, JOBS >= 0, [0, 1], rule)
    without = qrc.exclude(path, mode=3, why="x").select(photons=2).features()
    assert_features(without, shots, JOBS >= 0, [0, 1, 2], lambda own: own[:, :3].sum(axis=1) == 2)


def test_error_bars_and_yield_under_post_selection():
    """Poisson counts that total N are multinomial: ⟨n_i⟩ = N p_i, ⟨n_i n_j⟩ = N(N−1) p_i p_j."""
    rates = np.array([0.2, 0.3, 0.5])
    counts = qrc.Counts.from_shots(np.random.default_rng(1).poisson(rates, (600, 3_000, 3)))
    features = qrc.open_run(counts).select(photons=2).features(max_order=2)
    truth = [*2 * rates, 2 * 0.06, 2 * 0.10, 2 * 0.15]
    errors = (features["mean"].values - truth) / features["stderr"].values
    of_yield = (features["yield"].values - np.exp(-1) / 2) / features["yield_stderr"].values
    errors = np.column_stack([errors, of_yield])
    np.testing.assert_allclose(errors.mean(axis=0), 0, atol=0.15)
    np.testing.assert_allclose(errors.std(axis=0), 1, atol=0.1)
    assert "(18.4%)" in features.attrs["selection"]


def test_exact_features_are_those_of_the_same_name(path):
    run = qrc.open_run(path)
    for modes in ([0, 2, 3], [1, 2], [3]):
        part = run.select(inputs=slice(-3, None), modes=modes).exact()
        assert part.shape == (3, 2 ** len(modes) - 1)
        xr.testing.assert_allclose(part, run.exact().sel(input=part.input, feature=part.feature))


@pytest.mark.parametrize("options", [{}, {"features": "covariances"}, {"method": "eigentask"}])
def test_analyses_of_a_view_equal_those_of_its_shots_alone(path, shots, options):
    inputs, modes = np.arange(INPUTS) % 5 != 2, [0, 2, 3]
    run = qrc.open_run(path)
    view = run.select(inputs, modes, photons=(1, None))

    own = [shots[k == CIRCUITS].reshape(-1, MODES)[:, modes] for k in range(INPUTS)]
    own = [each[each.any(axis=1)] for each in own]
    bare = qrc.open_run(
        qrc.Counts.from_shots([own[k][: len(own[k]) * inputs[k]] for k in range(INPUTS)])
    )
    bare.examples.is_train[:] = run.examples.is_train
    trained = qrc.train(view, baselines=False, **options)
    same = qrc.train(bare, targets=run.examples.targets, baselines=False, **options)
    np.testing.assert_allclose(trained["prediction"], same["prediction"], rtol=1e-8)
    assert trained["input"].values.tolist() == np.flatnonzero(inputs).tolist()
    assert trained["feature"].values[:3].tolist() == ["n0", "n2", "n3"]
    assert "n0" in trained["feature"].values[3] and "n2" in trained["feature"].values[3]
    assert trained.attrs["inputs_missing"] == 0


def test_capacities_of_some_modes_equal_those_of_a_chip_with_no_others(path, shots):
    view = qrc.open_run(path).select(inputs=range(30), modes=[1, 3])
    own = [shots[k == CIRCUITS].reshape(-1, MODES)[:, [1, 3]] for k in range(30)]
    found, same = (qrc.resolvable_capacity(each) for each in (view, qrc.Counts.from_shots(own)))
    np.testing.assert_allclose(found["capacity"], same["capacity"], rtol=1e-9)
    assert found["feature"].values.tolist() == ["n1", "n3", "n1*n3"]
    for result in (found, qrc.memory_capacity(view), qrc.processing_capacity(view, exact=True)):
        assert (result["inputs"], result["inputs_left_out"], result["n_features"]) == (30, 0, 3)
        assert result.attrs["selection"] == "Selected: inputs 0-29; modes 1, 3."


def test_a_saved_view_opens_as_that_view_and_holds_every_shot(path, shots):
    qrc.exclude(path, inputs=4, why="x")
    before = file_contents(path)
    view = qrc.open_run(path).select([2, 4, 9], "0-2", (at(5), "end"), (1, 3))
    saved = view.save("view.zarr")
    with pytest.warns(ExclusionWarning, match="Selected: inputs 2, 4, 9; modes 0-2; the jobs"):
        xr.testing.assert_identical(saved.features(), view.features())
    xr.testing.assert_identical(qrc.open_run(view, screen=False).features(), view.features())
    assert (stored_blocks("view.zarr"), file_contents(path)) == (stored_blocks(path), before)
    assert_features(saved.unselected().save("whole.zarr").features(), shots, CIRCUITS != 4)
    facts = as_json("features", "view.zarr", "--out", "f.csv")
    assert (facts["missing_inputs"], len(facts["yield"])) == ([4], 3)
    table = np.genfromtxt("f.csv", delimiter=",", skip_header=1)
    np.testing.assert_array_equal(table, np.column_stack([[2, 4, 9], view.features()["mean"]]))


def test_an_input_keeps_its_number_in_a_view(path):
    view = qrc.open_run(path).select(inputs=[5, 9])
    assert len(view.shots(5)) == 2 * EACH
    with pytest.raises(InputError, match="Input 0 is not in this view"):
        view.shots(0)


def test_a_fixed_total_takes_one_function_from_the_resolvable_capacity():
    """Three means that sum to 2 span two functions of the input, beside the constant."""
    random = np.random.default_rng(3)
    shots = random.poisson(random.uniform(0.05, 1.2, (60, 1, 3)), (60, 20_000, 3))
    run = qrc.open_run(qrc.Counts.from_shots(shots))
    found = [qrc.resolvable_capacity(each, max_order=1) for each in (run, run.select(photons=2))]
    np.testing.assert_allclose([each["capacity"] for each in found], [4, 3], atol=0.02)


def test_a_cluster_gives_the_same_view(path):
    qrc.exclude(path, mode=2, why="x")
    run = qrc.exclude(path, between=(at(0), at(9)), why="x")
    local, spread = (run.select(inputs=range(5, 30), photons=(1, 4)) for _ in range(2))
    # Dask's own protocol for threads looks for an outside address, and hangs on the tests' guard.
    threads = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "protocol": "tcp"}
    with Client(host="127.0.0.1", dashboard_address=None, **threads) as client:
        for shots in (None, 5):
            found = spread.features(shots, scheduler=client)
            xr.testing.assert_identical(found, local.features(shots))


def test_the_report_of_a_view_states_it(path):
    qrc.exclude(path, mode=2, why="it latched")
    view = qrc.open_run(path).select(inputs=range(2, INPUTS), photons=(1, 4))
    plots = []
    with mock.patch("photonqrc.report.page.data_url", plots.append):  # Drawing is slow.
        page = qrc.write_report(view, "view.html", progress=False).read_text()
    assert f"of {2 * EACH * (INPUTS - 2):,} shots" in page
    spans = [axes.get_xlim() for plot in plots for axes in plot.axes if axes.get_xscale() == "log"]
    assert spans and all(high > 9.9 * low for low, high in spans)
    assert all(text in page for text in ("it latched", "post-selected"))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"inputs": [-1]}, "at least 0"),
        ({"inputs": [1.5]}, "whole number"),
        ({"inputs": range(10**15)}, "no input"),
        ({"inputs": [True, False]}, "needs 40 values"),
        ({"inputs": []}, "No input"),
        ({"inputs": [0]}, "not in this view"),
        ({"modes": 0}, "not in this view"),
        ({"photons": (4, 2)}, "at least 4"),
        ({"photons": [1, 2, 3]}, "least and the greatest"),
        ({"photons": range(2, 4)}, "least and the greatest"),
        ({"between": at(3)}, "two times"),
        ({"between": (0, 10)}, "not a time"),
        ({"between": (at(3.1), at(3.9))}, "No job was both"),
    ],
)
def test_a_mistake_is_named(known_run, choice, message):
    with pytest.raises(InputError, match=message):
        qrc.open_run(known_run[0]).select(inputs="1-9", modes=[1, 2]).select(**choice)
