"""The life of one job between a device and a stored run: sent once, and stored once."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import numpy as np

from photonqrc.acquisition.journal import Event, Job, now, pending_jobs
from photonqrc.acquisition.patience import ATTEMPTS, patiently
from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.devices.contract import (
    Description,
    Device,
    JobFailed,
    JobUnknown,
    NoAnswer,
    PassingFault,
    Refused,
)
from photonqrc.errors import DeviceError, InputError
from photonqrc.seeds import derive_seed
from photonqrc.spec.circuits import Batch
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import RunWriter

#: Fetched rows wait in memory for a shared commit only up to this many.
ROWS_A_COMMIT = 1_000_000


def require_same_chip(writer: RunWriter, description: Description) -> None:
    """One address may serve one chip today and another tomorrow."""
    record = writer.setup.record
    if description.simulated != record.simulated:
        stored, new = ("simulated", "measured") if record.simulated else ("measured", "simulated")
        difference = f"holds {stored} shots, and the device now gives {new} ones"
    elif (began := record.provenance.get("fingerprint")) not in (None, description.fingerprint):
        today = description.fingerprint or "none"
        difference = f"began on a chip with the fingerprint {began}, and this one has {today}"
    else:
        return
    raise DeviceError(
        f"{writer.path} {difference}. The two never mix: go back to the earlier device, or choose "
        "another place with --out."
    )


class Jobs:
    """The unfinished jobs of a run."""

    def __init__(self, device: Device, description: Description, writer: RunWriter) -> None:
        self.device = device
        self.description = description
        self.writer = writer
        events = writer.journal()
        self.pending = pending_jobs(events, writer.blocks.batch)
        self._newest = next((e["job_id"] for e in reversed(events) if "job_id" in e), None)
        self._fetched: list[tuple[Job, Counts, JobStamp]] = []
        self._sharing = False
        # Two runs of one seed on other inputs must not share their shot noise.
        inputs = hashlib.sha256(writer.setup.examples.inputs.tobytes()).hexdigest()
        self._shot_seed = derive_seed(writer.setup.record.seed, "shots", inputs)

    def send(self, job: Job) -> None:
        circuits, request = self.writer.setup.circuits, job.request
        assert circuits is not None
        chosen = circuits[request.circuit]
        batch = Batch(chosen, request.shots, request.circuit, request.first_shot, self._shot_seed)

        def attempt() -> None:
            job.sent, job.after = now(), self._newest
            self._log(job.intent())
            self.pending.append(job)
            try:
                self.identify(job, self.device.submit(job.key, batch))
            except Refused:
                self.close(job, "the device refused it")
                raise
            except PassingFault as fault:
                # Even an error from a gateway can come after the job was accepted.
                if not self.trace(job, now() if isinstance(fault, NoAnswer) else None):
                    raise

        patiently(attempt)

    def identify(self, job: Job, job_id: str) -> None:
        job.id = self._newest = job_id
        self._log(job.event("submitted", job_id=job_id))

    def adopt(self, job: Job, job_id: str) -> None:
        """Take the user's word for a job's id, unless it is known to be that of another."""
        taken = job_id in {*self.writer.blocks.job_id, *(other.id for other in self.pending)}
        if taken or patiently(lambda: self.device.key_of(job_id)) not in (None, job.key):
            raise InputError(
                f"--found gives {job_id}, which is another job{' of this run' if taken else ''}. "
                f"Give the id of the one named {job.key}."
            )
        self.identify(job, job_id)

    def trace(self, job: Job, unanswered_since: datetime | None) -> bool:
        """Settle whether a job whose id is not known exists. Raises `JobUnknown`."""
        if (found := self._look_for(job, unanswered_since)) is None:
            self.close(job, "the device never received it")
        else:
            self.identify(job, found)
        return found is not None

    def collect(self, job: Job, attempts: int = ATTEMPTS) -> Ints | None:
        """Store a finished job and give each block's shots; None if it is still running.

        A job that failed or came back empty is closed, and raises `JobFailed`.
        """
        job_id = job.id
        assert job_id is not None
        try:
            counts = patiently(lambda: self.device.collect(job_id), attempts)
            if counts is None:
                return None
            if len(counts.multiplicity) == 0:
                raise JobFailed(f"Job {job_id} came back with no shots.")
        except JobFailed as failure:
            self.close(job, str(failure))
            raise
        self._check(job, counts)
        got = shots_by_circuit(replace(counts, n_circuits=len(job.request)))
        if self.description.repeatable and (got < job.request.shots).any():
            # Topping it up would give other shots than an unbroken run, and these cost nothing.
            raise JobFailed(f"Job {job_id} came back short.")
        in_run = replace(
            counts,
            block_circuit=job.request.circuit[counts.block_circuit],
            n_circuits=len(self.writer.setup.circuit_role),
        )
        self._fetched.append((job, in_run, JobStamp(job.key, job_id, job.sent, now())))
        rows = sum(len(counts.multiplicity) for _, counts, _ in self._fetched)
        if not self._sharing or rows >= ROWS_A_COMMIT:
            self._commit()
        return got

    @contextmanager
    def sharing_a_commit(self) -> Iterator[None]:
        """Store together the jobs collected inside: syncing a commit takes longer than a fetch.

        Until then they stay pending, so after a crash they are fetched again.
        """
        self._sharing = not self.description.repeatable
        try:
            yield
        finally:
            self._sharing = False
            self._commit()

    def _commit(self) -> None:
        # Emptied first, so that a commit which is interrupted is never made a second time.
        fetched, self._fetched = self._fetched, []
        if fetched:
            parts = [counts for _, counts, _ in fetched]
            stamps = [stamp for _, counts, stamp in fetched for _ in counts.block_circuit]
            self.writer.append(parts[0] if len(parts) == 1 else Counts.join(parts), stamps)
        for job, _, _ in fetched:
            self.pending.remove(job)

    def close(self, job: Job, reason: str) -> None:
        self._log(job.event("closed", reason=reason))
        self.pending.remove(job)

    def _look_for(self, job: Job, unanswered_since: datetime | None) -> str | None:
        """The job's id. Its absence counts only once a request under way has had time to land."""
        while (found := self._find(job)) is None:
            if unanswered_since is None:
                break
            settle = self.description.settle_seconds
            left = min(settle, settle - (now() - unanswered_since).total_seconds())
            time.sleep(min(max(left, 0), 1))
            if left <= 1:
                unanswered_since = None
        return found

    def _find(self, job: Job) -> str | None:
        try:
            return patiently(lambda: self.device.find_since(job.key, job.after))
        except JobUnknown as doubt:
            raise JobUnknown(
                f"{doubt}\nIt cannot be known whether the job named {job.key} exists, so nothing "
                f"more was sent. If you find it on the device, run again with --found "
                f"{job.key}=ITS_ID. To send it again, and perhaps pay twice, run again with "
                "--resubmit-unknown."
            ) from None

    def _check(self, job: Job, counts: Counts) -> None:
        modes = self.device.profile.modes
        if counts.modes != modes:
            problem = f"counts of {counts.modes} modes, and the device's profile has {modes}"
        elif not np.isin(counts.block_circuit, range(len(job.request))).all():
            problem = f"blocks for circuits other than the {len(job.request)} that it was sent"
        elif counts.pattern.min() < 0 or counts.multiplicity.min() < 1:
            problem = "negative counts"
        else:
            return
        raise DeviceError(f"Job {job.id} returned {problem}, so it was not stored.")

    def _log(self, event: Event) -> None:
        if not self.description.repeatable:
            self.writer.log(event)
