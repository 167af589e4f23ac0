"""The `strawberryfields` driver: a chip of the X8 family, through `sf.RemoteEngine`."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import xcc

from photonqrc.arrays import Floats
from photonqrc.counts.table import MAX_COUNT, Counts
from photonqrc.devices import xseries
from photonqrc.devices.address import DEFAULTS
from photonqrc.devices.contract import (
    Description,
    Device,
    JobFailed,
    JobUnknown,
    PassingFault,
    require_settings,
)
from photonqrc.devices.strawberry import programs
from photonqrc.devices.strawberry.address import find_address
from photonqrc.devices.strawberry.connection import Answer, Connection, NotFound
from photonqrc.devices.strawberry.library import import_strawberryfields
from photonqrc.devices.strawberry.listing import find_job, list_jobs
from photonqrc.errors import DeviceError
from photonqrc.spec.circuits import SQUEEZED_LIGHT, Batch, Circuits
from photonqrc.spec.profile import DeviceProfile


class StrawberryFieldsDevice(Device):
    """One job is one circuit, compiled with Xstrict against the specification that is served."""

    settings = SQUEEZED_LIGHT

    def __init__(self, profile: DeviceProfile) -> None:
        super().__init__(profile)
        xseries.require_family(profile)
        self.remote = profile.remote or DEFAULTS
        # The default target is X8's, which a chip of another size cannot be.
        named = self.remote.target not in (DEFAULTS.target, "X8")
        target = self.remote.target if named else xseries.default_target(profile)
        self.target = xseries.FULL_TARGETS.get(target, target)
        self._fingerprint: str | None = None
        self._takes_keys: bool | None = None

    def describe(self) -> Description:
        device = xcc.Device(self.target, self._connection)
        try:
            specification = self._ask_device(lambda: dict(device.specification))
            certificate = self._ask_device(lambda: device.certificate)
        finally:
            device.clear()
        served = {"specification": specification, "certificate": certificate}
        claims = certificate if isinstance(certificate, dict) else {}
        max_shots = self.remote.max_shots
        if isinstance(limit := claims.get("max_shots"), int) and limit > 0:
            max_shots = min(max_shots, limit)
        ledger = None
        if claims.get("server") == "photonqrc":
            self._fingerprint = self._connection.quoted(claims.get("fingerprint"))
            ledger = claims.get("ledger_id")
        self._takes_keys = ledger is not None
        return Description(
            simulated=claims.get("simulated") is True,
            max_shots=max_shots,
            jobs_in_flight=self.remote.jobs_in_flight,
            settle_seconds=self.remote.settle_seconds,
            fingerprint=self._fingerprint,
            details={"address": str(self._connection.address), **self._connection.scrubbed(served)},
            idempotent=self._takes_keys,
            ledger_id=self._connection.quoted(ledger or ""),
        )

    def check(self, circuits: Circuits) -> None:
        parameters = self._parameters(circuits, self._served_values)
        try:
            programs.compiled_gates(self.profile, parameters, 0, self._engine.device)
            return
        except Exception as error:  # Strawberry Fields raises many kinds
            cause = self._connection.quoted(error)
        raise DeviceError(
            f"Strawberry Fields cannot compile for the specification that {self.target} at "
            f"{self._connection.address} serves: {cause}"
        )

    def rehearse(self, circuits: Circuits) -> Circuits:
        parameters = self._parameters(circuits, xseries.allowed_values(self.profile).items())
        device = import_strawberryfields().Device(xseries.specification(self.profile, self.target))
        layout = xseries.layout(self.profile)
        compiled = partial(programs.compiled_gates, self.profile, parameters, device=device)
        settings = [xseries.read_setting(layout, compiled(k)) for k in range(len(circuits))]
        return xseries.circuits_of(self.profile, settings)

    def submit(self, key: str, batch: Batch) -> str:
        if len(batch) != 1:
            raise DeviceError(f"A Strawberry Fields job holds one circuit, not {len(batch)}.")
        parameters = self._parameters(batch.circuits, self._served_values)
        program = programs.build_program(self.profile, parameters, 0, key)
        if self._takes_keys is None:
            self.describe()
        # Another server might refuse a field that the protocol does not have.
        fields = {"idempotency_key": key} if self._takes_keys else {}

        def send() -> str:
            with programs.strict_options() as options, self._connection.adding(fields):
                job = self._engine.run_async(
                    program, compile_options=options, shots=int(batch.shots[0])
                )
            job.clear()
            return str(job.id)

        return self._connection.attempt("submit a job", send)

    def find(self, key: str) -> str | None:
        return self.find_since(key, None)

    def find_since(self, key: str, earlier_job: str | None) -> str | None:
        return find_job(self._connection, key, earlier_job)

    def recent_jobs(self) -> Mapping[str, str | None]:
        return list_jobs(self._connection).names

    def key_of(self, job_id: str) -> str | None:
        return self._ask_job(job_id, "ask about", lambda job: str(job.name))

    def collect(self, job_id: str) -> Counts | None:
        status, notes = self._ask_job(job_id, "ask about", _status)
        if self._fingerprint not in (None, notes.pop("fingerprint", None)):
            raise DeviceError(
                f"Job {job_id} went to another chip: the one at {self._connection.address} was "
                "changed during the run."
            )
        if status in ("failed", "cancelled"):
            ending = f": {self._connection.quoted(notes.get('error', notes))}" if notes else "."
            if notes.get("in_doubt") is True:
                raise JobUnknown(
                    f"The server could not get job {job_id} from its chip{ending}\nIt may have "
                    "run, so it is not sent again. Restart the server, which then asks the chip "
                    "once more."
                )
            raise JobFailed(f'Job {job_id} ended as "{status}"{ending}')
        if status != "complete":
            return None
        job = xcc.Job(job_id, self._connection)
        try:
            shots = self._connection.attempt(
                f"fetch the result of job {job_id}",
                lambda: job.get_result(integer_overflow_protection=False)["output"][0],
            )
        except NotFound as error:
            raise PassingFault(str(error)) from None
        return _counts(job_id, np.asarray(shots), self.profile.modes)

    def cancel(self, job_id: str) -> None:
        self._ask_job(job_id, "cancel", xcc.Job.cancel)

    @cached_property
    def _connection(self) -> Connection:
        return Connection(find_address(self.remote))

    @cached_property
    def _engine(self) -> Any:
        engine = import_strawberryfields().RemoteEngine(self.target, connection=self._connection)
        # Its own logger prints a line for each job.
        engine.log = logging.getLogger(__name__)
        return engine

    @cached_property
    def _served_values(self) -> list[tuple[str, xseries.Allowed]]:
        engine = self._engine
        device = self._ask_device(lambda: engine.device)
        try:
            return programs.served_values(self.profile, device)
        except Exception as error:  # Blackbird's parser raises many kinds
            cause = self._connection.quoted(error)
        raise DeviceError(
            f"{self.target} at {self._connection.address} is not the chip that device "
            f'"{self.profile.name}" describes. {cause} Check modes and [remote] in the profile.'
        )

    def _parameters(
        self, circuits: Circuits, limits: Iterable[tuple[str, xseries.Allowed]]
    ) -> Mapping[str, Floats]:
        require_settings(self, circuits)
        parameters = xseries.parameters_of(self.profile, circuits)
        for name, allowed in limits:
            xseries.require_allowed(f"On {self.target}, {name}", parameters[name], allowed)
        return parameters

    def _ask_device(self, question: Callable[[], Answer]) -> Answer:
        try:
            return self._connection.attempt(f"read the specification of {self.target}", question)
        except NotFound as error:
            raise DeviceError(f"{error} Check [remote] target in the profile.") from None

    def _ask_job(self, job_id: str, verb: str, question: Callable[[xcc.Job], Answer]) -> Answer:
        job = xcc.Job(job_id, self._connection)
        try:
            return self._connection.attempt(f"{verb} job {job_id}", lambda: question(job))
        except NotFound as error:
            # Not JobFailed: the job may be safe on another server, and would be paid for twice.
            raise JobUnknown(f"{error} Is this the server that it was sent to?") from None
        finally:
            # xcc holds every job that it has read in a table of its own until then.
            job.clear()


def _status(job: xcc.Job) -> tuple[str, dict[str, Any]]:
    try:
        notes = job.metadata or {}
    except KeyError:  # the protocol does not promise it
        notes = {}
    return job.status, dict(notes) if isinstance(notes, dict) else {"error": notes}


def _counts(job_id: str, shots: Any, modes: int) -> Counts:
    if shots.size == 0:
        return Counts.from_shots(np.zeros((0, modes), np.int16))
    if shots.shape[1:] != (modes,):
        problem = f"has the shape {shots.shape}, not (shots, {modes})"
    elif shots.dtype.kind not in "biuf" or not 0 <= shots.min() <= shots.max() <= MAX_COUNT:
        problem = f"has values that are not counts from 0 to {MAX_COUNT:,}"
    elif shots.dtype.kind == "f" and (shots % 1).any():
        problem = "has values that are not whole"
    else:
        return Counts.from_shots(shots.astype(np.int16, copy=False))
    raise PassingFault(f"The result of job {job_id} {problem}, so it was not taken.")
