"""The scaling and the span that an encoding takes where none is given."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import datasets

import photonqrc as qrc
from photonqrc.errors import InputError
from photonqrc.model.encodings.projection import principal
from tests.model.test_encoding import encode, fitted

DIGITS = datasets.load_digits().data[:400]


def scales(rows, **keys):
    return fitted("sim5", rows, **keys).state["scale"]


def span(device, rows, **keys):
    return fitted(device, rows, kind="phase", **keys).state["phase_gain"].max()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_tables_in_mixed_units_are_standardised(name):
    rows = getattr(datasets, f"load_{name}")().data
    assert np.array_equal(scales(rows), rows.std(axis=0))


def walks(rows, steps):
    return 50 + np.random.default_rng(0).normal(size=(rows, steps + 9)).cumsum(axis=1)[:, 9:]


def test_pixels_and_channels_get_one_scale():
    for rows in (DIGITS, DIGITS[:100], walks(100, 16)):
        spread = rows.std(axis=0)
        assert set(scales(rows)[spread > 0]) == {spread.max()}


@pytest.mark.parametrize(
    "rows",
    [
        DIGITS[:, 17:23],
        DIGITS * np.where(np.arange(64) == 27, 1000, 1),
        walks(100, 20) * np.repeat([1, 5], 10),
        np.c_[walks(100, 20), np.arange(100) < 2],
        np.c_[DIGITS, np.arange(400) < 10],
        walks(100, 20) + np.repeat([0, 100], 10),
        np.random.default_rng(0).random((200, 30)) < np.linspace(0.03, 0.5, 30),
        np.random.default_rng(0).normal(size=(200, 20)) * 1.2 ** np.arange(20),
    ],
    ids=["few", "loud", "two spreads", "an event", "a flag", "two levels", "flags", "unrelated"],
)
def test_any_doubt_about_the_units_means_standardising(rows):
    assert np.array_equal(scales(1.0 * rows), scales(1.0 * rows, scaling="standard"))


def test_the_steps_of_each_signal_in_a_series_share_its_scale(tmp_path):
    signals = walks(2, 80).T * [1, 1000]
    run = qrc.acquire(device="sim5", X=signals, window=4, shots=10, seed=1, out=tmp_path / "r.zarr")
    spread = run.examples.rows(run.examples.is_train).std(axis=0)
    expected = [spread[0::2].max(), spread[1::2].max()] * 4
    assert run.setup.encoder.state["scale"] == pytest.approx(expected)


def test_the_windows_of_a_long_series_are_projected_without_a_copy_of_them_all():
    rows = sliding_window_view(walks(1, 60_000)[0] % 9, 30)
    tracemalloc.start()
    found = principal(rows, 3, None, "standard", 30, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    components = np.linalg.eigh(np.corrcoef(rows.T)).eigenvectors[:, :-4:-1]
    assert abs(found.input_matrix @ components) == pytest.approx(np.eye(3), abs=1e-9)
    reached = (rows - rows.mean(axis=0)) / rows.std(axis=0) @ found.input_matrix.T
    assert found.low == pytest.approx(reached.min(axis=0))
    assert found.high == pytest.approx(reached.max(axis=0))


@pytest.mark.parametrize("kind", ["squeezing", "displacement", "phase"])
@pytest.mark.parametrize("scaling", ["auto", "standard", "shared"])
def test_a_common_change_of_unit_and_origin_changes_no_circuit(kind, scaling):
    first, second = (
        encode(fitted("sim5", rows, kind=kind, scaling=scaling), rows).settings()
        for rows in (DIGITS, 0.03 * DIGITS - 7)
    )
    for name, values in first.items():
        assert second[name] == pytest.approx(values, abs=1e-9)


def test_the_scaling_can_be_stated():
    wine = datasets.load_wine().data
    assert set(scales(wine, scaling="Shared")) == {wine.std(axis=0).max()}
    assert scales(DIGITS, scaling="standard")[8] == DIGITS.std(axis=0)[8]
    rows = np.outer([0, 1], [1, 2, 3, 4, 5.0])
    circuits = encode(fitted("sim5", rows, scaling="shared", max_r=0.5), rows)
    assert circuits.squeezing == pytest.approx(rows / 10)
    with pytest.raises(InputError, match="'auto', 'standard' or 'shared'"):
        scales(wine, scaling="minmax")


def test_the_span_narrows_with_independent_drives_and_widens_for_bunched_inputs():
    uniform = np.random.default_rng(0).random((2000, 6))
    assert span("x8-sim", uniform[:, :2]) == np.pi / 2
    assert span("x8-sim", uniform) == pytest.approx(np.pi / np.sqrt(12), abs=0.01)
    assert span("x8-sim", (uniform - 0.5) ** 3) == pytest.approx(np.pi * np.sqrt(7) / 6, abs=0.05)
    assert span("x8-sim", uniform[:, [0, 1] * 3]) == np.pi / 2
    assert span("x8-sim", uniform, span=2.5) == 2.5


def test_rows_on_a_thin_curve_get_a_wider_span_and_replicates_do_not():
    rng = np.random.default_rng(0)
    curve = np.cos(np.outer(np.linspace(0, np.pi, 500), np.arange(1, 7)))
    scattered = rng.permuted(curve, axis=0)  # With the same covariance
    assert span("x8-sim", curve) > 1.5 > 0.8 > span("x8-sim", scattered)
    assert span("x8-sim", scattered.repeat(3, axis=0)) == span("x8-sim", scattered)
    assert span("x8-sim", np.c_[np.arange(5000) == 1, np.zeros(5000)]) == np.pi / 2


def test_with_a_stated_range_the_span_does_not_depend_on_the_rows():
    rows = np.random.default_rng(0).random((50, 5))
    assert span("sim5", rows[:1], range=(0, 1)) == span("sim5", rows, range=(0, 1)) == 0.94


def test_digits_are_learnt_through_the_phases_of_a_wide_mesh():
    X, y = datasets.load_digits(return_X_y=True)
    device = {"driver": "simulator", "modes": 16}
    reservoir = qrc.Reservoir(device, encoding="phase", shots=None, seed=1)
    features = reservoir.fit_transform(X[:600])
    # A span of π/2 gives under 0.8.
    readout = qrc.ReadoutClassifier().fit(features[::2], y[:600:2])
    assert readout.score(features[1::2], y[1:600:2]) > 0.93


@pytest.mark.parametrize(("strong", "kept"), [(3, 12), (30, 21)])
def test_weak_components_drive_no_phase(strong, kept):
    rng = np.random.default_rng(0)
    white, turn = (np.linalg.qr(rng.normal(size=(rows, 60)))[0] for rows in (400, 60))
    rows = white * np.where(np.arange(60) < strong, np.linspace(1.1, 1, 60), 0.05) @ turn
    chip = {"driver": "simulator", "modes": 10}
    matrix = fitted(chip, rows, kind="phase", scaling="shared").state["input_matrix"]
    assert len(matrix) == 45 and np.linalg.matrix_rank(matrix) == kept


def rank_of_drives(modes, rows, **keys):
    chip = {"driver": "simulator", "modes": modes}
    return np.linalg.matrix_rank(fitted(chip, rows, kind="phase", **keys).state["input_matrix"])


def test_many_correlated_columns_take_the_leading_components_on_any_mesh():
    assert rank_of_drives(10, DIGITS) == rank_of_drives(14, DIGITS) == 12
    assert rank_of_drives(14, DIGITS, range=(0, 16)) == 64
    assert rank_of_drives(14, DIGITS[:, 9:49] + np.eye(400, 40)) == 40
    assert rank_of_drives(14, np.random.default_rng(0).random((400, 64))) == 64


def test_all_components_give_each_gate_its_own():
    assert rank_of_drives(10, DIGITS, components="all") == 45
    assert rank_of_drives(14, DIGITS, components="all") == np.count_nonzero(DIGITS.std(axis=0))
