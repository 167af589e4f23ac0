"""The report's plots of a series."""

import numpy as np
import pytest
import xarray as xr

import photonqrc as qrc
from photonqrc.report.plots.series import STEPS_DRAWN
from tests.analysis.readout_runs import acquired
from tests.report.results import drawn, lines_of


def plots_of(run):
    result = qrc.train(run, baselines=False).isel(target=0, missing_dims="ignore")
    return result, lines_of(result), lines_of(result, "error")


def test_a_short_series_is_drawn_whole_at_its_targets_steps_with_a_break_at_the_gap(tmp_path):
    data = {"task": "mackey-glass", "window": 4, "horizon": 2, "train": 70, "test": 30}
    run = acquired(tmp_path / "r.zarr", data=data)
    result, lines, _ = plots_of(run)
    known = np.isfinite(lines["true"][:, 1])
    steps, values = lines["true"][known].T
    assert np.array_equal(values, run.examples.series.values[steps.astype(int), 0])
    assert np.flatnonzero(~known).tolist() == [70]
    assert np.array_equal(lines["predicted, test"][71:, 1], result.prediction[70:])
    assert np.isnan(lines["predicted, test"][:71, 1]).all()

    memory = qrc.delay_capacity(run)
    (bars,) = drawn(memory).patches
    assert np.array_equal(bars.get_data().values, memory.curve[:4])


def test_a_long_series_of_labels_shows_its_end_and_its_error_throughout(tmp_path):
    data = {"task": "parity", "train": 300, "test": 200}
    result, end, errors = plots_of(acquired(tmp_path / "r.zarr", data=data, shots=1_000))
    assert len(end["true"]) == STEPS_DRAWN
    wrong = (result.prediction != result.truth).values
    assert np.isfinite(end["wrong"][:, 1]).sum() == wrong[-STEPS_DRAWN:].sum() > 0
    assert errors["test"][:, 1].mean() == pytest.approx(wrong[300:].mean())


def test_the_page_has_the_plots_and_the_baselines(tmp_path):
    (tmp_path / "chip.toml").write_text('driver = "simulator"\nmodes = 2\nloops.delays = 1')
    data = {"task": "narma10", "window": 6, "train": 150, "test": 50}
    run = acquired(tmp_path / "r.zarr", device=str(tmp_path / "chip.toml"), data=data, shots=100)
    page = qrc.write_report(run, progress=False).read_text()
    for text in ("Prediction against time", "memory curve", "echo state network", "last value"):
        assert text in page


def test_groups_that_share_their_dates_are_drawn_one_after_another():
    days = np.tile(np.arange("2024-01-01", "2024-04-10", dtype="M8[D]"), 3)
    y, rows = np.sin(np.arange(300.0)), np.arange(300)
    columns = {"truth": y, "prediction": y / 2, "is_train": rows < 200}
    columns |= {"time": days, "step": rows}
    result = xr.Dataset({name: ("input", each) for name, each in columns.items()}, {"input": rows})
    for kind in ("series", "error"):
        assert (np.diff(drawn(result, kind).lines[0].get_xdata()) > 0).all()


def test_a_forecast_is_drawn_beyond_the_last_true_value():
    y = np.sin(np.arange(120) / 3)
    reservoir = qrc.Reservoir("sim5", seed=1)
    model = qrc.train(reservoir.run(y[:, None], y, window=3, horizon=2), baselines=False)
    forecast = qrc.predict(model, reservoir.run(y[:, None]))
    lines = lines_of(forecast)
    assert np.flatnonzero(np.isfinite(lines["predicted, future"][:, 1])).tolist() == [116, 117]
    assert lines["predicted, future"][-2:].T.tolist() == [
        [120, 121],
        forecast[-2:, 0].values.tolist(),
    ]
