"""A design tunes only what a chip with loops allows."""

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.choice import blocks_to_vary
from photonqrc.analysis.design.models import goals_for
from photonqrc.analysis.design.objective import Objective
from photonqrc.data.arrays import Rows
from photonqrc.feature_sets.moments import Moments
from photonqrc.model.encodings.choice import load_encoding
from photonqrc.model.encodings.fitted import FittedEncoding

X = np.random.default_rng(0).random((400, 2))
#: The second signal, one round trip before the first detected time bin.
Y = np.roll(X[:, 1], 4)
ROWS = Rows(X, Y)


def chip(**loops):
    loops = {"delays": [1, 3], "transmission": 0.9} | loops
    return {"driver": "simulator", "modes": 2, "loops": loops}


def designed(device, steps=25, **keys):
    return qrc.design(
        device=device, X=X, y=Y, shots=10**6, seed=1, steps=steps, progress=False, **keys
    )


@pytest.mark.parametrize(
    ("loops", "kind", "light", "size"),
    [
        ({}, "squeezing", None, 3 + 4),
        ({"period": 3}, "displacement", None, 3 + 12),
        ({"splitters": 0.3}, "squeezing", "coherent", 3 + 2),
        ({"phases": 1.0, "period": 2}, "squeezing", "thermal", 3 + 4),
    ],
)
def test_the_gradient_of_the_goal_matches_finite_differences(loops, kind, light, size):
    experiment = {"device": "chip", "shots": 10, "seed": 1, "encoding": kind, "data": {"window": 9}}
    setup, rng = prepare(experiment, chip(**loops), rows=ROWS), np.random.default_rng(1)
    twin, rows = setup.record.twin, np.arange(50)
    given = FittedEncoding(load_encoding(kind, twin), setup.encoder.state)
    blocks = blocks_to_vary(given, twin, setup.examples, "all")
    (goal,) = goals_for(twin, setup.circuits, Moments((0, 1), 2), 1e5, Y[8:58, None], light)
    objective = Objective(given.state, blocks, setup.examples.rows(rows), goal)
    assert len(objective.start) == size
    x, step = objective.start + 0.3 * rng.normal(size=size), 1e-5 * rng.normal(size=size)
    change = (objective(x + step, rows).value - objective(x - step, rows).value) / 2
    assert objective(x, rows).gradient @ step == pytest.approx(change, rel=1e-4)


def test_a_design_finds_the_delay_and_the_signal_and_can_be_copied_into_a_profile():
    experiment = designed(chip())
    design, arrays = experiment.design, experiment.design.arrays
    assert design.before < 0.5 < 0.9 < design.after
    assert arrays["splitters"][0] < 0.1 < 0.9 < arrays["splitters"][1]
    assert abs(arrays["input_matrix"][0, 0]) < 0.1 * abs(arrays["input_matrix"][0, 1])

    circuits = prepare(experiment, chip(), rows=ROWS).circuits
    np.testing.assert_allclose(circuits.squeezing[1:99, :-1], circuits.squeezing[:98, 1:])
    fixed = chip(splitters=design.settings["splitters"], phases=design.settings["loop_phases"])
    assert prepare(experiment, fixed, rows=ROWS).circuits.digest() == circuits.digest()
    with pytest.raises(qrc.InputError, match="fixes other ones"):
        prepare(experiment, chip(splitters=0.5), rows=ROWS)


def test_what_the_profile_fixes_stays():
    fixed = chip(splitters=[0.2, 0.8], phases=0)
    experiment = designed(fixed, steps=5)
    assert experiment.design.parameters == 3
    transfer = prepare(experiment, fixed, rows=ROWS).circuits.transfer
    np.testing.assert_array_equal(transfer, qrc.loop_transfer(fixed, experiment.data.window))
    with pytest.raises(qrc.InputError, match="no circuit to design"):
        designed(fixed, vary="circuit")
    settings = designed(chip(phases=0), steps=5, vary="circuit").design.settings
    assert "splitters" in settings and "loop_phases" not in settings
