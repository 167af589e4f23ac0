"""The paper's claims. Where one does not hold, its test asserts what happens instead."""

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.paper.generalisation import LABEL_BITS
from photonqrc.paper.reproduce import FIGURES
from photonqrc.paper.tasks import POLYNOMIAL
from photonqrc.paper.trial import EXACT, Trial
from tests.paper.reduced import ROWS, by_seed, table


def where(name, **wanted):
    rows = table(name)
    for column, value in wanted.items():
        rows = rows[rows[column] == value]
    assert len(rows)
    return rows


def straightness(x, curves):
    """The slope and R² of a line through each row."""
    return np.polyfit(x, curves.T, 1)[0], np.corrcoef(x, curves)[0, 1:] ** 2


@pytest.mark.parametrize("name", ["fig2b", "fig2d", "supp1"])
def test_capacity_is_within_the_bound(name):
    rows = table(name)
    # Where noise drowns every feature W is 0, and luck still recalls a fraction of a bit.
    assert (rows.bits <= np.maximum(rows.bound_bits, 0.5)).all()
    assert (rows.memorized <= rows.get("n_features", 31)).all()


@pytest.mark.parametrize("labelling", ["random", "identical", "all-but-one"])
def test_exact_features_memorize_one_label_for_each_parameter(labelling):
    rows = where("fig2a", labelling=labelling)
    fits = rows.n_labels <= rows.n_features
    assert rows.nmse[fits].max() < 1e-18
    assert rows.nmse[~fits].min() > 1e-7


@pytest.mark.parametrize("labelling", ["random", "identical", "all-but-one"])
def test_exact_capacity_is_linear_in_the_parameters(labelling):
    rows = where("fig2b", shots=EXACT, labelling=labelling)
    assert (rows.memorized == rows.n_features).all()
    bits = by_seed(rows, "bits", "n_features")
    slope, fit = straightness(bits.columns, bits)
    assert (fit > 0.995).all()
    assert ((slope > 37) & (slope < 48)).all()


def test_capacity_from_shots_is_not_linear_but_levels_off():
    for shots, enough in ((1e3, 5), (1e5, 10), (1e7, 15)):
        bits = by_seed(where("fig2b", shots=shots), "bits", "n_features")
        assert (bits[31] < 1.25 * bits[enough]).all()
    bits = by_seed(where("fig2b", shots=1e10), "bits", "n_features")
    assert (bits[15] > 1.8 * bits[5]).all()


def test_shots_end_perfect_recall():
    rows = where("fig2c", labelling="random", n_features=31)
    assert rows.nmse.min() > 1e-6
    assert rows.nmse[rows.n_labels >= 10].min() > 1
    assert where("fig2c", labelling="identical", n_features=31, n_labels=10).nmse.max() < 0.1


def test_capacity_grows_with_log_shots_in_a_curve_that_steepens():
    rows = where("fig2d", noise=0)
    bits, bound = by_seed(rows, "bits", "shots"), by_seed(rows, "bound_bits", "shots")
    gain = bits.diff(axis=1)
    # Each of 31 parameters gains at most half a bit when the shots double.
    full_gain = 31 * np.log2(10) / 2
    assert ((gain.iloc[:, 1:] > 0) & (gain.iloc[:, 1:] < full_gain)).all(axis=None)
    assert (bits[1e10] - bits[1e7] > 3 * (bits[1e5] - bits[1e2])).all()
    assert np.allclose(bound[1e10] - bound[1e9], full_gain, rtol=0.01)


def test_capacity_falls_with_the_logarithm_of_added_noise():
    bits = by_seed(where("fig2d", shots=EXACT), "bits", "noise")
    assert (bits.loc[:, 1e-17:1e-2].diff(axis=1).iloc[:, 1:] < 0).all(axis=None)
    assert (bits[1.0] < 1).all()
    weak = bits.loc[:, 1e-17:1e-11]
    slope, fit = straightness(np.log2(weak.columns), weak)
    assert (fit > 0.999).all()
    assert np.allclose(slope, -31, rtol=0.1)


def test_the_classical_machine_loses_its_bits_later_than_its_memorized_labels():
    rows = where("supp1", n_features=48)
    bits, memorized = by_seed(rows, "bits", "noise"), by_seed(rows, "memorized", "noise")
    assert np.allclose(bits[1e-17], bits[0.0], rtol=0.03)
    assert (bits.loc[:, 1e-14:].diff(axis=1).iloc[:, 1:] < 0).all(axis=None)
    assert (memorized[0.0] == 48).all()
    assert (memorized[1e-8] == 0).all()
    assert (bits[1e-8] > 500).all()


def test_memorized_labels_pass_the_bound_only_if_credited_with_the_noiseless_precision():
    rows = where("supp2", n_features=48, noise=1e-14)
    assert (rows.memorized * rows.precision_bits > rows.bound_bits).all()
    assert np.allclose(rows.memorized_bits / rows.memorized, np.log2(3**0.5 / 1e-14), rtol=0.01)


def unexplained(name, shots):
    return 1 - by_seed(where(name, shots=shots), "r2", "n_features")


@pytest.mark.parametrize("name", ["fig3a", "fig3b"])
def test_error_falls_with_the_parameters(name):
    error = unexplained(name, EXACT)
    assert ((error[15] < error[5]) & (error[31] < error[5] / 1.5)).all()
    nmse = by_seed(where(name, shots=EXACT), "nmse", "n_features")
    assert (nmse[31] < nmse[5] / 2).all()


def test_classical_error_levels_off_at_a_point_set_by_the_shots():
    errors = {shots: unexplained("fig3a", shots) for shots in (1e2, 1e3, 1e5, 1e7, EXACT)}
    # With few shots, rare coincidences can raise the error again: the level is the lowest reached.
    levels = np.array([error.min(axis=1) for error in errors.values()])
    assert (levels[1:4] < levels[:3] / 1.3).all()
    for shots, enough in ((1e2, 5), (1e3, 10), (1e5, 20)):
        assert (errors[shots][31] / errors[shots][enough]).median() > 0.85
    assert (errors[1e5][31] < 0.6 * errors[1e5][5]).all()
    assert (errors[EXACT][31] < 0.75 * errors[EXACT][20]).all()


@pytest.mark.parametrize("name", ["fig3a", "fig3b"])
def test_predicting_zero_has_a_line_at_an_nmse_of_one(name):
    assert where(name, model="zero").nmse.tolist() == [1, 1, 1]
    lines = FIGURES[name].draw(table(name)).axes[0].lines
    assert [list(each.get_ydata()) for each in lines if "zero" in each.get_label()] == [[1, 1]]


def test_by_the_papers_measure_few_shots_are_worse_than_predicting_zero():
    nmse = by_seed(where("fig3a", model="reservoir", n_features=31), "nmse", "shots")
    assert (nmse[[1e2, 1e3]] > 1).all(axis=None)
    assert 0.3 < nmse[1e5].median() < 3
    assert nmse[EXACT].median() < 1
    fewest = by_seed(where("fig3a", shots=1e2), "nmse", "n_features")
    assert (fewest[31] / fewest[5]).median() > 0.8


def test_the_classical_machine_beats_the_sampled_reservoir_in_r2_but_not_in_nmse():
    """The NMSE is too erratic for three seeds."""
    wins = []
    for trial in map(Trial, range(1, 13)):
        X = [trial.inputs(part) for part in ("train", "test")]
        labels, truth = map(POLYNOMIAL.target, X)
        machine = qrc.ExtremeLearningMachine([[-1] * 5, [1] * 5], 31, rho=0.1, seed=trial.seed)
        tables = map(machine, X), (trial.means(part, 1e5, 0) for part in ("train", "test"))
        errors = np.array(
            [qrc.Readout("pinv").fit(a, labels).predict(b) - truth for a, b in tables]
        )
        wins.append([np.mean((errors / unit) ** 2, axis=1).argmin() == 0 for unit in (1, truth)])
    by_r2, by_nmse = np.sum(wins, axis=0)
    assert by_r2 >= 10
    assert by_nmse <= 4


def test_quantum_error_levels_off_only_with_few_shots():
    few, many, exact = (unexplained("fig3b", shots) for shots in (1e2, 1e5, EXACT))
    assert (few[31] > 0.9 * few[10]).all()
    assert few[31].median() > 1.3 * exact[31].median()
    assert np.allclose(many[31], exact[31], rtol=0.3)


def test_a_machine_without_biases_cannot_learn_from_centred_inputs():
    widest = where("fig3a", n_features=31, rho=1.0)
    r2 = by_seed(widest, "r2", "model")
    assert (r2.elm < 0).all()
    assert (r2.elm_uncentred > 0.8).all()


def gaps(name, shots):
    """Test over training error, with a column for each T."""
    test, train = (
        by_seed(where(name, shots=shots, split=split), "scaled_mse", "training_bits")
        for split in ("test", "train")
    )
    return test / train, train


@pytest.mark.parametrize("name", ["fig3c", "fig3d"])
def test_exact_training_and_test_error_meet_once_the_data_exceed_the_capacity(name):
    gap, train = gaps(name, EXACT)
    assert np.allclose(where(name, shots=EXACT).capacity_bits, 31 * LABEL_BITS, rtol=0.03)
    assert train[31 * LABEL_BITS].max() < 1e-20
    assert train[32 * LABEL_BITS].min() > 1e-8
    assert (gap[40 * LABEL_BITS] > 10 * gap[ROWS * LABEL_BITS]).all()
    assert gap[ROWS * LABEL_BITS].max() < 4


@pytest.mark.parametrize("name", ["fig3c", "fig3d"])
def test_with_shots_they_meet_only_far_beyond_the_capacity(name):
    gap, _ = gaps(name, 1e5)
    assert where(name, shots=1e5).capacity_bits.max() < LABEL_BITS
    assert gap[3 * LABEL_BITS].min() > 100
    assert gap[ROWS * LABEL_BITS].max() < 4
    fewer, _ = gaps(name, 1e3)
    assert (fewer[8 * LABEL_BITS] < gap[8 * LABEL_BITS]).all()


def errors_within_and_at_the_ends(task, shots):
    rows = where("supp4", task=task, shots=shots)
    squared = (rows.prediction - rows.truth) ** 2
    parts = rows.x.between(0, 10), abs(rows.x - 5) > 14
    return [squared[part].groupby(rows.seed).mean() ** 0.5 for part in parts]


@pytest.mark.parametrize("task", ["x", "sin(x)"])
def test_the_high_capacity_model_is_better_within_its_range_and_diverges_faster(task):
    high_within, high_beyond = errors_within_and_at_the_ends(task, EXACT)
    low_within, low_beyond = errors_within_and_at_the_ends(task, 1e5)
    assert (high_within < low_within / 30).all()
    assert (high_beyond / high_within > 100 * low_beyond / low_within).all()


def test_it_ends_up_the_worse_model_for_the_sine_but_not_for_the_line():
    for task, low, high in (("sin(x)", 100, np.inf), ("x", 0, 1e-4)):
        ends = [errors_within_and_at_the_ends(task, shots)[1] for shots in (EXACT, 1e5)]
        assert (ends[0] / ends[1]).between(low, high).all()
