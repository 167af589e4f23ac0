"""Controls of runs with whole patterns or a post-selection."""

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.analysis.readout.controls import controls_of
from photonqrc.analysis.readout.features import feature_table
from photonqrc.analysis.readout.twin_shots import features_for

X = np.random.default_rng(0).random((300, 5))
PHOTONS = {"kind": "single-photon", "ports": [0, 2]}


def chip(**tables):
    return {"driver": "simulator", "modes": 5, **tables}


def controlled(run, **options):
    return qrc.train(run, controls=True, baselines=False, progress=False, **options)


def test_a_laser_is_not_read_on_the_even_patterns_of_a_squeezer():
    run = qrc.Reservoir("sim5", seed=1).run(X, X[:, 0] - X[:, 1], shots=1000)
    moments, patterns = (
        controlled(run, features=features).control_r2.sel(control="coherent", split="test")
        for features in ("moments", "patterns")
    )
    assert patterns > moments - 0.05


def test_a_control_keeps_the_number_of_patterns_and_their_bound():
    device = chip(sources=PHOTONS, detectors={"min_photons": 2})
    run = qrc.Reservoir(device, encoding="phase", seed=1).run(X[:40], X[:40, 0], shots=100)
    lights = controls_of(run, run.inputs).lights

    def chosen(light, **options):
        table = feature_table(run, run.feature_set("patterns", **options))
        return table.features, features_for(run, table, lights[light], 0)

    given, own = chosen("distinguishable")
    assert own.names == given.names
    given, own = chosen("thermal")
    assert len(set(own.names)) == len(given) == 15 and own.orders.max() > 2
    given, own = chosen("thermal", max_order=2, n_features=9)
    assert len(own) == 9 and own.orders.max() == 2
    assert "went unused" in controlled(run, features="patterns").control_notes


@pytest.mark.parametrize(("fewest", "possible"), [(2, True), (3, False)])
def test_unmixed_light_that_never_passes_costs_only_its_own_control(fewest, possible):
    device = chip(sources={"ports": [0, 2]}, detectors={"kind": "click", "min_photons": fewest})
    reservoir = qrc.Reservoir(device, encoding={"kind": "squeezing", "range": [-1, 1]}, seed=1)
    result = controlled(reservoir.run(X[:40, :2], X[:40, 0], shots=100))
    assert {"coherent", "thermal"} <= set(result.control.values)
    assert ("no_interferometer" in result.control) == possible
    assert ("would never give" in result.control_notes) != possible
