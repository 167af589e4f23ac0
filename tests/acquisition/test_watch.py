"""The watch on a run: what stops it, what does not, and what is left afterwards."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.acquisition.health.watch import Watch
from photonqrc.spec.profile import load_profile
from photonqrc.store.writer import RunWriter
from tests.acquisition.faulty_chip import (
    Chip,
    Driver,
    detector_leap,
    latched,
    leap,
    shutter,
    silent,
)
from tests.acquisition.watch_measures import draw_case, false_alarm, strike

#: What the lab believes: no loss, no dark counts and a mesh with no offsets.
NOMINAL = load_profile("x8-sim").nominal().changed(name="bench", driver="faulty", twin_of=None)
STATED = load_profile("x8-sim").changed(name="bench", driver="faulty", twin_of=None)
TRUTH = load_profile("x8-sim").changed(
    mesh={"phase_offsets": np.random.default_rng(1).uniform(0, 6, 12).tolist()}
)
JOBS, SHOTS = 14, 3_000
EXPERIMENT = {
    "X": np.random.default_rng(2).random((JOBS, 2)),
    "encoding": {"kind": "phase"},
    "shots": SHOTS,
    "seed": 1,
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def acquire(chip, profile=NOMINAL, **options):
    return chip.acquire("run.zarr", profile, **EXPERIMENT | options)


def stopped(chip, profile=NOMINAL, **options):
    with pytest.raises(qrc.RunStopped) as stop:
        acquire(chip, profile, **options)
    return str(stop.value)


def marked_jobs():
    stored = qrc.open_run("run.zarr").stored
    return set(stored.blocks.job_id[stored.excluded])


def assert_rerun_is_clean(chip, profile=NOMINAL, shots=SHOTS):
    chip.fault = None
    stored = acquire(chip, profile, shots=shots).stored
    assert (stored.shots_good() == shots).all()
    assert not chip.struck & set(stored.blocks.job_id[~stored.excluded])
    assert len(set(stored.blocks.job_id)) == len(chip.results)


@pytest.mark.parametrize(
    ("fault", "start", "has_queue", "words"),
    [
        (silent, 6, True, "Detector 5 went silent in"),
        (silent, 1, False, "Detector 5 went silent in"),
        (silent, 0, True, "Detector 5 was silent from the start"),
        (silent, JOBS - 1, False, "Detector 5 went silent in"),
        (latched, 3, False, "Detector 5 latched high in"),
        (latched, 0, True, "Detector 5 latched high from the start"),
        (shutter, 1, True, "The light went out in"),
        (shutter, JOBS - 1, True, "The light went out in"),
        (leap, 1, True, "The count rates jumped in"),
        (leap, 7, False, "The count rates jumped in"),
        (detector_leap, 5, True, "The rate of detector 5 jumped in"),
    ],
)
def test_a_fault_stops_the_run_and_a_rerun_retakes_its_shots(fault, start, has_queue, words):
    chip = Chip(TRUTH, fault, start, mode=5, has_queue=has_queue)
    message = stopped(chip)
    blocks = qrc.open_run("run.zarr").stored.blocks
    assert message.startswith(words)
    assert f"{blocks.submitted[start].item():%Y-%m-%dT%H:%M:%S}Z" in message
    assert f"(input {blocks.circuit[start]}, id {start})" in message
    assert marked_jobs() == chip.struck
    assert len(chip.struck) <= 5
    assert_rerun_is_clean(chip)


@pytest.mark.parametrize(
    ("profile", "shots", "dark_counts"),
    [(NOMINAL, 20_000, 0.01), (NOMINAL, 300, 0), (STATED, 1_000, 0.01)],
)
def test_a_pump_that_is_shuttered_from_the_start(profile, shots, dark_counts):
    truth = TRUTH.with_imperfections({"detectors.dark_counts": (dark_counts,)})
    chip = Chip(truth, shutter, has_queue=True)
    assert stopped(chip, profile, shots=shots).startswith("No light arrived from the start")
    assert marked_jobs() == chip.struck
    assert len(chip.struck) <= 5
    assert_rerun_is_clean(chip, profile, shots)


def test_light_as_weak_as_those_dark_counts_is_told_from_them():
    weak = {"detectors.dark_counts": (0.0,), "transmission.output": (0.03,)}
    run = acquire(Chip(TRUTH.with_imperfections(weak)), shots=20_000)
    assert sum(qrc.run_info(run)["rates"]) == pytest.approx(0.08, rel=0.4)


def test_a_shutter_is_seen_under_dark_counts_that_exceed_the_light():
    chip = Chip(TRUTH.with_imperfections({"transmission.output": (0.06,)}), shutter, 6)
    chip.truth = chip.truth.with_imperfections({"detectors.dark_counts": (0.04,)})
    assert stopped(chip, shots=50_000).startswith("The light went out")
    assert marked_jobs() == chip.struck
    assert len(chip.struck) <= 5


def test_rates_far_above_the_profile_from_the_start():
    assert stopped(Chip(TRUTH, leap), STATED).startswith("The count rates were far too high")


@pytest.mark.parametrize(
    ("fault", "start", "stop"),
    [(silent, 5.8, np.inf), (shutter, JOBS - 0.3, np.inf), (shutter, 4.6, 5), (leap, 4, 5.2)],
)
def test_a_job_that_is_partly_bad_is_marked(fault, start, stop):
    chip = Chip(TRUTH, fault, start, stop, has_queue=True)
    stopped(chip)
    assert marked_jobs() >= chip.struck
    assert_rerun_is_clean(chip)


def test_a_rerun_knows_the_earlier_rates():
    chip = Chip(TRUTH)
    acquire(chip)
    chip.fault = leap
    assert stopped(chip, shots=2 * SHOTS).startswith("The count rates jumped")
    assert marked_jobs() == chip.struck

    # With the fault still there, a rerun risks one job at a time.
    before = len(chip.results)
    stopped(chip, shots=2 * SHOTS)
    assert len(chip.results) - before == 1
    assert_rerun_is_clean(chip, shots=2 * SHOTS)


@pytest.mark.parametrize("collect", ["run", "cancel"])
def test_a_passing_fault_in_detached_jobs_marks_only_its_own(collect):
    chip = Chip(TRUTH, silent, 4, 8, mode=2)
    acquire(chip, detach=True)
    said = "Detector 2 went silent in .* id 4.*, until .* id 7"
    if collect == "run":
        assert re.match(said, stopped(chip))
    else:
        with chip.plugged_in(), pytest.warns(UserWarning, match=said):
            assert qrc.cancel_jobs("run.zarr").collected == JOBS
    assert marked_jobs() == chip.struck == {"4", "5", "6", "7"}
    assert_rerun_is_clean(chip)


def test_a_shutter_that_opens_late_condemns_the_jobs_before():
    chip = Chip(TRUTH, shutter, 0, 2)
    stopped(chip, shots=1_000)
    assert_rerun_is_clean(chip, shots=1_000)


def test_a_job_that_is_collected_late_does_not_hide_the_onset(monkeypatch):
    collect, delayed = Driver.collect, []

    def late(driver, job_id):
        if job_id == "4" and not delayed:
            return delayed.append(job_id)
        return collect(driver, job_id)

    monkeypatch.setattr(Driver, "collect", late)
    chip = Chip(TRUTH, leap, 7)
    stopped(chip)
    assert_rerun_is_clean(chip)


def test_jobs_of_several_circuits():
    chip = Chip(TRUTH, latched, 2, circuits_a_job=3, jobs_in_flight=1)
    assert "9,000 shots of 1 job" in stopped(chip)
    assert_rerun_is_clean(chip)


def test_bad_shots_are_marked_in_the_commit_that_stores_them(monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Watch, "conclude", crash)
    monkeypatch.setattr(RunWriter, "amend", crash)
    chip = Chip(TRUTH, silent, JOBS - 1)
    with pytest.raises(KeyboardInterrupt):
        acquire(chip)
    assert marked_jobs() == chip.struck


def test_calibration_probes_are_watched():
    chip = Chip(TRUTH, shutter, 12)
    with chip.plugged_in(), pytest.raises(qrc.RunStopped, match=r"light went out .*\(probe"):
        qrc.calibrate(NOMINAL, 150_000, "run.zarr", yes=True, progress=False)
    assert marked_jobs() >= chip.struck
    assert len(marked_jobs()) <= 5


def test_a_detector_that_is_known_to_be_dead_can_be_excluded():
    chip = Chip(TRUTH, silent, 5, mode=3)
    assert "add --exclude-mode 3" in stopped(chip)
    run = acquire(chip, exclude_modes=[3])
    assert (run.modes, run.stored.excluded.any()) == ((0, 1, 2, 4, 5, 6, 7), False)
    assert len(chip.results) == JOBS

    # The run remembers, and the other detectors are still watched.
    chip.mode, chip.start = [3, 6], JOBS + 3
    assert stopped(chip, shots=2 * SHOTS).startswith("Detector 6 went silent")


@pytest.mark.parametrize("modes", [[8], [-1], ["3"], range(8)])
def test_a_detector_that_cannot_be_excluded_is_refused_before_any_job(modes, tmp_path):
    chip = Chip(TRUTH)
    with pytest.raises(qrc.InputError, match="detector"):
        acquire(chip, exclude_modes=modes)
    assert (chip.results, list(tmp_path.iterdir())) == ([], [])


def test_the_watch_can_be_switched_off():
    facts = qrc.run_info(acquire(Chip(TRUTH, shutter, 3), watch=False))
    assert (facts["complete"], facts["shots_excluded"]) == (True, 0)


def test_dark_circuits_and_ports_with_no_source_are_no_fault():
    """With no dark counts either, so most detectors never fire."""
    profile = load_profile({"driver": "faulty", "modes": 5, "sources": {"ports": [0, 1]}})
    truth = profile.changed(driver="simulator", transmission={"output": 0.2})
    squeezing = np.tile([[0, 0], [0, 0], [0.7, 0], [0, 0.1], [0, 0]], (4, 1))
    for name, r in {"mixed": squeezing, "dark": 0 * squeezing[:8]}.items():
        circuits = qrc.Circuits(r, unitary=np.eye(5))
        run = Chip(truth).acquire(name, profile, circuits=circuits, shots=SHOTS, seed=1)
        assert qrc.run_info(run)["rates"][2:] == [0, 0, 0]


def test_bright_coherent_light_on_click_detectors_is_no_latch():
    profile = load_profile({"driver": "faulty", "modes": 3, "detectors": {"kind": "click"}})
    circuits = qrc.Circuits(np.zeros((6, 3)), unitary=np.eye(3), displacement=[4, 0.3, 0.3])
    chip = Chip(profile.changed(driver="simulator"))
    run = chip.acquire("run.zarr", profile, circuits=circuits, shots=SHOTS, seed=1)
    assert qrc.run_info(run)["rates"][0] == 1


def test_glitches_and_shots_in_sorted_order_are_no_fault():
    def sort(shots, mode, chip):
        shots[:] = shots[np.argsort(shots.sum(axis=1))]

    def glitch(shots, mode, chip):
        shots[-1, mode] = 1000

    unbounded = TRUTH.changed(detectors={"dark_counts": 0.01})
    for oddity, start, stop in ((sort, 0, np.inf), (glitch, 9, 10)):
        Chip(unbounded, oddity, start, stop).acquire(oddity.__name__, NOMINAL, **EXPERIMENT)
        assert not qrc.open_run(oddity.__name__).stored.excluded.any()


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_healthy_chips_are_not_stopped(tmp_path_factory, seed):
    case = draw_case(seed, shots=(10, 100, 3_000), jobs=(8, 20), works=("encoding", "scan"))
    assert false_alarm(case, tmp_path_factory.mktemp("healthy") / "run.zarr") is None, case.name


@pytest.mark.parametrize(("seed", "fault"), list(enumerate([silent, latched, shutter, leap])))
def test_a_fault_at_a_random_job_wastes_at_most_five(seed, fault, tmp_path):
    case = draw_case(seed, shots=(10_000,), jobs=(10, 14), works=("random circuits",))
    outcome = strike(case._replace(chip=replace(case.chip, drift=0)), fault, tmp_path / "run.zarr")
    assert outcome.message is not None, case.name
    assert outcome.wasted <= 5
    assert outcome.ends_clean
