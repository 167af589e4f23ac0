"""Checks that a driver keeps the device contract, for its own tests.

    @pytest.mark.parametrize("check", CHECKS)
    def test_conforms(check):
        check(load_profile("my-chip.toml"))

Each check opens the profile's driver and raises `Nonconforming` with what is wrong. They send real
jobs: eight at most, of up to `SHOTS` shots per circuit.

>>> for check in qrc.CHECKS:
...     check(qrc.load_profile("sim5"))
>>> qrc.CHECKS[0].__name__
'check_description'
"""

import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.counts.estimate import estimate
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.devices.contract import Device, JobFailed, JobUnknown, PassingFault, open_device
from photonqrc.devices.xseries import as_set_on
from photonqrc.errors import DeviceError
from photonqrc.model.exact import exact_features
from photonqrc.model.loops import MAX_PULSES, loop_transfer
from photonqrc.optics.mesh import TURN, mesh_phases, mesh_unitary, wrap
from photonqrc.seeds import stream
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile

SHOTS = 50_000
FEW_SHOTS = 500
#: How long a job may take.
TIMEOUT_SECONDS = 600.0
#: A driver fails if a wrong reading of a circuit fits better than the right one by this χ².
CHI_SQUARE_MARGIN = 25.0

Answer = TypeVar("Answer")


class Nonconforming(AssertionError):
    """A driver breaks the contract.

    It is an `AssertionError`, so pytest reports it as a failed test.

    >>> from photonqrc.devices.conformance import Nonconforming
    >>> issubclass(Nonconforming, AssertionError)
    True
    """


def check_description(profile: DeviceProfile) -> None:
    """Its limits are usable, and its details can be stored with a run."""
    description = open_device(profile).describe()
    limits = (description.circuits_a_job, description.max_shots, description.jobs_in_flight)
    usable = min(limits) >= 1 and description.settle_seconds >= 0
    _require(usable, f"describe() has bad limits: {limits}.")
    try:
        json.dumps(description.details, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise Nonconforming(f"describe().details is not JSON: {error}.") from None


def check_unsent_key(profile: DeviceProfile) -> None:
    """It does not claim to have a job that it was never sent."""
    with suppress(JobUnknown):
        _require(open_device(profile).find(_key()) is None, "find() gave an id for an unsent key.")


def check_round_trip(profile: DeviceProfile) -> None:
    """A job is found under its key, and gives well-formed counts for each of its circuits."""
    device, key = open_device(profile), _key()
    batch = _batch(device, FEW_SHOTS, circuits=min(3, device.describe().circuits_a_job))
    device.check(batch.circuits)
    job = device.submit(key, batch)
    _require(isinstance(job, str) and job != "", f"submit() gave {job!r}, which is not an id.")
    with suppress(JobUnknown):
        _require(device.find(key) == job, "find() did not give the id that submit() gave.")
    listed = device.recent_jobs()
    _require(listed.get(job, key) == key, "recent_jobs() lists a job under another key.")
    _require_well_formed(_wait(device, job), batch, profile.modes)


def check_recovery(profile: DeviceProfile) -> None:
    """After a crash, a new instance gets the same shots, however often it asks."""
    device, key = open_device(profile), _key()
    batch = _batch(device, FEW_SHOTS)
    job = device.submit(key, batch)
    first = _wait(device, job)
    successor = open_device(profile)
    if device.describe().repeatable:
        job = successor.submit(_key(), batch)
    else:
        with suppress(JobUnknown):
            _require(successor.find(key) == job, "A new instance did not find() a job by its key.")
    _require(_same(first, _wait(successor, job)), "A new instance got other shots for one job.")


def check_idempotence(profile: DeviceProfile) -> None:
    """If it says that a repeat is harmless, a key makes one job, even in a race or later on."""
    device, key = open_device(profile), _key()
    description = device.describe()
    if not description.idempotent:
        return
    batch = _batch(device, FEW_SHOTS)
    instances = [open_device(profile) for _ in range(2)]
    ledger_ids = {instance.describe().ledger_id for instance in instances}
    _require(ledger_ids == {description.ledger_id}, "A new instance has another ledger_id.")

    def submit(through: Device) -> str:
        return _poll(lambda: through.submit(key, batch), "A repeated submit()")

    with ThreadPoolExecutor(len(instances)) as pool:
        jobs = set(pool.map(submit, instances))
    _require(len(jobs) == 1, "Two racing submissions of one key made two jobs.")
    first = _wait(device, *jobs)
    _require({submit(device)} == jobs, "A key whose job had finished made a second job.")
    _require(_same(first, _wait(device, *jobs)), "A repeated key was measured again.")


def check_fresh_shots(profile: DeviceProfile) -> None:
    """Two jobs of one circuit, in flight together if it allows that, do not share their shots."""
    device = open_device(profile)
    batch = _batch(device, FEW_SHOTS)
    first = device.submit(_key(), batch)
    early = _wait(device, first) if device.describe().jobs_in_flight == 1 else None
    second = device.submit(_key(), replace(batch, first_shot=batch.shots))
    _require(first != second, "Two jobs got the same id.")
    late = _wait(device, second)
    _require(not _same(early or _wait(device, first), late), "Two jobs gave the very same shots.")


def check_conventions(profile: DeviceProfile) -> None:
    """Its shots fit the circuit as sent better than a transposed, mirrored or swapped one.

    This holds even where the profile has the chip's losses only roughly.
    """
    device = open_device(profile)
    batch = _batch(device, SHOTS)
    order = min(2, profile.modes)
    features = estimate(_wait(device, device.submit(_key(), batch)), order)
    mean, error = features["mean"].values[0], features["stderr"].values[0]
    seen = error > 0
    _require(bool(seen.any()), "The shots hold no light.")

    is_pair = np.arange(len(mean)) >= profile.modes

    def misfit(circuits: Circuits) -> float:
        """χ², with the brightness of the means and that of the pairs left free."""
        model = exact_features(profile, circuits, order)[0]
        shapes = (model * [~is_pair, is_pair]).T[seen] / error[seen, None]
        measured = mean[seen] / error[seen]
        return float(((measured - shapes @ np.linalg.lstsq(shapes, measured)[0]) ** 2).sum())

    as_sent = misfit(batch.circuits)
    for mistake, circuits in _misreadings(profile, batch.circuits).items():
        fits_no_better = misfit(circuits) > as_sent - CHI_SQUARE_MARGIN
        _require(fits_no_better, f"The shots fit a circuit with {mistake}.")


def check_rehearsal(profile: DeviceProfile) -> None:
    """A dry run gets as many circuits as it gave, with the same light."""
    device = open_device(profile)
    circuits = _batch(device, 1, circuits=3).circuits
    order = min(2, profile.modes)
    before, after = (
        exact_features(profile, each, order) for each in (circuits, device.rehearse(circuits))
    )
    # Loosely, since a chip may set its phases in steps.
    alike = before.shape == after.shape and np.allclose(before, after, atol=0.02 * before.max())
    _require(alike, "rehearse() changed the circuits.")


def check_cancelling(profile: DeviceProfile) -> None:
    """A job that was asked to stop ends, with its shots or with `JobFailed`."""
    device = open_device(profile)
    batch = _batch(device, FEW_SHOTS)
    job = device.submit(_key(), batch)
    with suppress(DeviceError):
        device.cancel(job)
    with suppress(JobFailed):
        _wait(device, job)


CHECKS: tuple[Callable[[DeviceProfile], None], ...] = (
    check_description,
    check_unsent_key,
    check_round_trip,
    check_recovery,
    check_idempotence,
    check_fresh_shots,
    check_conventions,
    check_rehearsal,
    check_cancelling,
)


def check_driver(device: DeviceLike) -> None:
    """Run every check on the driver of a profile, given by name, by path or as its settings.

    It raises `Nonconforming` at the first fault. The checks send real jobs, eight at most.

    >>> assert qrc.check_driver("x8-sim") is None
    """
    for check in CHECKS:
        check(load_profile(device))


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise Nonconforming(message)


def _key() -> str:
    return f"conformance_{uuid.uuid4().hex}"


def _batch(device: Device, shots: int, circuits: int = 1) -> Batch:
    """Seeded circuits with the first half of the sources on, each with another number of shots."""
    profile, transfer = device.profile, None
    if profile.loops is not None:
        pulses = min(2 * profile.modes + max(profile.loops.delays), MAX_PULSES)
        profile = profile.fed_by(transfer := loop_transfer(profile, pulses))
    levels = profile.sources.squeezing_levels or (0.0, 0.0 if profile.single_photons else 0.5)
    lit = np.arange(profile.n_sources) < max(1, profile.n_sources // 2)
    squeezing = np.tile(np.where(lit, max(levels), min(levels)), (circuits, 1))
    if transfer is None:
        phases = stream(1, "conformance").uniform(0, TURN, (circuits, profile.n_phases))
        sent = as_set_on(profile, Circuits(squeezing, phases=phases))
    else:  # The newest pulses are dark, so each time bin gets another share of the light.
        squeezing[:, : -profile.modes // 2] = max(levels)
        sent = Circuits(squeezing, transfer=transfer)
    batch = Batch.of(sent, shots, seed=1)
    each = min(shots, device.describe().max_shots) - np.arange(circuits)
    return replace(batch, shots=each.clip(1))


def _misreadings(profile: DeviceProfile, circuits: Circuits) -> dict[str, Circuits]:
    def through(phases: Floats) -> Circuits:
        return as_set_on(profile, Circuits(circuits.squeezing, phases=wrap(phases).reshape(1, -1)))

    of_the_light = {
        "the sources in reverse order": replace(circuits, squeezing=circuits.squeezing[:, ::-1]),
        "no squeezing": replace(circuits, squeezing=0 * circuits.squeezing),
    }
    if circuits.transfer is not None:
        backwards = replace(circuits, transfer=circuits.transfer[::-1])
        return of_the_light | {"the time bins in reverse order": backwards}
    phases = circuits.phases
    if phases is None:
        phases = mesh_phases(np.asarray(circuits.unitary))[None]
    unitary = mesh_unitary(phases, profile.n_ports)[0]
    if profile.single_photons:
        of_the_light = {"the photons at other ports": through(mesh_phases(np.roll(unitary, 1, 1)))}
    return {
        "the unitary transposed": through(mesh_phases(unitary.T)),
        "the detectors in reverse order": through(mesh_phases(unitary[::-1])),
        "inner and outer phases swapped": through(phases.reshape(-1, 2)[:, ::-1]),
    } | of_the_light


def _wait(device: Device, job: str) -> Counts:
    counts = _poll(lambda: device.collect(job), f"Job {job}")
    _require(isinstance(counts, Counts), f"collect() gave a {type(counts).__name__}.")
    return counts


def _poll(call: Callable[[], Answer | None], what: str) -> Answer:
    deadline, pause = time.monotonic() + TIMEOUT_SECONDS, 0.01
    while time.monotonic() < deadline:
        with suppress(PassingFault):
            if (answer := call()) is not None:
                return answer
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
    raise Nonconforming(f"{what} did not end in {TIMEOUT_SECONDS:g} s.")


def _same(one: Counts, other: Counts) -> bool:
    same_patterns = np.array_equal(one.pattern, other.pattern)
    return same_patterns and np.array_equal(one.multiplicity, other.multiplicity)


def _require_well_formed(counts: Counts, batch: Batch, modes: int) -> None:
    pattern, edges = counts.pattern, counts.block_edges
    _require(pattern.dtype == np.int16, f"The patterns are {pattern.dtype}, not int16.")
    _require(
        pattern.shape == (len(counts.multiplicity), modes), f"Patterns are not (row, {modes})."
    )
    _require(bool((pattern >= 0).all()), "A count is negative.")
    _require(bool((counts.multiplicity >= 1).all()), "A multiplicity is below 1.")
    rows = np.diff(edges)
    tiled = edges[0] == 0 and edges[-1] == len(pattern) and bool((rows >= 0).all())
    _require(tiled and len(rows) == len(counts.block_circuit), "The blocks do not cover the rows.")
    in_order = np.repeat(counts.block_ordered, rows)
    _require(bool((counts.multiplicity[in_order] == 1).all()), "An ordered row is not one shot.")
    numbered = set(counts.block_circuit.tolist()) == set(range(len(batch)))
    _require(numbered, "The blocks' circuits are not numbered as in the batch.")
    got = shots_by_circuit(replace(counts, n_circuits=len(batch)))
    within = bool(((got > 0) & (got <= batch.shots)).all())
    _require(within, f"It gave {got.tolist()} shots where {batch.shots.tolist()} were asked for.")
