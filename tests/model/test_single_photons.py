"""Single photons against Perceval, The Walrus and closed forms."""

from itertools import product
from math import factorial, prod

import numpy as np
import perceval as pcvl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2, poisson, unitary_group
from thewalrus import perm

import photonqrc as qrc
from photonqrc.counts.patterns import all_patterns
from photonqrc.errors import InputError, LimitError
from photonqrc.model.abilities import as_sent
from photonqrc.model.chip import interferometer
from photonqrc.model.classical_light import classical_light, kinds_for
from photonqrc.model.exact import exact_features
from photonqrc.patterns.photons import table
from photonqrc.spec.identity import ChipIdentity

U = unitary_group.rvs(5, random_state=3)
SPLITTER = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


def chip(modes=5, ports=(0, 1, 3), sources=(), **tables):
    sources = {"kind": "single-photon", "ports": ports, **dict(sources)}
    return qrc.load_profile({"driver": "simulator", "modes": modes, "sources": sources, **tables})


@pytest.fixture(params=["table", "permanents"])
def either_way(request, monkeypatch):
    if request.param == "permanents":
        monkeypatch.setattr(table, "MAX_ROWS", 0)


def moments(patterns, chances, names):
    modes = ([int(k) for k in name.replace("*", "").split("n")[1:]] for name in names)
    return np.array([chances @ patterns[:, each].prod(axis=1) for each in modes])


def assert_shots_follow(counts, patterns, chances):
    seen = dict(zip(map(tuple, counts.pattern.tolist()), counts.multiplicity, strict=True))
    found = np.array([seen.get(tuple(each), 0) for each in patterns.tolist()])
    shots = counts.multiplicity.sum()
    common = shots * chances > 10
    found, expected = found[common], shots * chances[common]
    rest, rest_expected = shots - found.sum(), shots - expected.sum()
    misfit = ((found - expected) ** 2 / expected).sum()
    misfit += (rest - rest_expected) ** 2 / max(rest_expected, 1)
    assert chi2.sf(misfit, common.sum()) > 1e-4


@pytest.mark.parametrize("visibility", [1, 0.9, 0])
def test_hong_ou_mandel(visibility, either_way):
    found = qrc.probabilities(
        chip(2, None, {"visibility": visibility}), qrc.Circuits(unitary=SPLITTER)
    )
    assert found.sel(pattern="|1,1>").item() == pytest.approx((1 - visibility) / 2, abs=1e-14)
    assert found.sel(pattern="|2,0>").item() == pytest.approx((1 + visibility) / 4)


def test_g2_is_what_a_splitter_measures():
    source = chip(2, [0], {"g2": 0.2}, transmission={"input": 0.3})
    n0, n1, both = qrc.exact(source, qrc.Circuits(unitary=SPLITTER)).values[0]
    assert both / (n0 * n1) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("kind", "fewest", "g2"), [("number", 0, 0.0), ("number", 2, 0.1), ("click", 3, 0.1)]
)
def test_against_perceval(kind, fewest, g2, either_way):
    noise = pcvl.NoiseModel(transmittance=0.4, indistinguishability=0.8, g2=g2)
    processor = pcvl.Processor("SLOS", pcvl.Unitary(U), noise=noise)
    processor.min_detected_photons_filter(fewest)
    for mode in range(5 * (kind == "click")):
        processor.add(mode, pcvl.Detector.threshold())
    processor.with_input(pcvl.BasicState([1, 1, 0, 1, 0]))
    theirs = processor.probs(precision=0)
    patterns = np.array([list(state) for state in theirs["results"].keys()])  # noqa: SIM118
    chances = np.array([theirs["results"][pcvl.BasicState(each)] for each in patterns.tolist()])
    device = chip(
        sources={"visibility": 0.8, "g2": g2},
        transmission={"input": 0.8, "output": 0.5},
        detectors={"kind": kind, "min_photons": fewest},
    )
    circuits = qrc.Circuits(unitary=U)
    ours, features = qrc.probabilities(device, circuits, patterns), qrc.exact(device, circuits, 3)
    np.testing.assert_allclose(ours[0], chances, atol=1e-11)
    assert ours["yield"].item() == pytest.approx(theirs["global_perf"], rel=1e-9)
    np.testing.assert_allclose(
        features[0], moments(patterns, chances, features.feature.values), atol=1e-11
    )
    assert_shots_follow(qrc.sample(device, circuits, 100_000, seed=1), patterns, chances)


def test_percevals_brightness_is_input_loss_without_g2():
    noise = pcvl.NoiseModel(brightness=0.6, transmittance=0.5, indistinguishability=0.7)
    processor = pcvl.Processor("SLOS", pcvl.Unitary(U), noise=noise)
    processor.min_detected_photons_filter(1)
    processor.with_input(pcvl.BasicState([1, 1, 0, 1, 0]))
    theirs = processor.probs(precision=0)["results"]
    device = chip(
        sources={"visibility": 0.7}, transmission={"input": 0.3}, detectors={"min_photons": 1}
    )
    ours = qrc.probabilities(device, qrc.Circuits(unitary=U))
    expected = [theirs[pcvl.BasicState(name)] for name in ours.pattern.values]
    np.testing.assert_allclose(ours[0], expected, atol=1e-12)


def test_a_fourier_interferometer_suppresses_patterns():
    """Only patterns whose mode numbers add up to a multiple of 3 occur."""
    fourier = np.fft.fft(np.eye(3)) / np.sqrt(3)
    found = qrc.probabilities(chip(3, None), qrc.Circuits(unitary=fourier))[0].to_series()
    expected = {"|3,0,0>": 2 / 9, "|0,3,0>": 2 / 9, "|0,0,3>": 2 / 9, "|1,1,1>": 1 / 3}
    assert found[found > 0].to_dict() == pytest.approx(expected)


def by_permanents(transfer):
    """The patterns behind a lossy matrix, from the unitary that it is a corner of."""
    modes, photons = transfer.shape
    lost = np.linalg.cholesky(np.eye(photons) - transfer.conj().T @ transfer).conj().T
    whole, chances = np.vstack([transfer, lost]), {}
    for counts in all_patterns(len(whole), photons, photons).tolist():
        chance = abs(perm(np.repeat(whole, counts, axis=0))) ** 2 / prod(map(factorial, counts))
        chances[tuple(counts[:modes])] = chances.get(tuple(counts[:modes]), 0) + chance
    return np.array(list(chances)), np.array(list(chances.values()))


@pytest.mark.parametrize("given", ["unitary", "mesh", "transfer"])
def test_uneven_loss_against_permanents(given, either_way):
    loss = {"input": [0.9, 0.5, 0.7], "output": [0.9, 0.3, 0.6, 1.0, 0.8]}
    mesh = {"mesh": {"couplers": 0.45, "gate_transmission": 0.9}} if given == "mesh" else {}
    device, matrix = chip(transmission=loss, **mesh), U[:, [0, 1, 3]]
    circuits = qrc.Circuits(unitary=U)
    if given == "transfer":
        matrix = U.T @ (np.linspace(0.5, 1, 5)[:, None] * matrix)
        circuits = qrc.Circuits(transfer=matrix)
    if given == "mesh":
        matrix = interferometer(device, as_sent(device, circuits))[0]
    patterns, chances = by_permanents(
        np.sqrt(loss["output"])[:, None] * matrix * np.sqrt(loss["input"])
    )
    np.testing.assert_allclose(
        qrc.probabilities(device, circuits, patterns)[0], chances, atol=1e-13
    )
    features = qrc.exact(device, circuits, 3)
    np.testing.assert_allclose(
        features[0], moments(patterns, chances, features.feature.values), atol=1e-13
    )
    assert_shots_follow(qrc.sample(device, circuits, 100_000, seed=2), patterns, chances)


@pytest.mark.parametrize("dark", [0, [0.05, 0, 0.2]])
@pytest.mark.parametrize("detectors", [{"pixels": [3, 0, 1]}, {"saturation": [2, 1, 3]}])
def test_shots_and_exact_values_agree_behind_real_detectors(detectors, dark, either_way):
    sources = {"visibility": [0.9, 0.5, 1], "g2": [0.2, 0, 0.05]}
    detectors = detectors | {"dark_counts": dark, "min_photons": 2}
    device = chip(3, None, sources, transmission={"input": 0.5}, detectors=detectors)
    circuits = qrc.Circuits(unitary=unitary_group.rvs(3, random_state=1))
    patterns = np.array(list(product(range(4), range(6), range(4))))
    found, features = qrc.probabilities(device, circuits, patterns), qrc.exact(device, circuits)
    chances, share = found.values[0], found["yield"].item()
    assert chances.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(features[0], moments(patterns, chances, features.feature.values))
    counts = qrc.sample(device, circuits, 100_000, seed=3)
    assert_shots_follow(counts, patterns, chances)
    assert 1e5 / counts.block_pulses[0] == pytest.approx(share, rel=4 * np.sqrt((1 - share) / 1e5))
    every = device.unselected()
    chances, features = (
        qrc.probabilities(every, circuits, patterns).values[0],
        qrc.exact(every, circuits),
    )
    np.testing.assert_allclose(features[0], moments(patterns, chances, features.feature.values))


def test_many_photons_are_drawn_one_by_one():
    device = chip(16, list(range(0, 16, 2)), {"visibility": 0.9}, transmission={"input": 0.9})
    circuits = qrc.Circuits(unitary=unitary_group.rvs(16, random_state=5))
    counts, exact = qrc.sample(device, circuits, 30_000, seed=1), qrc.exact(device, circuits, 2)
    found = qrc.estimate(counts, max_order=2)
    assert 0.7 < (((found["mean"] - exact) / found["stderr"]) ** 2).mean() < 1.4


def test_a_tiny_yield_is_exact_and_costs_nothing(either_way):
    device = chip(transmission={"input": 1e-3}, detectors={"min_photons": 3})
    circuits = qrc.Circuits(unitary=U)
    found, ideal = qrc.probabilities(device, circuits), qrc.probabilities(chip(), circuits)
    assert found["yield"].item() == pytest.approx(1e-9, rel=1e-5)
    np.testing.assert_allclose(found, ideal.sel(pattern=found.pattern), rtol=1e-5)
    assert qrc.sample(device, circuits, 10_000, seed=1).block_pulses[0] == pytest.approx(
        1e13, rel=0.04
    )


def test_dark_counts_at_a_yield_below_rounding():
    loss, dark = {"input": [1e-6, 2e-6, 3e-6]}, np.array([1e-6, 0, 3e-7, 2e-6, 1e-7])
    device = chip(transmission=loss, detectors={"min_photons": 3, "dark_counts": dark})
    photons, chances = by_permanents(U[:, [0, 1, 3]] * np.sqrt(loss["input"]))
    patterns = all_patterns(5, 3, 6)
    expected = poisson.pmf(patterns[:, None] - photons, dark).prod(axis=2) @ chances
    found = qrc.probabilities(device, qrc.Circuits(unitary=U), patterns)
    assert found["yield"].item() == pytest.approx(expected.sum(), rel=1e-9, abs=0)
    np.testing.assert_allclose(found[0], expected / expected.sum(), atol=1e-9)


def test_a_table_that_is_cut_short_keeps_a_low_yield(monkeypatch):
    sources, detectors = {"visibility": 0.9, "g2": 0.02}, {"kind": "click", "min_photons": 5}
    device = chip(5, None, sources, transmission={"input": 0.003}, detectors=detectors)
    whole = qrc.probabilities(device, qrc.Circuits(unitary=U))["yield"].item()
    monkeypatch.setattr(table, "MAX_ROWS", 1200)
    cut = qrc.probabilities(device, qrc.Circuits(unitary=U))["yield"].item()
    assert cut < whole < 1e-13 and cut == pytest.approx(whole, rel=1e-9, abs=0)


@st.composite
def chips(draw):
    modes = draw(st.integers(2, 4))
    ports = sorted(draw(st.sets(st.integers(0, modes - 1), min_size=1, max_size=3)))

    def some(size, *values):
        return draw(st.lists(st.sampled_from(values), min_size=size, max_size=size))

    sources = {"visibility": some(len(ports), 1, 0.6, 0), "g2": some(len(ports), 0, 0, 0.3)}
    loss = {
        "input": some(len(ports), 1, 0.4),
        "output": some(draw(st.sampled_from([1, modes])), 1, 0.7),
    }
    detectors = {"pixels": some(modes, 0, 1, 2), "min_photons": draw(st.integers(0, len(ports)))}
    return chip(modes, ports, sources, transmission=loss, detectors=detectors)


@settings(max_examples=30)
@given(chips(), st.integers(1, 19), st.integers(0, 2**31))
def test_tables_and_permanents_agree_on_any_chip_and_batch(device, inputs, seed):
    phases = np.random.default_rng(seed).uniform(0.5, 2.5, (inputs, device.n_phases))
    circuits = qrc.Circuits(phases=phases)
    found, features = qrc.probabilities(device, circuits), qrc.exact(device, circuits)
    np.testing.assert_allclose(found.sum("pattern"), 1, atol=1e-10)
    np.testing.assert_allclose(qrc.probabilities(device, circuits[-1])[0], found[-1], atol=1e-14)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "MAX_ROWS", 0)
        other = qrc.probabilities(device, circuits)
        np.testing.assert_allclose(qrc.exact(device, circuits), features, atol=1e-8)
    np.testing.assert_allclose(other, found, atol=1e-8)
    np.testing.assert_allclose(other["yield"], found["yield"], atol=1e-12)


def test_max_total_lists_the_patterns_of_unbounded_counts():
    device, circuits = chip(detectors={"dark_counts": 0.1}), qrc.Circuits(unitary=U)
    with pytest.raises(LimitError, match="max_total"):
        qrc.probabilities(device, circuits)
    found = qrc.probabilities(device, circuits, max_total=4)
    assert found.sum().item() == pytest.approx(poisson.cdf(1, 0.5))


@pytest.mark.parametrize(
    ("detectors", "shots", "message"),
    [
        ({"min_photons": 30_000, "dark_counts": 0.01}, 10, "none of"),
        ({"min_photons": 3, "dead_pulses": 1}, 10**10, "GB"),
        ({"min_photons": 3, "afterpulsing": 0.01}, 2 * 10**8, "processor time"),
    ],
)
def test_hopeless_post_selection_is_refused(detectors, shots, message):
    device = chip(transmission={"input": 0.02}, detectors=detectors)
    with pytest.raises(LimitError, match=message):
        qrc.sample(device, qrc.Circuits(unitary=U), shots, seed=1)


def test_train_compares_single_photons_with_their_controls():
    X = np.random.default_rng(0).random((120, 2))
    device = chip(6, [0, 2, 4], transmission={"input": 0.2}, detectors={"min_photons": 3})
    run = qrc.Reservoir(device, seed=1).run(X, np.sin(3 * X[:, 0]) * X[:, 1], shots=10_000)
    result = qrc.train(run, controls=True, baselines=False, progress=False)
    assert result["r2"].sel(split="test").item() > 0.97
    assert list(result["control"].values) == ["coherent", "thermal", "distinguishable"]


def test_what_never_passes_is_refused():
    device = chip(2, None, detectors={"kind": "click", "min_photons": 2})
    with pytest.raises(LimitError, match="min_photons"):
        qrc.exact(device, qrc.Circuits(unitary=SPLITTER))
    with pytest.raises(LimitError, match="none of"):
        qrc.sample(device, qrc.Circuits(unitary=SPLITTER), 10)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"sources": {"schmidt_number": 1.2}}, "schmidt_number has no meaning"),
        ({"sources": {"squeezing_levels": [0, 1]}}, "squeezing_levels has no meaning"),
        ({"sources": {"squeezing_scale": 0}}, "squeezing_scale has no meaning"),
        ({"sources": {"kind": "single-mode", "g2": 0.1}}, "g2 has no meaning"),
        ({"loops": {"delays": [1]}}, "single-photon"),
        ({"detectors": {"min_photons": 4}}, "at most 3 counts"),
    ],
)
def test_keys_that_cannot_apply_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        chip(**tables)


@pytest.mark.parametrize("key", ["crosstalk", "afterpulsing"])
def test_exact_values_name_what_they_would_leave_out(key):
    device = chip(detectors={key: 0.05, "min_photons": 4})
    with pytest.raises(InputError, match=f"detectors.{key}"):
        qrc.exact(device, qrc.Circuits(unitary=U))
    assert qrc.sample(device, qrc.Circuits(unitary=U), 50, seed=1).pattern.sum(axis=1).min() == 4


def test_the_sources_cannot_be_set():
    X = np.linspace(0, 1, 8)[:, None]
    with pytest.raises(InputError, match="no squeezing to set"):
        qrc.exact(chip(), qrc.Circuits([0.1, 0, 0], unitary=U))
    with pytest.raises(InputError, match="need squeezing"):
        qrc.exact("sim5", qrc.Circuits(unitary=U))
    with pytest.raises(InputError, match='kind = "phase"'):
        qrc.Reservoir(chip(), encoding="squeezing").fit(X)
    with pytest.raises(InputError, match=r"encoding\.squeezing"):
        qrc.Reservoir(chip(), encoding={"squeezing": 0.5}).fit(X)


def test_many_inputs_all_reach_the_photons():
    X = np.random.default_rng(0).random((200, 40))
    reservoir = qrc.Reservoir(chip(12, [0, 2, 4]), shots=None, max_order=2, seed=1).fit(X)
    moved = reservoir.transform(0.5 + 0.1 * np.eye(40)) - reservoir.transform(np.full((1, 40), 0.5))
    assert abs(moved).max(axis=1).min() > 1e-5


def test_controls_keep_the_mean_photons_and_the_post_selection():
    device = chip(sources={"g2": 0.1}, transmission={"input": 0.5}, detectors={"min_photons": 2})
    circuits = as_sent(device, qrc.Circuits(unitary=U))
    photons = exact_features(device.unselected(), circuits, 1).sum()
    assert kinds_for(device) == ("coherent", "thermal", "distinguishable")
    for kind in kinds_for(device):
        control, own = classical_light(device, circuits, kind)
        assert control.detectors.min_photons == 2
        assert exact_features(control.unselected(), own, 1).sum() == pytest.approx(photons)
    assert control.sources.visibility == (0,)


def test_post_selection_is_part_of_a_chips_identity():
    one, other = (ChipIdentity.of(chip(detectors={"min_photons": n})) for n in (0, 3))
    assert one.feature_differences(other) == {"detectors.min_photons": (0, 3)}
