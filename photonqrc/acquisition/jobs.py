"""Sending a run's jobs to a device and storing their shots, each exactly once."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime

import numpy as np

from photonqrc.acquisition.bill import Bill
from photonqrc.acquisition.health.watch import Watch
from photonqrc.acquisition.journal import Event, Job, now, pending_jobs
from photonqrc.acquisition.retry import ATTEMPTS, with_retries
from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.devices.contract import (
    Description,
    Device,
    JobFailed,
    JobUnknown,
    NoAnswer,
    PassingFault,
    QueueFull,
    Refused,
)
from photonqrc.errors import DeviceError
from photonqrc.seeds import derive_seed
from photonqrc.spec.circuits import Batch
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import RunWriter

#: Fetched rows wait in memory for a shared commit only up to this many.
ROWS_PER_COMMIT = 1_000_000


class Jobs:
    """The unfinished jobs of a run."""

    def __init__(
        self, device: Device, description: Description, writer: RunWriter, watched: bool = False
    ) -> None:
        self.device = device
        self.description = description
        self.writer = writer
        # A repeatable device would only give the same shots again.
        self.watch = Watch(writer) if watched and not description.repeatable else None
        #: The counts of the job that was collected last.
        self.latest: Counts | None = None
        events = writer.journal()
        self.pending = pending_jobs(events, writer.blocks.batch)
        self.bill = Bill(self.pending)
        self._newest = next((e["job_id"] for e in reversed(events) if e.get("job_id")), None)
        self._fetched: list[tuple[Job, Counts, JobStamp]] = []
        self._sharing = False
        # Two runs of one seed on other inputs must not share their shot noise.
        setup, record = writer.setup, writer.setup.record
        inputs = hashlib.sha256()
        for rows in setup.examples.batches():
            inputs.update(rows.tobytes())
        digest = inputs.hexdigest()
        if setup.encoder is None and setup.circuits is not None:
            digest = setup.circuits.digest()
        repeat = [record.repeat] if record.repeat else []
        self._shot_seed = derive_seed(record.seed, "shots", digest, *repeat)

    def send(self, job: Job) -> None:
        """Send a new job, or repeat an unanswered one. Raises `JobUnknown` if that is not safe.

        The job is left without an id if the queue is full until one of the run's jobs has ended.
        """
        circuits, request = self.writer.setup.circuits, job.request
        assert circuits is not None
        # A late original and its replacement must not draw the same shots from a seeded driver.
        repeatable = self.description.repeatable
        seed = self._shot_seed if repeatable else derive_seed(self._shot_seed, job.key)
        chosen = circuits[request.circuit]
        if chosen.has_unitary_per_circuit and not self.device.takes_unitary_per_circuit:
            chosen = replace(chosen, unitary=np.squeeze(chosen.settings()["unitary"], axis=0))
        batch = Batch(
            chosen, request.shots, request.circuit, request.first_shot, seed, request.max_billed
        )

        def attempt() -> None:
            if job not in self.pending:
                self._submit(job, batch)
            # Asked anew, since a server may have been restarted with another record of its jobs.
            elif job.may_repeat(self.device.describe()):
                self.identify(job, self.device.submit(job.key, batch))
            else:
                self._await(job, job.sent)

        with_retries(attempt)

    def _submit(self, job: Job, batch: Batch) -> None:
        job.sent, job.after, job.repeat_guard = now(), self._newest, self.description.repeat_guard
        self.begin(job)
        try:
            self.identify(job, self.device.submit(job.key, batch))
        except Refused as refusal:
            self.close(job, "the device refused it")
            self.bill.settle(job, 0)
            if not (isinstance(refusal, QueueFull) and any(each.id for each in self.pending)):
                raise
        except PassingFault as fault:
            if self.description.idempotent:
                raise
            if isinstance(fault, NoAnswer) and not self.description.repeatable:
                try:
                    self._await(job, now())
                except JobUnknown as doubt:
                    raise JobUnknown(f"{fault}\n{doubt}") from None
            elif not self.description.repeatable and (found := self._find(job)) is not None:
                self.identify(job, found)
            else:
                self.close(job, "the device answered with an error, and does not have the job")
                raise

    def begin(self, job: Job) -> None:
        self._log(job.intent())
        self.pending.append(job)
        self.bill.reserve(job)

    def identify(self, job: Job, job_id: str) -> None:
        self._log(job.event("submitted", job_id=job_id))
        job.id = self._newest = job_id

    def known_ids(self) -> set[str]:
        return {event["job_id"] for event in self.writer.journal() if event.get("job_id")}

    def reopen(self, job: Job, job_id: str) -> None:
        """Wait again for a job that was given up."""
        self._log(job.event("submitted", job_id=job_id))
        job.id = job_id
        self.pending.append(job)
        self.bill.reserve(job)

    def look_up(self, job: Job) -> None:
        """Look for a job whose submission had no answer.

        One that is not found stays without an id if it is safe to send again. Otherwise this
        raises `JobUnknown`.
        """
        if not job.may_repeat(self.description):
            self._await(job, job.sent)
            return
        with suppress(JobUnknown):
            if (found := self._find(job)) is not None:
                self.identify(job, found)

    def shots_expected(self) -> Ints:
        """Each circuit's good shots once the pending jobs are stored."""
        shots = self.writer.shots_good()
        for job in self.pending:
            np.add.at(shots, job.request.circuit, job.request.shots)
        return shots

    def collect(self, job: Job, attempts: int = ATTEMPTS) -> Ints | None:
        """Store a finished job and give each block's shots; None if it is still running.

        A job that failed or came back empty is closed, and raises `JobFailed`.
        """
        job_id = job.id
        assert job_id is not None
        try:
            counts = with_retries(lambda: self.device.collect(job_id), attempts)
            if counts is None:
                return None
            if len(counts.multiplicity) == 0:
                raise JobFailed(f"Job {job_id} came back with no shots.")
        except JobFailed as failure:
            self._settle(job, job_id)
            self.close(job, str(failure))
            raise
        self._settle(job, job_id)
        self.check(job, counts)
        got = shots_by_circuit(replace(counts, n_circuits=len(job.request)))
        if self.description.repeatable and (got < job.request.shots).any():
            # Topping it up would give other shots than an unbroken run, and these cost nothing.
            raise JobFailed(f"Job {job_id} came back with fewer shots than were asked for.")
        in_run = replace(
            counts,
            block_circuit=job.request.circuit[counts.block_circuit],
            n_circuits=len(self.writer.setup.circuit_role),
        )
        self.latest = counts
        self._fetched.append((job, in_run, JobStamp(job.key, job_id, job.sent, now())))
        rows = sum(len(counts.multiplicity) for _, counts, _ in self._fetched)
        if not self._sharing or rows >= ROWS_PER_COMMIT:
            self._commit()
        return got

    def _settle(self, job: Job, job_id: str) -> None:
        if (billed := self.device.billed(job_id)) is not None:
            self._log(job.event("billed", shots=billed))
            self.bill.settle(job, billed)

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
            counts = parts[0] if len(parts) == 1 else Counts.join(parts)
            exclusions = self.watch.review(counts, stamps) if self.watch else None
            # In one commit, so that no crash leaves bad shots stored and unmarked.
            self.writer.append(counts, stamps, exclusions)
        for job, _, _ in fetched:
            self.pending.remove(job)

    def close(self, job: Job, reason: str) -> None:
        self._log(job.event("closed", reason=reason))
        self.pending.remove(job)

    def _await(self, job: Job, since: datetime) -> None:
        """Wait for an unanswered job to appear. It may come after any wait, so the user decides."""
        settle = self.description.settle_seconds
        deadline = time.monotonic() + min(settle, settle - (now() - since).total_seconds())
        while (found := self._find(job)) is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise self._unknown_fate(
                    job,
                    "A submission had no answer. The device does not list the job yet, but it "
                    "may still arrive.",
                )
            time.sleep(min(left, 1))
        self.identify(job, found)

    def _find(self, job: Job) -> str | None:
        try:
            return with_retries(lambda: self.device.find_since(job.key, job.after))
        except JobUnknown as doubt:
            raise self._unknown_fate(job, str(doubt)) from None

    def _unknown_fate(self, job: Job, cause: str) -> JobUnknown:
        driver = type(self.device)
        can_look = (driver.find, driver.find_since) != (Device.find, Device.find_since)
        again = "Run the same command again to look for it once more. " * can_look
        return JobUnknown(
            f"{cause}\nIt is unknown whether the job named {job.key} will run, so nothing "
            f"more was sent. {again}If you find it on the device yourself, add --found "
            f"{job.key}=ITS_ID. To send it again, and perhaps pay twice, add --resubmit-unknown."
        )

    def check(self, job: Job, counts: Counts) -> None:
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


def shots_stored(writer: RunWriter) -> Ints:
    """(circuit,): with the excluded ones."""
    shots = np.zeros(len(writer.setup.circuit_role), np.int64)
    np.add.at(shots, writer.blocks.circuit, writer.blocks.shots)
    return shots
