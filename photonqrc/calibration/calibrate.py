"""Calibrating a device: probes go through the ordinary loop into a run, and are then fitted."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.acquisition.resume import Choices, holds_something, local_place, resume_run
from photonqrc.calibration.light import require_fittable_light
from photonqrc.calibration.twin.fitting import fit_twin
from photonqrc.calibration.twin.probes import design_probes
from photonqrc.calibration.validation.validate import MAX_TOLERANCE
from photonqrc.calibration.validation.verdict import TOLERANCE
from photonqrc.counts.screened import Screened
from photonqrc.counts.table import MAX_COUNT
from photonqrc.devices.contract import open_device
from photonqrc.devices.simulator import Simulator
from photonqrc.errors import InputError, LimitError, PhotonQRCError
from photonqrc.model.sampling import sample_counts
from photonqrc.paths import from_here
from photonqrc.run import Run, RunLike, open_run
from photonqrc.seeds import new_seed
from photonqrc.spec.calibration import CalibrationRecord
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.data import Examples
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.identity import ChipIdentity
from photonqrc.spec.lookup import project_of
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.spec.setup import RunRecord, Setup
from photonqrc.store.calibrations import (
    folder_name,
    home_of,
    records_of,
    twin_in_force,
    write_record,
)
from photonqrc.store.files import is_url
from photonqrc.store.reader import StoredRun

DEFAULT_SHOTS = 10_000_000
FEWEST_SHOTS_PER_PROBE = 100
RUNS = Path("runs", "calibration")


class CalibrationFailed(PhotonQRCError):
    """The fit is not good enough to be a twin. `record` holds its result."""

    def __init__(self, record: CalibrationRecord) -> None:
        super().__init__(
            f'The calibration of "{record.profile.name}" failed, and no run will use it. '
            + " ".join(record.quality.problems)
        )
        self.record = record

    def __reduce__(self) -> tuple[type, tuple[CalibrationRecord]]:
        return type(self), (self.record,)


def calibrate(
    device: DeviceLike,
    shots: int | None = None,
    out: str | Path | None = None,
    *,
    max_r: float | None = None,
    tolerance: float = TOLERANCE,
    dry_run: bool = False,
    yes: bool = False,
    same_chip: bool = False,
    resubmit_unknown: bool = False,
    found: Mapping[str, str] | None = None,
    progress: bool = True,
    watch: bool = True,
) -> CalibrationRecord:
    """Probe `device` with `shots` in all, fit its twin, and store the record in `calibration/`.

    That folder is beside the device's profile, and so is `runs/calibration/`, where the probes go
    unless `out` is given. An interrupted calibration is continued. No source is asked for more
    than `max_r`: by default the chip's highest level, or 0.5 where squeezing is continuous. A
    `dry_run` probes the present twin in memory and stores nothing, to show what `shots` would
    give. The other options are `acquire`'s.

    Raises `CalibrationFailed` unless the twin would pass `validate` with this `tolerance`.

    The record has the fitted `twin`, and each parameter's `values` and `stderr` by its key.

    >>> chip = {"driver": "simulator", "modes": 2, "transmission": {"output": 0.6}}
    >>> transmission, stderr = qrc.calibrate(chip, 1_000_000, dry_run=True).overall_transmission()
    >>> assert np.allclose(transmission, 0.6, atol=0.03)
    """
    profile = load_profile(device)
    _check_tolerance(tolerance)
    require_fittable_light(profile, "A calibration")
    probes = design_probes(profile, max_r)
    if dry_run:
        each = _shots_per_probe(shots, len(probes))
        return _require_good(_dry_run(profile, probes, each, tolerance))
    given = None if out is None else local_place(out)
    # A damaged record is reported before anything is spent.
    records = records_of(profile)
    path = given or _next_run(profile, records)
    begun = StoredRun(path).setup if holds_something(path) else None
    earlier = None if begun is None else begun.record
    if begun and begun.circuits is not None and set(begun.circuit_role) == {"probe"}:
        # A run keeps the probes that it began with.
        alike = max_r is None or np.isclose(begun.circuits.r.max(), probes.r.max())
        probes = begun.circuits if alike else probes
    continued = earlier.shots_asked[-1:] if earlier is not None and shots is None else ()
    record = RunRecord(
        profile=profile,
        seed=new_seed() if earlier is None else earlier.seed,
        shots_asked=continued or (_shots_per_probe(shots, len(probes)),),
        simulated=profile.is_simulator,
        provenance=_path_to_profile(path, profile),
    )
    no_inputs = Examples(np.zeros((0, 0)), (), np.zeros(0, bool))
    setup = Setup(record, no_inputs, np.full(len(probes), "probe"), np.ones(len(probes)), probes)
    choices = Choices(yes, False, same_chip, resubmit_unknown, found or {}, progress, watch)
    resume_run(path, setup, open_device(profile), choices)
    return _fit_run(open_run(path), profile, tolerance)


def refit(run: RunLike, *, tolerance: float = TOLERANCE) -> CalibrationRecord:
    """Fit the circuits of `run`, offline, and store the record as `calibrate` does.

    Any run of Gaussian light will do, and the record's `combinations` say what its circuits cannot
    show. The record is dated by the shots, so it does not displace one from later shots.

    >>> chip = {"driver": "simulator", "modes": 2, "transmission": {"output": 0.6}}
    >>> circuits = qrc.Circuits([[0.5, 0], [0, 0.5], [0.3, 0.3]], unitary=np.eye(2))
    >>> run = qrc.acquire(device=chip, circuits=circuits, shots=300_000, seed=1, out="probes.zarr")
    >>> transmission, stderr = qrc.refit(run).overall_transmission()
    >>> assert np.allclose(transmission, 0.6, atol=0.03)
    """
    _check_tolerance(tolerance)
    opened = open_run(run)
    stored = opened.stored
    profile, relative = stored.setup.record.profile, stored.setup.record.provenance.get("profile")
    if relative is not None and (file := Path(stored.path, str(relative))).is_file():
        profile = profile.kept_in(file)
    return _fit_run(opened, profile, tolerance)


def _path_to_profile(run: Path, profile: DeviceProfile) -> dict[str, Any]:
    """The profile's path from the run, so that a refit finds it even if the project has moved."""
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        if profile.file is not None and project_of(profile.file):
            relative = os.path.relpath(profile.file.resolve(), run.resolve())
            return {"profile": Path(relative).as_posix()}
    return {}


def _fit_run(run: Run, profile: DeviceProfile, tolerance: float) -> CalibrationRecord:
    stored, setup = run.stored, run.setup
    require_fittable_light(profile, "A calibration")
    if setup.circuits is None:
        raise InputError(
            f"{run.name} holds imported shots and no circuits. Import the shots with --experiment, "
            "or fit their sources with `photonqrc characterize`."
        )
    if not setup.circuits.is_gaussian:
        raise InputError(
            f"{run.name} injects states that are not Gaussian, and the fit is for squeezed, "
            "coherent and thermal light. Probe the chip with `photonqrc calibrate DEVICE`."
        )
    counts, notes = _counts(run)
    if not counts.block_shots.any():
        raise InputError(f"{run.name} has no shots yet. Run it again to take them.")
    record = fit_twin(
        profile,
        counts,
        setup.circuits,
        simulated=setup.record.simulated,
        fingerprint=setup.record.fingerprint,
        measured=_first_collected(stored),
        run=run.name if stored.path is None else _relative_name(stored.path, home_of(profile)),
        notes=notes,
        tolerance=tolerance,
    )
    return _require_good(write_record(record))


def _counts(run: Run) -> tuple[Screened, list[str]]:
    """The shots to fit, and what the record should say of them."""
    notes, ceiling = [run.left_out.note] if run.left_out.note else [], None
    if run.profile.detectors.ceiling and run.screened().set_aside.refusal:
        ceiling = [MAX_COUNT]
        notes.append(
            "Some detectors report higher counts than the profile allows. Copy the pixels or the "
            "saturation that were found into its [detectors], or runs will refuse those shots."
        )
    return run.chip_counts("A calibration", ceiling=ceiling), notes


def _dry_run(
    profile: DeviceProfile, probes: Circuits, each: int, tolerance: float
) -> CalibrationRecord:
    twin, probes = twin_in_force(profile), open_device(profile).rehearse(probes)
    Simulator(twin).size_up(probes, each)
    counts = sample_counts(twin, Batch.of(probes, each, 0))
    return fit_twin(
        profile,
        counts,
        probes,
        simulated=True,
        measured=datetime.now(UTC),
        run="",
        tolerance=tolerance,
    )


def _check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance <= MAX_TOLERANCE:
        raise InputError(
            f"tolerance = {tolerance:g} must be from 0 to {MAX_TOLERANCE:g}. For 2%, give 0.02."
        )


def _require_good(record: CalibrationRecord) -> CalibrationRecord:
    if not record.good:
        raise CalibrationFailed(record)
    return record


def _shots_per_probe(shots: int | None, probes: int) -> int:
    shots = DEFAULT_SHOTS if shots is None else shots
    if shots > MAX_SHOTS:
        raise LimitError(f"shots = {shots:,} is past the limit of {MAX_SHOTS:,}.")
    if not shots >= FEWEST_SHOTS_PER_PROBE * probes:
        raise InputError(
            f"shots = {shots:,} is too few to share among {probes} probes. Give at least "
            f"{FEWEST_SHOTS_PER_PROBE * probes:,}; the default is {DEFAULT_SHOTS:,}."
        )
    return int(shots // probes)


def _next_run(profile: DeviceProfile, records: list[CalibrationRecord]) -> Path:
    """The device's last run of probes if it is unfinished or was never fitted, else a new one."""
    folder = RUNS / folder_name(profile)
    # A deleted run keeps its number, because its record still names it.
    recorded = [Path(r.run).name for r in records if Path(r.run).parent == folder]
    for home in dict.fromkeys([Path(), from_here(home_of(profile))]):
        names = [*recorded, *(path.name for path in (home / folder).glob("*.zarr"))]
        numbers = [int(m[1]) for name in names if (m := re.fullmatch(r"(\d+)\.zarr", name))]
        last, following = (home / folder / f"{max(numbers, default=0) + k:03}.zarr" for k in (0, 1))
        if holds_something(last) and _unfinished(last, profile, records):
            return last
    return following


def _unfinished(path: Path, profile: DeviceProfile, records: list[CalibrationRecord]) -> bool:
    stored = StoredRun(path)
    begun, held = stored.setup.record, stored.shots_good()
    if begun.chip.differences(ChipIdentity.of(profile)) or not begun.shots_asked:
        return False
    if (held < stored.setup.shots_due(begun.shots_asked[-1])).any():
        return True
    fitted = _counts(Run(stored))[0].block_shots.sum()
    return (_first_collected(stored), fitted) not in [(r.measured, r.shots) for r in records]


def _first_collected(stored: StoredRun) -> datetime:
    first: datetime = stored.blocks.collected.min().item()
    return first.replace(tzinfo=UTC)


def _relative_name(path: Path | str, home: Path) -> str:
    """The path relative to `home`, if it lies inside."""
    if is_url(path):
        return str(path)
    whole = Path(path).absolute()
    return (whole.relative_to(home) if whole.is_relative_to(home) else whole).as_posix()
