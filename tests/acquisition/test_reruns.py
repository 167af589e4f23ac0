import numba
import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.devices import simulator
from photonqrc.errors import InputError, StoreError
from photonqrc.store.writer import RunWriter
from tests.acquisition.runs import SMALL, stored_rows


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.zarr"


def test_a_rerun_collects_only_what_is_missing(out):
    assert qrc.acquire(SMALL, out).shots_new == 12_000
    first = stored_rows(out)
    assert qrc.acquire(SMALL, out).shots_new == 0
    assert qrc.acquire(SMALL, out, shots=500).shots_new == 0
    assert np.array_equal(stored_rows(out), first)

    run = qrc.acquire(SMALL, out, shots=2000)
    assert run.shots_new == 12_000
    assert run.shots_stored.tolist() == [2000] * 12
    old, new = np.split(stored_rows(out), [len(first)])
    assert np.array_equal(old, first)
    assert not np.array_equal(new, first)


def test_counts_do_not_depend_on_threads_batches_or_interruptions(tmp_path, monkeypatch):
    for shots in (1000, 3000):
        qrc.acquire(SMALL, tmp_path / "whole", shots=shots)

    monkeypatch.setattr(simulator, "COUNTS_PER_JOB", 1)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    collect, calls = simulator.Simulator.collect, iter(range(100))

    def interrupted(device, job_id):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return collect(device, job_id)

    monkeypatch.setattr(simulator.Simulator, "collect", interrupted)
    with pytest.raises(KeyboardInterrupt):
        qrc.acquire(SMALL, tmp_path / "broken")
    half_done = qrc.open_run(tmp_path / "broken").features()["mean"]
    assert half_done.notnull().all("feature").values.tolist() == [True] * 5 + [False] * 7
    qrc.acquire(SMALL, tmp_path / "broken", shots=3000)
    assert np.array_equal(stored_rows(tmp_path / "broken"), stored_rows(tmp_path / "whole"))


def test_the_present_number_of_shots_is_the_goal(out, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(simulator.Simulator, "collect", interrupted)
        qrc.acquire(SMALL, out, shots=10**9)
    facts = qrc.run_info(qrc.acquire(SMALL, out))
    assert (facts["complete"], facts["shots_asked"], facts["shots_most"]) == (True, 1000, 1000)
    qrc.acquire(SMALL, out.with_name("unbroken"))
    assert np.array_equal(stored_rows(out), stored_rows(out.with_name("unbroken")))


def test_a_seed_left_out_is_drawn_once(tmp_path, out):
    unseeded = SMALL | {"seed": None}
    seed = qrc.acquire(unseeded, out).setup.record.seed
    assert qrc.acquire(unseeded, out, shots=1500).setup.record.seed == seed
    assert qrc.acquire(unseeded, tmp_path / "other").setup.record.seed != seed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"device": "sim5-lossy"}, r"device.transmission.input was 1.0 and is now \[0.88"),
        ({"encoding": {"max_r": 0.2}}, "encoding.max_r was not set and is now 0.2"),
        ({"unitary": "identity"}, "differ in their unitary"),
        ({"data": {"task": "polynomial", "train": 9, "test": 4}}, "12 inputs .* now 13"),
    ],
)
def test_a_different_experiment_is_refused_with_what_differs(out, change, message):
    qrc.acquire(SMALL, out)
    before = stored_rows(out)
    with pytest.raises(InputError, match=message):
        qrc.acquire(SMALL | change, out, shots=5000)
    assert np.array_equal(stored_rows(out), before)


def table(path, rows, **data):
    lines = [f"{a},{b},{a * b + 1},{'uv'[int(a > 0.5)]}" for a, b in rows.tolist()]
    path.write_text("\n".join(["a,b,y,label", *lines]))
    return SMALL | {"data": {"file": path, "columns": ["a", "b"], **data}}


def test_targets_are_no_part_of_a_run_but_inputs_are(tmp_path, out):
    rows, path = np.random.default_rng(1).random((20, 2)), tmp_path / "table.csv"
    qrc.acquire(table(path, rows), out)
    for target in ("y", "label"):
        run = qrc.acquire(table(path, rows, target=target), out)
        assert (run.shots_new, run.examples.targets.names) == (0, (target,))
    rows[3, 0] += 1e-6
    with pytest.raises(InputError, match="the first being input 3"):
        qrc.acquire(table(path, rows), out)


def test_new_inputs_go_through_an_earlier_reservoir(tmp_path, out):
    rows = np.random.default_rng(2).random((20, 2))
    first = qrc.acquire(table(tmp_path / "old.csv", rows), out)
    again = table(tmp_path / "new.csv", rows[[4, 9]]) | {"reservoir": out, "seed": 77}
    second = qrc.acquire(again, tmp_path / "new.zarr")
    assert second.exact().values == pytest.approx(first.exact().values[[4, 9]], rel=1e-12)


def test_a_second_writer_is_refused(out):
    qrc.acquire(SMALL, out)
    with RunWriter(out), pytest.raises(StoreError, match="another writer"):
        qrc.acquire(SMALL, out, shots=2000)


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(qrc.PhotonQRCError):
        qrc.acquire(SMALL, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_dry_run_and_a_real_one_never_mix(tmp_path, out):
    qrc.acquire(SMALL, out)
    dry = qrc.acquire(SMALL, out, shots=2000, dry_run=True)
    assert dry.path == tmp_path / "run.dry-run.zarr"
    assert qrc.open_run(out).shots_stored.max() == 1000
    with pytest.raises(InputError, match="it is a dry run"):
        qrc.acquire(SMALL, dry.path, shots=3000)


def test_exact_features_come_from_the_run_and_not_from_todays_files(tmp_path, out):
    device = tmp_path / "chip.toml"
    device.write_text('driver = "simulator"\nmodes = 5\ntransmission.output = 0.5')
    run = qrc.acquire(SMALL | {"unitary": "identity"}, out, device=device)
    device.unlink()
    expected = 0.5 * np.sinh(run.examples.inputs * 2.6 * np.log(10) / 20) ** 2
    assert qrc.open_run(out).exact(1).values == pytest.approx(expected, rel=1e-12)


def test_what_a_simulator_accepts_is_no_part_of_a_run(out):
    def chip(**sources):
        return {"driver": "simulator", "modes": 4, "sources": sources}

    experiment = SMALL | {"encoding": {"kind": "phase", "squeezing": [0.5, 0, 0.5, 0]}}
    qrc.acquire(experiment, out, device=chip())
    stricter = chip(squeezing_levels=[0, 0.5], injects_states=False)
    assert qrc.acquire(experiment, out, device=stricter, shots=1500).shots_new == 6000


def test_a_moved_table_is_not_blamed_for_other_values(tmp_path, out):
    rows = np.random.default_rng(1).random((20, 2))
    qrc.acquire(table(tmp_path / "table.csv", rows), out)
    (tmp_path / "moved").mkdir()
    with pytest.raises(InputError, match="other values are in 20 inputs") as refusal:
        qrc.acquire(table(tmp_path / "moved/table.csv", rows / 2), out)
    assert "data.file" not in str(refusal.value)


def test_a_run_goes_on_after_its_built_in_profile_is_corrected(tmp_path, out):
    experiment = SMALL | {"device": "x8-sim", "data": {"task": "surface", "train": 8, "test": 4}}
    before = qrc.load_profile("x8-sim").with_imperfections({"sources.schmidt_number": (1.23,)})
    qrc.acquire(experiment, out, device=before.kept_in(None))
    run = qrc.acquire(experiment, out, shots=2000)
    assert (run.shots_new, run.profile.sources.schmidt_number) == (12_000, (1.23,))
    later = qrc.acquire(experiment | {"reservoir": out, "shots": 2000}, tmp_path / "later")
    assert len(qrc.predict(qrc.train(run, baselines=False), later)) == 12


def test_no_run_is_made_inside_another(out):
    qrc.acquire(SMALL, out)
    with pytest.raises(StoreError, match="inside the stored run"):
        qrc.acquire(SMALL, out / "inner.zarr")
