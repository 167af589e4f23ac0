"""The one thread that touches the device: it takes jobs from the ledger and stores their shots."""

import hashlib
import io
import logging
import threading
import time
import zipfile
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from photonqrc.arrays import Patterns
from photonqrc.counts.table import Counts
from photonqrc.devices.contract import (
    Description,
    Device,
    JobFailed,
    JobUnknown,
    NoAnswer,
    PassingFault,
    Refused,
)
from photonqrc.devices.server.ledger import JobRecord, Ledger
from photonqrc.devices.server.script import read_script
from photonqrc.errors import DeviceError, InputError, StoreError
from photonqrc.seeds import stream
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.identity import ChipIdentity
from photonqrc.spec.parts import PARTS

MAX_SHOTS = 1_000_000
SHORTEST_POLL, LONGEST_POLL = 0.01, 1.0
#: A job is tried this often after errors that may not be transient, to recover its shots.
MAX_ERRORS = 12

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedDevice:
    """A device, under the name and with the limits that clients see."""

    device: Device
    description: Description
    target: str
    #: The `options` that the chip had when its state folder was made.
    first_options: str = ""

    @property
    def max_shots(self) -> int:
        return min(MAX_SHOTS, self.description.max_shots)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of a simulated chip's model, or of a real chip's name, which edits leave alone."""
        profile = self.device.profile
        parts = {"driver", "modes", *(PARTS if self.description.simulated else ["name"])}
        # Runs store this hash. Defaults are left out, so that a new parameter does not change it.
        facts = profile.model_dump_json(include=parts, exclude_defaults=True)
        digest = hashlib.sha256((facts + self.first_options).encode()).hexdigest()[:12]
        return self.description.fingerprint or digest

    @property
    def options(self) -> str:
        """A hash of the profile's options, if they may be all that says which chip is driven."""
        profile = self.device.profile
        if self.description.fingerprint or profile.is_simulator or not profile.options:
            return ""
        return ChipIdentity.of(profile).options or ""

    def read(self, script: str, target: str | None = None) -> tuple[Circuits, int]:
        return read_script(script, self.device.profile, target, self.max_shots)


class Worker:
    def __init__(self, served: ServedDevice, ledger: Ledger) -> None:
        self._served, self._device, self._ledger = served, served.device, ledger
        self._wakeup = threading.Event()
        self._stopped = False
        self._began = self._backoff_until = time.monotonic()
        #: When each job whose fate is unknown was last sent, if that was in this process.
        self._sent_at: dict[str, float] = {}
        #: The jobs whose submission the device itself answered with an error.
        self._answered: set[str] = set()
        self._errors: Counter[str] = Counter()
        if served.description.repeatable:
            ledger.forget_device_jobs()
        ledger.reopen_doubtful()

    def wake(self) -> None:
        self._wakeup.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake()

    def run(self) -> None:
        pause = SHORTEST_POLL
        while not self._stopped:
            self._wakeup.clear()
            if self.step():
                pause = SHORTEST_POLL
            else:
                self._wakeup.wait(pause)
                pause = min(2 * pause, LONGEST_POLL)

    def step(self) -> bool:
        """Advance each job that the device has or has room for, and say whether any advanced."""
        room = self._served.description.jobs_in_flight
        jobs = self._ledger.entries(room, oldest_first=True, statuses=("queued", "cancel_pending"))
        jobs += self._ledger.entries(room - len(jobs), oldest_first=True, statuses=("open",))
        return sum(map(self._advance, jobs)) > 0

    def _advance(self, job: JobRecord) -> bool:
        if time.monotonic() < self._backoff_until:
            return False
        try:
            sent = job.device_job
            advanced = self._send(job) if sent is None else self._collect(job, sent)
        except StoreError:
            raise
        except PassingFault as fault:
            log.warning("Job %s waits: %s", job.id, fault)
            self._backoff_until = time.monotonic() + fault.retry_after
            return False
        except Exception as error:  # a fault in a driver must not stop the other jobs
            advanced = self._handle_error(job, error)
        if advanced:
            self._sent_at.pop(job.id, None)
            self._answered.discard(job.id)
            self._errors.pop(job.id, None)
        return advanced

    def _handle_error(self, job: JobRecord, error: Exception) -> bool:
        expected = isinstance(error, DeviceError | InputError)
        log.warning("Job %s: %s", job.id, error, exc_info=not expected)
        self._errors[job.id] += 1
        never_sent = bool(self._ledger.count(ids=[job.id], statuses=["open"]))
        refused = isinstance(error, InputError) and job.status == "open"
        final = isinstance(error, JobFailed) or never_sent or refused
        if not final and self._errors[job.id] < MAX_ERRORS:
            return False
        reason = str(error) if expected else "The driver failed: see the log."
        self._ledger.fail(job.id, reason, not final and not self._served.description.repeatable)
        return True

    def _send(self, job: JobRecord) -> bool:
        description = self._served.description
        may_have_it = job.status != "open" and not description.repeatable
        if may_have_it and not self._may_repeat(job):
            return self._look_for(job)
        if job.status == "cancel_pending":
            raise JobFailed("It was cancelled before the device had it.")
        circuits, shots = self._served.read(self._ledger.circuit(job.id))
        self._device.check(circuits)
        if not self._ledger.start(job.id, description.repeat_guard):
            return True
        batch = Batch.of(circuits, shots, job.seed)
        try:
            self._ledger.sent(job.id, self._device.submit(job.key, batch))
        except Refused:
            # The first submission may have arrived even if its repeat is refused.
            if not may_have_it:
                self._ledger.not_sent(job.id)
            raise
        except PassingFault as fault:
            if not may_have_it and not description.idempotent and not isinstance(fault, NoAnswer):
                self._answered.add(job.id)
            raise
        finally:
            self._sent_at[job.id] = time.monotonic()
        return True

    def _may_repeat(self, job: JobRecord) -> bool:
        guard = self._ledger.repeat_guard(job.id)
        wanted = job.status == "queued"
        return wanted and guard is not None and guard == self._device.describe().repeat_guard

    def _look_for(self, job: JobRecord) -> bool:
        """Look for a job that may have reached the device. It may still arrive after any wait."""
        waited = time.monotonic() - self._sent_at.get(job.id, self._began)
        if (found := self._device.find(job.key)) is not None:
            self._ledger.sent(job.id, found)
        elif job.id in self._answered:
            self._answered.remove(job.id)
            self._ledger.not_sent(job.id)
        elif waited >= self._served.description.settle_seconds:
            raise JobUnknown("It was sent, but the device did not answer, and it may still arrive.")
        return found is not None

    def _collect(self, job: JobRecord, device_job: str) -> bool:
        if job.status == "cancel_pending":
            try:
                self._device.cancel(device_job)
            except DeviceError as error:
                # A device that cannot cancel finishes the job, and its shots are kept.
                if isinstance(error, PassingFault) and error.retry_after:
                    raise
        counts = self._device.collect(device_job)
        if counts is None:
            return False
        if counts.modes != self._device.profile.modes or (counts.pattern < 0).any():
            # Not JobFailed: the chip has run it, and a fixed driver may yet give its shots.
            raise DeviceError("The device gave negative counts, or counts of other modes.")
        self._ledger.complete(job.id, _npz(_shots_of(counts, stream(job.seed, "order"))))
        return True


def _shots_of(counts: Counts, rng: np.random.Generator) -> Patterns:
    """(shot, mode). A histogram's shots come in a random order, as independent ones would."""
    rows = np.repeat(np.arange(len(counts.pattern)), counts.multiplicity)
    blocks = np.split(rows, np.cumsum(counts.block_shots))[:-1]
    for block, ordered in zip(blocks, counts.block_ordered, strict=True):
        if not ordered:
            rng.shuffle(block)
    return counts.pattern.take(rows, axis=0)


def _npz(shots: Patterns) -> bytes:
    # As np.savez_compressed, whose fixed level of compression takes longer than the sampling.
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("arr_0.npy", "w") as member,
    ):
        np.save(member, shots)
    return packed.getvalue()
