import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.calibration.sources.characterize import characterize
from photonqrc.calibration.sources.counts import gather
from photonqrc.calibration.sources.fit import Source
from photonqrc.errors import InputError
from photonqrc.model.unitary import haar_unitary
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import load_profile
from tests.acquisition.runs import SMALL
from tests.calibration.hidden_chips import shots_of
from tests.commands import as_json, invoke


def chip_of(modes, paired=False, schmidt=1.2, transmission=0.3, **detectors):
    sources = {"kind": "two-mode" if paired else "single-mode", "schmidt_number": schmidt}
    settings = {"sources": sources, "transmission": {"output": transmission}}
    return load_profile({"driver": "simulator", "modes": modes, "detectors": detectors} | settings)


def counts_of(chip, r=1.0, shots=300_000, seed=0, unitary=None):
    unitary = np.eye(chip.n_sources) if unitary is None else unitary
    return shots_of(chip, Circuits(np.full((1, chip.n_sources), r), unitary=unitary), shots, seed)


@pytest.fixture
def imported(tmp_path):
    def run(*inputs):
        for k, shots in enumerate(inputs):
            np.save(
                tmp_path / f"{k}.npy", shots.shots().values if hasattr(shots, "shots") else shots
            )
        return qrc.import_shots(tmp_path / "*.npy", tmp_path / "run.zarr", progress=False).path

    return run


def assert_near(result, **truth):
    for name, value in truth.items():
        assert (abs(result[name] - value) < 4 * result[f"{name}_stderr"]).all(), name


def test_borealis(public_data, tmp_path):
    run = tmp_path / "borealis.zarr"
    as_json("import", public_data / "borealis/QCS_SV_r0.978.csv", "--out", run)
    modes = as_json("characterize", run)["modes"]
    found = {name: [mode[name] for mode in modes] for name in modes[0]}
    assert found["mean"] == pytest.approx([292_961 / 993_000, 245_948 / 993_000])
    assert found["g2"] == pytest.approx([3.51, 3.48], abs=0.005)
    assert found["r"] == pytest.approx([0.978, 0.978], rel=0.05)
    assert found["transmission"] == pytest.approx([0.207, 0.168], abs=0.002)
    assert found["schmidt_number"] == pytest.approx([1.147, 1.147], abs=0.01)
    assert found["one_schmidt_r"] == pytest.approx([1.096, 1.120], abs=0.002)
    assert found["one_schmidt_p_value"][0] < 1e-6 < 0.01 < found["p_value"][0]
    assert "One Schmidt mode does not fit" in invoke("characterize", run).stdout


@pytest.mark.parametrize("detectors", [1, 2])
def test_errors_and_goodness_of_fit_are_calibrated(detectors):
    chip, scores, p_values = chip_of(detectors, detectors == 2, saturation=5), [], []
    for seed in range(20):
        table = gather(counts_of(chip, shots=10**7, seed=seed)).table(tuple(range(detectors)))
        fit, _ = Source(table, np.zeros(detectors), np.zeros(detectors)).fit()
        estimates = zip(
            (fit.r, fit.schmidt_number, fit.transmission[-1]), (1, 1.2, 0.3), strict=True
        )
        scores.append([(value - truth) / stderr for (value, stderr), truth in estimates])
        p_values.append(fit.p_value)
    assert np.sqrt(np.square(scores).mean(axis=0)) == pytest.approx(1, abs=0.4)
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.2)


def test_imported_pairs_are_recognized(imported):
    chip = chip_of(4, True, schmidt=1.0, transmission=[0.3, 0.5, 0.3, 0.5])
    result = characterize(imported(counts_of(chip)))
    assert result.sources == "two-mode"
    eta = np.array([0.3, 0.5, 0.3, 0.5])
    assert_near(result, r=1, transmission=eta, g2=2, mean=eta * np.sinh(1) ** 2)
    assert_near(result, noise_reduction=1 - eta[:2])
    assert result.drift_p_value > 0.01


def test_imported_shots_of_a_mixing_circuit_are_not_fitted(imported):
    run = imported(counts_of(chip_of(3), unitary=haar_unitary(3, np.random.default_rng(0))))
    result = characterize(run)
    assert result.r.isnull().all()
    assert result.g2.notnull().all()
    assert "linked" in result.remark.values[0]


def test_a_run_that_mixes_gives_mean_and_g2_only(tmp_path):
    run = qrc.acquire(SMALL | {"shots": 100_000}, tmp_path / "run.zarr")
    modes = as_json("characterize", run.path, "--input", 3)["modes"]
    assert [mode["mean"] for mode in modes] == pytest.approx(run.features()["mean"][3, :5].values)
    assert all(m["r"] is None and m["g2"] > 0 and "mixes" in m["remark"] for m in modes)
    assert "Only 1 of the run's 12 circuits" in invoke("characterize", run.path).stdout
    for options in ({"pool": True}, {"input": 12}, {"sources": "three-mode"}):
        with pytest.raises(InputError):
            characterize(run, **options)


@pytest.mark.parametrize("device", ["x8-sim", "sim5-lossy"])
def test_a_calibration_s_probes_give_every_source(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chip = load_profile(device)
    shots = 10**7 if chip.paired else 10**10
    qrc.calibrate(device, shots=shots, out="probes.zarr", progress=False)
    result = characterize("probes.zarr")
    assert result.source.values.tolist() == (np.arange(chip.modes) % chip.n_sources).tolist()
    overall = np.multiply(chip.transmission.input, chip.transmission.output)
    assert_near(result, r=result.asked_r, transmission=overall)
    assert_near(result, schmidt_number=chip.sources.schmidt_number[0])
    assert result.dark_counts.values == pytest.approx(chip.detectors.dark_counts[0], rel=0.1)
    assert invoke("characterize", "probes.zarr").stdout.split()[:3] == ["mode", "circuit", "source"]


def test_inputs_are_pooled_only_on_request(imported):
    chip = chip_of(1)
    run = imported(counts_of(chip, shots=2000), counts_of(chip, 0.5, 1000))
    assert characterize(run).shots == 2000
    assert characterize(run, input=1).shots == 1000
    assert characterize(run, pool=True).shots == 3000


@pytest.mark.parametrize(
    ("counts", "why"),
    [
        (lambda: counts_of(chip_of(1, kind="click")), "no count is above 1"),
        (lambda: counts_of(chip_of(1, transmission=0.05), r=0.3), "too few for this light"),
        (lambda: counts_of(chip_of(1), shots=100), "too few"),
        (lambda: np.zeros((100, 1), int), "no light"),
    ],
)
def test_what_the_shots_do_not_determine_is_not_given(imported, counts, why):
    (mode,) = as_json("characterize", imported(counts()))["modes"]
    assert (mode["r"], mode["transmission"], mode["schmidt_number"]) == (None, None, None)
    assert why in mode["remark"]


def test_clicks_of_a_pair_fix_one_schmidt_mode(imported):
    result = characterize(imported(counts_of(chip_of(2, True, schmidt=1.0, kind="click"))))
    assert result.r.isnull().all()
    assert_near(result, one_schmidt_r=1, one_schmidt_transmission=0.3)


def test_light_of_another_kind_is_said_not_to_fit(imported):
    result = characterize(imported(np.random.default_rng(0).poisson(0.5, (100_000, 1))))
    assert "does not fit" in result.remark.item()


def test_drift_within_a_file_is_found(imported):
    shots = counts_of(chip_of(1)).shots().values
    fading = np.random.default_rng(0).binomial(shots, np.linspace(1, 0.9, len(shots))[:, None])
    result = characterize(imported(fading))
    assert result.drift_p_value < 1e-6
    assert "trend of -" in result.drift
