"""Making a run at a path, or continuing the one that is there, until it has its shots."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path

import numpy as np

from photonqrc.acquisition.consent import Consent, Declined
from photonqrc.acquisition.jobs import Jobs, shots_stored
from photonqrc.acquisition.journal import now
from photonqrc.acquisition.loop import Loop
from photonqrc.acquisition.rates import progress_line
from photonqrc.acquisition.recovery import has_pending_jobs, recover_jobs
from photonqrc.acquisition.retry import with_retries
from photonqrc.acquisition.same_run import require_same_chip, require_same_run
from photonqrc.acquisition.schedule import Request, missing_blocks
from photonqrc.devices.contract import Description, Device, JobUnknown, Refused
from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.spec.data import Targets
from photonqrc.spec.remarks import Exclusion
from photonqrc.spec.setup import RunRecord, Setup, package_versions
from photonqrc.store.calibrations import record_for
from photonqrc.store.files import is_url, public_url
from photonqrc.store.memory import MemoryWriter
from photonqrc.store.reader import StoredRun
from photonqrc.store.writer import RunWriter, create_run, same_targets

# A device that does not answer at all is reported within seconds.
FIRST_CONTACT_ATTEMPTS = 6


@dataclass(frozen=True)
class Choices:
    """What the user has decided about spending, waiting and doubtful jobs."""

    yes: bool = False
    detach: bool = False
    same_chip: bool = False
    resubmit_unknown: bool = False
    #: The id of a job that the user found, by the key that it was sent under.
    found: Mapping[str, str] = field(default_factory=dict)
    progress: bool = True
    #: Whether to stop where the rates show a fault of the chip.
    watch: bool = True
    #: Detectors that are known to be bad, to be excluded from the whole run.
    exclude_modes: Sequence[int] = ()


def local_place(out: str | Path) -> Path:
    if is_url(str(out)):
        raise InputError(f"Runs are written to local folders, and {public_url(str(out))} is a URL.")
    return user_path(out)


def holds_something(path: Path) -> bool:
    return path.exists() and not (path.is_dir() and not any(path.iterdir()))


def resume_run(path: Path, wanted: Setup, device: Device, choices: Choices) -> int:
    """Collect what the run at `path` lacks of `wanted`, and return the number of new shots."""
    contact = None
    _check_modes(choices.exclude_modes, wanted.record)
    if not holds_something(path):
        description, consent = contact = _contact(device, wanted, choices)
        nothing = np.zeros(len(wanted.circuit_role), np.int64)
        consent.obtain(missing_blocks(wanted, wanted.record.shots_asked, nothing, description))
        create_run(path, replace(wanted, record=_first_record(wanted.record, description)))

    with RunWriter(path) as writer:
        require_same_run(path, writer.setup, wanted)
        _exclude_modes(writer, choices.exclude_modes)
        stored, before = writer.setup.record, shots_stored(writer)
        record = _continued(stored, wanted.record)
        due = writer.setup.shots_due(record.shots_asked[-1])
        lacking = (writer.shots_good() < due).any()
        doubtful = stored.chip.doubts(record.chip.without("fingerprint"))
        if not (lacking or doubtful or choices.found or has_pending_jobs(writer, device)):
            _revise(writer, record, wanted.examples.targets)
            return 0

        description, consent = contact or _contact(device, wanted, choices)
        require_same_chip(writer, description, record, choices.same_chip)
        jobs = Jobs(device, description, writer, choices.watch)
        consent.bill = jobs.bill
        with _collecting_on_refusal(jobs, choices):
            recover_jobs(jobs, due, choices.found, choices.resubmit_unknown)
            held, excluded = jobs.shots_expected(), before - writer.shots_good()
            missing = missing_blocks(writer.setup, record.shots_asked, held, description, excluded)
            consent.obtain(missing)
        _revise(writer, _with_description(record, description), wanted.examples.targets)
        _work(jobs, missing, consent.obtain, choices)
        return int((shots_stored(writer) - before)[writer.setup.circuit_role != "reference"].sum())


def run_in_memory(setup: Setup, device: Device) -> StoredRun:
    """A whole run of a simulator, through the same loop, with nothing written to disk."""
    choices = Choices(progress=False)
    description, consent = _contact(device, setup, choices)
    writer = MemoryWriter(replace(setup, record=_first_record(setup.record, description)))
    jobs = Jobs(device, description, writer)
    missing = missing_blocks(setup, setup.record.shots_asked, jobs.shots_expected(), description)
    _work(jobs, missing, consent.obtain, choices)
    return writer.stored()


def _work(
    jobs: Jobs, missing: Request, ask: Callable[[Request], Request], choices: Choices
) -> None:
    requests = (missing, *(job.request for job in jobs.pending))
    total = float(sum(request.shots.sum(dtype=float) for request in requests))
    is_paid = not jobs.description.repeatable
    line = lru_cache(1)(progress_line)
    with progress_bar("Shots", total, choices.progress, log_from_start=is_paid) as meter:
        meter.detail = lambda: line(jobs.latest)
        Loop(jobs, missing, ask, meter).run(detach=choices.detach and is_paid)


def _check_modes(modes: Sequence[int], record: RunRecord) -> None:
    total = record.profile.modes
    for mode in modes:
        if not isinstance(mode, Integral) or not 0 <= int(mode) < total:
            raise InputError(
                f'There is no detector {mode!r} to exclude. Those of "{record.profile.name}" are '
                f"numbered 0 to {total - 1}."
            )
    if len({*modes, *record.modes_excluded}) == total:
        raise InputError(f"That excludes all {total} detectors. Leave at least one.")


def _exclude_modes(writer: RunWriter, modes: Sequence[int]) -> None:
    """Shots that were marked for a fault of one of these detectors are good without it."""
    record = writer.setup.record
    _check_modes(modes, record)
    if not (new := sorted(set(map(int, modes)) - set(record.modes_excluded))):
        return
    undone = {"undone": now(), "why_undone": "the detector is excluded from all shots"}
    earlier = (
        each.changed(**undone) if each.mode in new and not each.undone else each
        for each in record.exclusions
    )
    whole = (Exclusion(why="known to be bad", blocks=None, mode=mode) for mode in new)
    writer.amend(exclusions=(*earlier, *whole))


@contextmanager
def _collecting_on_refusal(jobs: Jobs, choices: Choices) -> Iterator[None]:
    """If no more jobs may be sent, still collect those that are already paid for."""
    try:
        yield
    except (Declined, JobUnknown, Refused) as refusal:

        def refuse(_: Request, error: Exception = refusal) -> Request:
            raise error

        _work(jobs, Request(*np.zeros((4, 0), np.int64)), refuse, choices)
        raise


def _contact(device: Device, setup: Setup, choices: Choices) -> tuple[Description, Consent]:
    circuits = setup.circuits
    assert circuits is not None
    shots = setup.record.shots_asked[-1]
    description = with_retries(lambda: device.size_up(circuits, shots), FIRST_CONTACT_ATTEMPTS)
    if circuits.has_unitary_per_circuit and not device.takes_unitary_per_circuit:
        description = replace(description, circuits_a_job=1)
    return description, Consent(device.profile, description, choices.yes)


def _with_description(record: RunRecord, description: Description) -> RunRecord:
    said = {"device": description.details, "fingerprint": description.fingerprint}
    provenance = record.provenance | {key: value for key, value in said.items() if value}
    return record.changed(simulated=description.simulated, provenance=provenance)


def _first_record(record: RunRecord, description: Description) -> RunRecord:
    """The first record of a run, with the calibration of the chip that has now answered."""
    begun = _with_description(record, description)
    if record.calibration is None or record.dry_run:
        return begun
    return begun.changed(calibration=record_for(begun.profile, begun.chip))


def _continued(stored: RunRecord, wanted: RunRecord) -> RunRecord:
    """The stored record, with today's goal and address, but the model that it began with."""
    goal = wanted.shots_asked[-1]
    return stored.changed(
        profile=stored.profile.reached_as(wanted.profile),
        experiment=wanted.experiment,
        notes=wanted.notes,
        shots_asked=(*(shots for shots in stored.shots_asked if shots < goal), goal),
    )


def _revise(writer: RunWriter, record: RunRecord, targets: Targets | None) -> None:
    retargeted = targets is not None and not same_targets(targets, writer.setup.examples.targets)
    if record != writer.setup.record or retargeted:
        writer.revise(record.changed(written=now(), versions=package_versions()), targets)
