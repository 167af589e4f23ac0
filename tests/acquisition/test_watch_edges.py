"""The watch where it has little to go on: the first jobs, dim circuits and interrupted commands."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import unitary_group

import photonqrc as qrc
from photonqrc.acquisition.loop import Loop
from photonqrc.spec.profile import load_profile
from tests.acquisition.faulty_chip import Chip, detector_leap, latched, leap, shutter, silent
from tests.acquisition.test_watch import (  # noqa: F401
    NOMINAL,
    TRUTH,
    acquire,
    assert_rerun_is_clean,
    in_scratch,
    marked_jobs,
    stopped,
)
from tests.acquisition.watch_measures import draw_case, false_alarm, strike

CLICKS = {"kind": "click"}


def bench(layout, **imperfections):
    """A lossless profile of four modes, and the chip that is behind it."""
    profile = load_profile({"name": "bench", "driver": "faulty", "modes": 4, **layout})
    return profile, profile.changed(driver="simulator", **imperfections)


def random_circuits(inputs=12):
    rng = np.random.default_rng(3)
    unitary = unitary_group.rvs(4, inputs, random_state=rng)
    return qrc.Circuits(rng.uniform(0.3, 0.8, (inputs, 4)), unitary=unitary)


def source_by_source(inputs=16):
    return qrc.Circuits(0.6 * np.eye(4)[np.arange(inputs) % 4], unitary=np.eye(4))


def take(chip, profile, circuits, seed=1):
    return chip.acquire("run.zarr", profile, circuits=circuits, shots=3_000, seed=seed)


def assert_stopped(chip, profile, circuits, words, most=5):
    with pytest.raises(qrc.RunStopped, match=words):
        take(chip, profile, circuits)
    assert marked_jobs() >= chip.spoilt
    assert len(marked_jobs()) <= most


def flood(shots, mode, chip):
    shots[:] = 1


@pytest.mark.parametrize(
    ("layout", "fault", "words"),
    [({}, leap, "far too high from the start"), ({"detectors": CLICKS}, flood, "flooded")],
)
def test_more_light_than_the_sources_can_give_is_found_from_the_first_job(layout, fault, words):
    profile, truth = bench(layout, transmission={"output": 0.3})
    assert_stopped(Chip(truth, fault), profile, random_circuits(), words)


@pytest.mark.parametrize("layout", [{}, {"detectors": CLICKS}])
def test_a_lossless_chip_that_squeezes_too_much_is_no_fault(layout):
    profile, truth = bench(layout, sources={"squeezing_scale": 1.28})
    assert not take(Chip(truth), profile, random_circuits(6)).stored.excluded.any()


def test_a_shutter_from_the_first_job_is_found_in_small_jobs():
    chip = Chip(TRUTH.with_imperfections({"detectors.dark_counts": (0.01,)}), shutter)
    assert stopped(chip, shots=1_000).startswith("No light arrived from the start")
    assert marked_jobs() == chip.struck
    assert len(chip.struck) <= 5


def test_a_detector_that_goes_silent_in_the_second_job_on_an_unknown_mesh():
    offsets = np.random.default_rng(4).uniform(0, 6, 12).tolist()
    profile, truth = bench({"mesh": {}}, mesh={"phase_offsets": offsets})
    chip = Chip(truth.changed(transmission={"output": 0.2}), silent, 1, mode=2, has_queue=True)
    assert_stopped(chip, profile, random_circuits(), r"Detector 2 went silent in .* id 1\)")


def test_a_leap_of_a_detector_that_only_some_circuits_light():
    offsets = np.random.default_rng(4).uniform(0, 6, 12).tolist()
    profile, truth = bench({"mesh": {}}, mesh={"phase_offsets": offsets})
    chip = Chip(truth.changed(transmission={"output": 0.1}), detector_leap, 6, mode=1)
    assert_stopped(chip, profile, source_by_source(), "jumped", most=8)


def test_dim_circuits_do_not_pass_for_the_end_of_a_fault():
    def on_and_off(shots, mode, chip):
        (latched if len(chip.results) == 4 else detector_leap)(shots, mode, chip)

    profile, truth = bench({"detectors": CLICKS}, transmission={"output": 0.1})
    assert_stopped(Chip(truth, on_and_off, 4), profile, random_circuits(), "Detector 0 latched")


def test_too_much_light_is_not_blamed_on_its_brightest_detector():
    profile, truth = bench({"detectors": CLICKS}, transmission={"output": [0.9, 0.1, 0.1, 0.1]})
    circuits = qrc.Circuits(np.full((10, 4), 1.0), unitary=np.eye(4))
    with pytest.raises(qrc.RunStopped, match="The count rates jumped") as stop:
        take(Chip(truth, leap, 4), profile, circuits)
    assert "--exclude-mode" not in str(stop.value)


@pytest.mark.parametrize(
    ("layout", "imperfections", "seed"),
    [
        ({"detectors": CLICKS | {"pixels": [4, 4, 1, 1]}}, {"transmission": {"output": 0.6}}, 12),
        ({"detectors": CLICKS}, {"transmission": {"output": [0.6, 0.6, 0.2, 0.2]}}, 12),
        ({}, {"transmission": {"output": [0.03, 0.3, 0.1, 0.2]}}, 9),
        ({}, {"transmission": {"output": [0.03, 0.3, 0.1, 0.2]}}, 8),
    ],
)
def test_a_scan_that_reaches_a_weak_source_is_no_shutter(layout, imperfections, seed):
    profile, truth = bench(layout, **imperfections)
    assert not take(Chip(truth), profile, source_by_source(), seed).stored.excluded.any()


@pytest.mark.parametrize(
    ("seed", "words"),
    [
        (5035, "probes, 1,000 shots"),  # unequal detectors, which must not add up to a leap
        (7075, "5 modes, scan"),  # a detector with no dark counts that is left dark for long
        (9087, "x8, scan"),  # two of those
        (9139, "probes, 100,000 shots"),  # a dim circuit after bright ones
    ],
)
def test_healthy_runs_that_resemble_a_fault(seed, words):
    case = draw_case(seed, shots=(100, 1_000, 10_000) * 3 + (100_000,), jobs=(10, 40))
    assert words in case.name
    assert false_alarm(case, Path("run.zarr")) is None


def test_a_rerun_takes_no_dark_pair_of_detectors_for_a_second_fault():
    case = draw_case(10113, shots=(3_000, 10_000, 10_000), jobs=(10, 30))
    assert "x8, probes" in case.name
    assert strike(case, latched, Path("run.zarr")).ends_clean


def test_a_silent_detector_among_circuits_that_are_all_alike():
    case = draw_case(8006, shots=(3_000, 10_000, 10_000), jobs=(10, 30))
    assert "with a mesh, encoding" in case.name
    outcome = strike(case, silent, Path("run.zarr"))
    assert (outcome.wasted <= 5, outcome.ends_clean) == (True, True)


def test_two_partners_that_dim_together_are_no_faulty_detector():
    def light_moves(shots, mode, chip):
        shots[:, [0, 1, 4, 5]] = shots[:, [1, 0, 5, 4]]

    squeezing = np.tile([1, 0, 1, 1], (12, 1))
    chip = Chip(load_profile("x8-sim"), light_moves, 8)
    run = take(chip, NOMINAL, qrc.Circuits(squeezing, unitary=np.eye(4)))
    assert not run.stored.excluded.any()


@pytest.mark.parametrize(
    ("fault", "start", "collect"), [(shutter, 0, "run"), (shutter, 0, "cancel"), (silent, 5, "run")]
)
def test_jobs_that_are_out_at_ctrl_c_are_judged_with_the_fault_in_mind(fault, start, collect):
    def interrupt(loop):
        if loop._jobs.watch.has_found_fault:
            raise KeyboardInterrupt
        return True

    chip = Chip(TRUTH, fault, start, mode=5, has_queue=True, jobs_in_flight=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loop, "_may_send", interrupt)
        # As with --detach, jobs are out beyond the one that shows the fault.
        patch.setattr(Loop, "_most_in_flight", lambda _: 2)
        with pytest.raises(KeyboardInterrupt):
            acquire(chip, shots=300 if fault is shutter else 3_000)
    assert len(chip.struck - marked_jobs()) == 1
    shots, sent = 300 if fault is shutter else 3_000, len(chip.results)
    if collect == "run":
        stopped(chip, shots=shots)
    else:
        with chip.plugged_in(), pytest.warns(UserWarning, match="marked as bad"):
            qrc.cancel_jobs("run.zarr")
    assert marked_jobs() >= chip.struck
    assert len(chip.results) <= sent + 1
    assert_rerun_is_clean(chip, shots=shots)
