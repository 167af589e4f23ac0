"""`qrc.plot`."""

import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import photonqrc as qrc
from photonqrc.report.plots.choice import plots_of
from tests.report.results import CHIP, DOLLARS, RESULTS, X, Y, drawn, lines_of, result, run


def content(axes):
    """What was drawn, and what it was called."""
    lines = [line.get_xydata().tolist() for line in axes.lines]
    shapes = [each.get_verts().tolist() for each in axes.patches]
    images = [each.get_array().tolist() for each in axes.images]
    assert lines or shapes or images
    return repr((lines, shapes, images, axes.get_xlabel(), axes.get_ylabel()))


@pytest.mark.filterwarnings("ignore:.*Zarr (V3|format 3)")
@pytest.mark.parametrize("name", RESULTS)
def test_each_result_has_its_plots_and_the_same_from_a_file(name, tmp_path):
    made, kinds = result(name), RESULTS[name][1].split()
    assert list(plots_of(made))[: len(kinds)] == kinds
    copies = []
    # netCDF 3 has no integers as large as a plan's shots.
    if isinstance(made, xr.Dataset | xr.DataArray) and name != "plan":
        made.to_netcdf(tmp_path / "r.nc", engine="scipy")
        load = xr.load_dataset if isinstance(made, xr.Dataset) else xr.load_dataarray
        copies.append(load(tmp_path / "r.nc"))
    if name in ("labels", "plan"):
        made.to_zarr(tmp_path / "r.zarr")
        copies.append(xr.open_zarr(tmp_path / "r.zarr"))
    for kind in kinds:
        axes = drawn(made, kind)
        assert axes.get_xlabel()
        for copy in copies:
            assert content(drawn(copy, kind)) == content(axes)


@pytest.mark.parametrize(
    ("name", "choice", "kind"),
    [
        ("train", {"split": 0, "baseline": 2}, "scores"),
        ("train", {"input": 3}, "prediction"),
        ("controls", {"control": 0}, "scores"),
        ("series", {"input": slice(5, 9)}, "series"),
        ("curves", {"shots": 0, "baseline": 0}, "features"),
        ("curves", {"n_features": 2, "split": 0}, "shots"),
        ("memory", {"shots": 1}, "memory"),
        ("delay", {"delay": slice(1, 5), "signal": 0}, "delay"),
        ("features", {"input": 7, "feature": slice(3, 6)}, "features"),
        ("drift", {"feature": 1}, "drift"),
        ("history", {"record": -1}, "transmission"),
        ("history", {"mode": 1}, "transmission"),
        ("sweep", {"seed": 0}, "test_r2"),
        ("sweep", {"shots": 0}, "test_r2"),
        ("compare", {"run": 1, "mode": [0, 2]}, "rates"),
    ],
)
def test_a_selection_draws_only_what_was_selected(name, choice, kind):
    assert content(drawn(result(name).isel(choice), kind)) != content(drawn(result(name), kind))


def test_the_points_are_the_results_own():
    trained = result("train").isel(target=1)
    test = trained.isel(input=~trained.is_train.values)
    assert np.array_equal(lines_of(trained)["test"].T, [test.truth, test.prediction])
    curves = result("curves")
    errors = 1 - curves.r2.sel(split="test", shots=1000)
    assert np.array_equal(lines_of(curves)["10³ shots"].T, [curves.n_features, errors])
    matrix = result("labels").confusion.sel(split="test")
    for name in ("labels", "predict labels"):
        assert np.array_equal(drawn(result(name)).images[0].get_array(), matrix)
    one = run().select(inputs=[7])
    assert lines_of(one, "features")["model"][:, 1] == pytest.approx(run().exact()[7].values)
    counts = qrc.Counts.from_shots([[0, 1], [2, 1], [0, 0], [1, 0]])
    bars = {bar.get_center()[0]: bar.get_height() for bar in drawn(counts).patches}
    assert bars == pytest.approx({0: 0.25, 1: 0.5, 3: 0.25})


def test_with_nothing_held_out_the_training_scores_are_drawn_and_named():
    view = run().select(inputs=np.flatnonzero(run().examples.is_train))
    assert drawn(qrc.train(view, baselines=False), "scores").get_xlabel()[:8] == "train R²"


@pytest.mark.parametrize("settings", [{}, {"text.parse_math": False}, {"text.usetex": True}])
def test_users_text_stays_text(settings):
    with mpl.rc_context(settings | {"svg.fonttype": "none"}):
        image = io.StringIO()
        drawn(result("labels")).figure.savefig(image, format="svg")
    assert f">{DOLLARS}</text>" in image.getvalue()


def test_it_draws_on_the_given_axes_alone():
    figure, before = Figure(), dict(mpl.rcParams)
    left, right = figure.subplots(1, 2)
    assert qrc.plot(result("curves"), right) is right
    assert (left.has_data(), figure.axes, figure.legends) == (False, [left, right], [])
    assert right.get_legend() is not None
    assert dict(mpl.rcParams) == before


def test_without_axes_it_makes_one_pyplot_figure_and_leaves_none_after_a_refusal():
    program = """
import matplotlib, photonqrc as qrc, pytest, xarray as xr
matplotlib.use("svg")
from matplotlib import pyplot
before = dict(matplotlib.rcParams)
table = xr.DataArray([[0.5, 0.2]], {"input": [0], "feature": ["n0", "n1"]})
axes = qrc.plot(table)
with pytest.raises(qrc.InputError, match="has shots"):
    qrc.plot(table * float("nan"))
assert pyplot.get_fignums() == [axes.figure.number] and dict(matplotlib.rcParams) == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: drawn(result("curves"), "bits"), "Choose from: features, shots, nmse."),
        (lambda: qrc.plot(result("curves"), "shots"), 'Write kind="shots"'),
        (lambda: qrc.plot(result("curves"), Figure().subplots(2)), "one Matplotlib Axes"),
        (lambda: drawn(result("curves")["r2"]), "keep all variables"),
        (lambda: drawn(result("train").isel(input=[])), "holds no input"),
        (lambda: drawn([1, 2]), "no plot of a list. plot takes a run"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(qrc.InputError, match=message):
        call()


def test_the_yield_is_that_of_two_photons_which_each_survive_half_of_the_time():
    lines = lines_of(result("post-selected"), "yield")
    assert lines["model"][:, 1] == pytest.approx(25)
    assert lines["shots"][:, 1] == pytest.approx(25, abs=0.7)


def test_a_long_pattern_is_named_by_the_places_of_its_counts():
    shots = np.zeros((3, 20), int)
    shots[:2, 3], shots[:2, 17] = 2, 1
    features = qrc.open_run(qrc.Counts.from_shots(shots)).features(features="patterns")
    assert {each.get_text() for each in drawn(features).get_xticklabels()} >= {"3 3 17"}


def test_what_the_user_wrote_on_the_axes_keeps_its_settings():
    axes = Figure().add_subplot()
    price, formula = (
        axes.text(0, 0, "$5 to $6", parse_math=False),
        axes.text(0, 0, "x", usetex=True),
    )
    axes.plot([1, 2], label="mine")
    legend = axes.legend(title="theirs")
    qrc.plot(result("processing"), axes)
    assert (price.get_parse_math(), formula.get_usetex()) == (False, True)
    assert axes.get_legend() is legend


def test_the_plots_say_what_their_numbers_are_measured_against():
    assert lines_of(result("curves"), "nmse")["predicting zero"][:, 1].tolist() == [1, 1]
    assert drawn(result("train"), "scores").get_xlabel() == "test R², mean over all targets"
    fit = result("validate").sel(order=4)
    assert f"order 4: slope {fit.slope:.3f} ± {fit.slope_stderr:.3f}" in lines_of(
        result("validate")
    )


def test_selecting_a_target_does_not_pass_the_mean_score_off_as_its_own():
    both = qrc.train(qrc.Reservoir(CHIP, seed=1).run(X, np.c_[Y, np.sin(50 * Y)], shots=10_000))
    assert drawn(both.isel(target=1), "scores").get_xlabel() == "test R², mean over all targets"
    assert drawn(result("series"), "scores").get_xlabel() == "test R²"
