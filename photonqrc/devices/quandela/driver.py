"""The `perceval` driver: a platform of Quandela's cloud, or else Perceval's simulator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

import numpy as np
from pydantic import Field

from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts
from photonqrc.devices.contract import (
    Billing,
    Description,
    Device,
    JobFailed,
    JobUnknown,
    PassingFault,
    Refused,
)
from photonqrc.devices.quandela import experiments
from photonqrc.devices.quandela.connection import Connection, NoPlatform, NotFound, find_address
from photonqrc.devices.quandela.cost import billed_per_shot
from photonqrc.devices.quandela.library import (
    Computation,
    ComputationIterator,
    deserialize,
    serialize,
)
from photonqrc.devices.quandela.local import PercevalSimulator, stand_in
from photonqrc.devices.quandela.platform import Platform
from photonqrc.devices.quandela.results import job_counts, parsed, shots_used
from photonqrc.errors import DeviceError, InputError
from photonqrc.model.abilities import check_circuits
from photonqrc.optics.mesh import mesh_unitary
from photonqrc.spec.base import Frozen, Number, Whole
from photonqrc.spec.circuits import SQUEEZED_LIGHT, Batch, Circuits
from photonqrc.spec.identity import beyond_nominal
from photonqrc.spec.profile import DEFAULT_TARGET, DeviceProfile

#: By default, an input may bill this many times the shots that it is expected to.
MARGIN = 2.0
_CIRCUITS_SAMPLED = 16
_ENDED = ("completed", "error", "canceled")
_UNDER_WAY = ("waiting", "running", "suspended", "cancel_requested")


class Options(Frozen):
    #: A chip takes seconds to set each input, and the free offer ends a job after five minutes.
    inputs_per_job: Whole = Field(20, ge=1, le=experiments.MAX_INPUTS_PER_JOB)
    max_billed_per_shot: Number | None = Field(None, ge=1)
    queue_in_maintenance: bool = False


class PercevalDevice(Device):
    """A job is one mesh, with an iteration of its phases for each circuit."""

    settings = SQUEEZED_LIGHT
    takes_unitary_per_circuit = True

    def __new__(cls, profile: DeviceProfile) -> Device:  # type: ignore[misc]
        return PercevalSimulator(profile) if profile.is_simulator else super().__new__(cls)

    def __init__(self, profile: DeviceProfile) -> None:
        super().__init__(profile)
        experiments.require_single_photons(profile)
        assert profile.remote is not None
        self.remote = profile.remote
        self.options = Options.parse(profile.options, f'[options] of device "{profile.name}"')
        if self.remote.target == DEFAULT_TARGET:
            raise InputError(
                f'Device "{profile.name}" names no platform. In [remote], set target to one, such '
                'as "qpu:belenos" or "sim:belenos".'
            )
        if not 1 <= profile.detectors.min_photons <= profile.n_sources:
            raise InputError(
                f'Device "{profile.name}" needs min_photons from 1 to {profile.n_sources} in '
                "[detectors]: Quandela's cloud returns only pulses with that many detections."
            )
        if stray := [key for key in beyond_nominal(profile.imperfections()) if "mesh." in key]:
            raise InputError(
                f'Device "{profile.name}" sets {stray[0]}, but the platform compiles each unitary '
                "for its own gates, so exact values would be wrong. Leave [mesh] empty."
            )
        self._billed: dict[str, int | None] = {}

    def describe(self) -> Description:
        try:
            platform = self._platform
        except NoPlatform as error:
            name = self.remote.target
            return Description(self._is_named_a_simulator, fingerprint=name, unavailable=str(error))
        queue, unavailable = self._queue(), None
        if platform.is_closed and not self.options.queue_in_maintenance:
            unavailable = (
                f'The state of {platform.name} is "{platform.status}", which can last for days, so '
                "no job was sent. Run the same command again once it is available. To queue jobs "
                "meanwhile, set queue_in_maintenance = true in [options]."
            )
        return Description(
            simulated=platform.simulated,
            circuits_a_job=self.options.inputs_per_job,
            max_shots=_least(self.remote.max_shots, platform.specs.constraints, "max_sample_count"),
            jobs_in_flight=_least(self.remote.jobs_in_flight, queue, "max_jobs_in_queue"),
            fingerprint=platform.name,
            details=platform.details(),
            unavailable=unavailable,
        )

    def check(self, circuits: Circuits) -> None:
        check_circuits(self.profile, circuits)
        self._platform.require_fit(self.profile)
        self._computation("check", Batch.of(circuits[:1], 1, seed=0), np.ones(1, np.int64))

    def size_up(self, circuits: Circuits, shots: int) -> Description:
        check_circuits(self.profile, circuits)
        description = self.describe()
        if description.unavailable:
            return description
        try:
            self.check(circuits)
            if difference := self._platform.other_light(self.profile):
                warnings.warn(difference, stacklevel=2)
            return replace(description, billing=self._billing_of(circuits))
        except (InputError, NoPlatform) as misfit:
            # A platform's limits and light change, and the jobs that it already has are paid for.
            return replace(description, unavailable=str(misfit))

    def rehearse(self, circuits: Circuits) -> Circuits:
        """Perceval reads back what the service would get, and must find the same unitaries."""
        check_circuits(self.profile, circuits)
        some = _some_of(circuits)
        mesh = deserialize(serialize(self._experiment)).unitary_circuit()
        rows = experiments.parameters_of(self.profile, some)
        built = np.array([mesh.compute_unitary(assign=values) for values in rows])
        meant = some.unitary if some.phases is None else mesh_unitary(some.phases, mesh.m)
        # Row by row, since a phase on an output makes no difference.
        if not np.allclose(abs((built.conj() * meant).sum(axis=2)), 1):
            raise DeviceError("This version of Perceval makes other unitaries of these phases.")
        return circuits

    def simulator(self, twin: DeviceProfile) -> Device | None:
        return stand_in(twin)

    def has_room(self) -> bool:
        queue = self._queue()
        most, taken = queue.get("max_jobs_in_queue"), queue.get("num_jobs_in_queue")
        return not (isinstance(most, int) and isinstance(taken, int) and 0 < most <= taken)

    def submit(self, key: str, batch: Batch) -> str:
        platform, caps = self._platform, batch.max_billed
        if caps is None:
            caps = self._billing_of(batch.circuits).caps(batch.shots)
        # Not `execute_async`, which hides the job's id, and waits for ever if the queue is full.
        payload = platform.computer.prepare_payload(self._computation(key, batch, caps))
        return str(platform.layer.send(payload))

    def key_of(self, job_id: str) -> str | None:
        connection = self._connection

        def fetch(job: str) -> Any:
            return connection.get_request(connection.build_endpoint("/api/jobs", job, "data"))

        name = self._ask(job_id, "ask about", fetch).get("job_name")
        return None if name is None else str(name)

    def collect(self, job_id: str) -> Counts | None:
        connection = self._connection
        status = self._ask(job_id, "ask about", connection.get_job_status)
        if (state := _state(status)) in _UNDER_WAY:
            return None
        if state not in _ENDED:
            said = connection.quoted(status.get("status"))
            raise PassingFault(f'Job {job_id} is in the unknown state "{said}".')
        # A job that was cancelled or ran out of time still has the inputs that it finished.
        try:
            answer = self._ask(job_id, "fetch the result of", connection.get_job_results)
        except JobUnknown:
            answer = {}
        counts, used = self._read(job_id, answer.get("results"), is_due=state == "completed")
        # A job's own figure may be that of only one input, so the limit counts the largest.
        billed = (answer.get("shots"), status.get("shots"), used)
        self._billed[job_id] = max(
            (n for n in billed if isinstance(n, int) and n >= 0), default=None
        )
        if counts is None or (state != "completed" and not len(counts.pattern)):
            why = connection.quoted(status.get("status_message") or "no reason was given")
            raise JobFailed(f'Job {job_id} ended as "{state}": {why}')
        return counts

    def billed(self, job_id: str) -> int | None:
        return self._billed.pop(job_id, None)

    def cancel(self, job_id: str) -> None:
        try:
            self._ask(job_id, "cancel", self._connection.cancel_job)
        except Refused:
            # It may have ended, or been cancelled, meanwhile.
            status = self._ask(job_id, "ask about", self._connection.get_job_status)
            if _state(status) not in (*_ENDED, "cancel_requested"):
                raise

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self.remote.target, find_address(self.remote))

    @cached_property
    def _platform(self) -> Platform:
        return Platform(self._connection)

    @property
    def _is_named_a_simulator(self) -> bool:
        return self.remote.target.startswith("sim:")

    @cached_property
    def _experiment(self) -> Any:
        return experiments.mesh_experiment(self.profile)

    def _billing_of(self, circuits: Circuits) -> Billing:
        expected = billed_per_shot(self.profile, _some_of(circuits), self._platform.light)
        most = self.options.max_billed_per_shot or MARGIN * expected
        return Billing(min(expected, most), most)

    def _queue(self) -> dict[str, Any]:
        connection = self._connection
        return dict(connection.attempt("read the queue", connection.get_job_availability))

    def _computation(self, key: str, batch: Batch, max_billed: Ints) -> Any:
        shots, caps = batch.shots.tolist(), max_billed.tolist()
        computation = Computation(self._platform.command, self._experiment)
        computation.job_name = key
        computation.add_params(max_samples=max(shots), max_shots=max(caps))
        job = ComputationIterator(computation)
        rows = experiments.parameters_of(self.profile, batch.circuits)
        # Not `add_iteration`, which walks through the whole mesh for each of its phases.
        job.iterations.extend(
            {"circuit_params": values, "max_samples": samples, "max_shots": cap}
            for values, samples, cap in zip(rows, shots, caps, strict=True)
        )
        return job

    def _ask(self, job_id: str, verb: str, call: Callable[[str], Any]) -> Any:
        try:
            return self._connection.attempt(f"{verb} job {job_id}", lambda: call(quote(job_id, "")))
        except NotFound as error:
            # Not JobFailed: the job may be safe under another account, and would be paid for twice.
            raise JobUnknown(f"{error} Is this the account that it was sent from?") from None

    def _read(
        self, job_id: str, text: str | None, is_due: bool
    ) -> tuple[Counts | None, int | None]:
        """The counts, or None if a job that did not complete has none, and the shots used."""
        try:
            simulated, fewest_pulses = self._platform.simulated, self._platform.fewest_pulses
        except NoPlatform:
            simulated, fewest_pulses = self._is_named_a_simulator, 0.0
        try:
            result = parsed(text)
            if isinstance(result, dict) and ("results_list" in result or not is_due):
                counts = job_counts(self.profile, job_id, result, simulated, fewest_pulses)
                return counts, shots_used(result)
            if not is_due:
                return None, None
            problem = "it is missing"
        except Exception as error:  # Perceval's readers raise many kinds
            problem = self._connection.quoted(error)
        raise PassingFault(f"The result of job {job_id} was not taken: {problem}.")


def _state(status: dict[str, Any]) -> str:
    return str(status.get("status")).lower()


def _some_of(circuits: Circuits) -> Circuits:
    return circuits[np.unique(np.linspace(0, len(circuits) - 1, _CIRCUITS_SAMPLED).astype(int))]


def _least(own: int, limits: dict[str, Any], key: str) -> int:
    theirs = limits.get(key)
    return min(own, theirs) if isinstance(theirs, int) and theirs > 0 else own
