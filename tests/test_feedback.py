"""`transform` of a few inputs gives the features of the very shots that `sample` would draw."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import photonqrc as qrc
from photonqrc.feature_sets import feedback as module

X = np.random.default_rng(0).random((12, 4))
ROUGH = {
    "transmission": {"input": [0.9, 0.8, 0.7, 0.6], "output": 0.7},
    "sources": {"schmidt_number": 1.2, "squeezing_scale": [1, 0.9, 1.1, 0.8]},
    "detectors": {"dark_counts": 0.01, "saturation": 2},
}
CLICKS = ROUGH | {"detectors": {"kind": "click", "dark_counts": 0.01}}


def any_light(x):
    """Plain squeezed light, but for three rows of X that each change another setting."""
    row = abs(x[:, None] - X).sum(axis=2).argmin(axis=1)[:, None]
    turned = np.exp(1j * x) if (row == 7).any() else 1
    light = {"displacement": 0.4j * x * (row == 1), "thermal": 0.1 * x * (row == 3)}
    return qrc.Circuits(0.3 * x * turned, unitary=np.fft.fft(np.eye(4)) / 2, **light)


#: The chip, the reservoir, and whether single inputs are spared a batch's set-up.
CASES = {
    "ideal": ({}, {}, True),
    "rough": (ROUGH, {"max_order": 3}, True),
    "signed": (ROUGH, {"encoding": {"kind": "squeezing", "signed": True}}, True),
    "paired": ({"sources": {"kind": "two-mode"}}, {"encoding": {"signed": True}}, True),
    "mesh": ({"mesh": {"phase_offsets": 0.1}}, {"encoding": {"kind": "squeezing"}}, True),
    "clicks": (CLICKS, {}, True),
    "fewer columns": ({}, {"n_features": 6}, True),
    "phases": ({}, {"encoding": {"kind": "phase"}}, True),
    "displaced": (ROUGH, {"encoding": {"kind": "displacement"}}, True),
    "displaced clicks": (CLICKS, {"encoding": {"kind": "displacement"}}, True),
    "any light": (ROUGH, {"encoding": any_light}, True),
    "distinguishable": ({"sources": {"visibility": 0.8}}, {}, False),
    "single photons": ({"sources": {"kind": "single-photon", "ports": [0, 2]}}, {}, False),
    "dead time": ({"detectors": {"kind": "click", "dead_pulses": 1}}, {}, False),
    "seeded": ({"sources": {"seed_real": 0.1}}, {}, True),
    "crosstalk": ({"detectors": {"crosstalk": 0.05}}, {}, False),
    "post-selected": ({"detectors": {"min_photons": 1}}, {"encoding": {"range": [-1, 1]}}, False),
}


def fitted(chip, **settings):
    device = {"driver": "simulator", "modes": 4} | chip
    return qrc.Reservoir(device, shots=2000, seed=3, **settings).fit(X)


@pytest.mark.parametrize("case", CASES)
def test_a_few_inputs_get_the_shots_of_sample(case, monkeypatch):
    chip, settings, is_spared = CASES[case]
    parts = [X[:1], X[1:2], X[2:7], X[7:8], X[3:4], X[8:9]]
    one, other = fitted(chip, **settings), fitted(chip, **settings)
    expected = [qrc.estimate(other.sample(x), settings.get("max_order"))["mean"] for x in parts]
    for x, means in zip(parts, expected, strict=True):
        with monkeypatch.context() as patch:
            if is_spared and len(x) == 1:
                patch.setattr(module, "sample_counts", None)
            found = one.transform(x)
        np.testing.assert_allclose(found, means[:, : settings.get("n_features")], rtol=1e-14)
        one = pickle.loads(pickle.dumps(one))


@pytest.mark.parametrize(
    "change",
    [
        {"shots": 300},
        {"max_order": 2},
        {"n_features": 5},
        {"encoding__max_db": 1},
        {"seed": 4},
        {"device": {"driver": "simulator", "modes": 4} | CLICKS},
    ],
)
def test_nothing_that_was_prepared_outlives_a_change_of_settings(change):
    used, unused = fitted(ROUGH), fitted(ROUGH)
    first = used.transform(X[:1])
    unused.sample(X[:1])
    for reservoir in (used, unused):
        if not reservoir.set_params(**change).__sklearn_is_fitted__():
            reservoir.fit(X)
    assert np.array_equal(used.transform(X[:1]), unused.transform(X[:1]))
    assert np.array_equal(clone(used).fit(X).transform(X[:1]), used.fit(X).transform(X[:1]))
    assert not np.array_equal(first, used.transform(X[:1]))


def test_threads_share_no_working_memory():
    def loop(_):
        reservoir = fitted(ROUGH)
        return np.vstack([reservoir.transform(X[[k % 12]]) for k in range(200)])

    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(found, loop(0)) for found in pool.map(loop, range(3)))


NEARLY_EQUAL = 0.5 + 1e-9 * np.arange(6)[:, None, None] * np.ones((1, 4))
IN_A_NEW_PROCESS = """
import pickle, sys
saved, inputs = pickle.load(sys.stdin.buffer)
pickle.dump([pickle.loads(saved).transform(x) for x in inputs], sys.stdout.buffer)
"""


def test_workers_do_not_give_different_inputs_the_same_noise():
    reservoir = fitted({})
    job = pickle.dumps((pickle.dumps(reservoir), [*NEARLY_EQUAL, NEARLY_EQUAL[0]]))
    found = pickle.loads(
        subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS], input=job)
    )
    assert len(np.unique(found, axis=0)) == len(NEARLY_EQUAL)
    assert np.array_equal(found[0], found[-1])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["transform", "sample"])
def test_forked_workers_do_not_either(method):
    call = getattr(fitted({}), method)
    call(X)  # It compiles.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.map(call, NEARLY_EQUAL, chunksize=1)
    means = found if method == "transform" else [qrc.estimate(each)["mean"] for each in found]
    assert len(np.unique(means, axis=0)) == len(NEARLY_EQUAL)


def test_plain_arrays_are_still_checked():
    reservoir = fitted({})
    for wrong, words in ((X[:1] * np.nan, "NaN"), (X[:1, :3], "3 features"), (X[0], "2D")):
        with pytest.raises(ValueError, match=words):
            reservoir.transform(wrong)
    with pytest.warns(UserWarning, match="feature names"):
        reservoir.fit(pd.DataFrame(X, columns=list("abcd"))).transform(X[:1])
