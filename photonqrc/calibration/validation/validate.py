"""Do a run's shots agree with its twin?"""

from dataclasses import replace

import numpy as np
import xarray as xr

from photonqrc.arrays import Ints
from photonqrc.calibration.validation.comparison import Comparison, compare
from photonqrc.calibration.validation.diagnosis import CHANGED, UNDECIDED
from photonqrc.calibration.validation.result import judge, summary
from photonqrc.calibration.validation.silence import Silence, describe, find_silences
from photonqrc.calibration.validation.verdict import FALSE_ALARMS, SINGLE_SHARE, TOLERANCE
from photonqrc.calibration.validation.yields import Pulses
from photonqrc.counts.screened import Screened, ceilings
from photonqrc.counts.set_aside import SetAside
from photonqrc.counts.table import BlockSource
from photonqrc.errors import InputError, LimitError
from photonqrc.model.loops import require_same_loops
from photonqrc.run import Run, RunLike, open_run
from photonqrc.spec.calibration import CalibrationRecord
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.spec.setup import RunRecord
from photonqrc.store.calibrations import record_for, record_in_force

MAX_TOLERANCE = 0.25
MAX_MODES = 256
MOST_SILENCES_NAMED = 3


def validate(
    run: RunLike, *, device: DeviceLike | None = None, tolerance: float = TOLERANCE
) -> xr.Dataset:
    """Test the shots of `run` against its twin, or against the present twin of `device`.

    Each rate may be off by as much as a change of `tolerance` in all transmissions would move it,
    and by the calibration's uncertainty. A chip within that fails at most one time in 100.

    `consistent` is the verdict. It is false too where the shots are not `conclusive`. The attribute
    `diagnosis` is "agrees", "changed", "model lacks something" or "undecided", and `verdict`,
    `summary` and `cause` say more. The values that changed are over `parameter`, and silent
    detectors over `silence`.

    The evidence is over `family` (the most significant count of each), `order` and `feature`
    (cumulants), `total`, and `rival` (likelihood ratios). The attribute `untested` names what has
    no exact prediction on this chip. `correlation` is the size of the clicks' second cumulants over
    the twin's, and `detectable` the fall in a typical detector's rate that would have been caught.

    Under `detectors.min_photons` the chances are those of the kept shots, and the family "yield"
    compares their share of the pulses. There, and for single photons, no cause is sought.

    Impossible, excluded and unselected shots are left out, and `summary` names them.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=10_000, device="sim5-lossy")
    >>> bool(qrc.validate(run)["consistent"])
    True
    """
    run = open_run(run)
    circuits = run.setup.circuits
    if circuits is None:
        raise InputError(
            f"{run.name} holds imported shots and no circuits, so no model predicts them. Import "
            "the shots with --experiment, or use characterize, which needs only shots."
        )
    record = run.setup.record if device is None else _on_device(run, load_profile(device))
    _check(record.twin, circuits, tolerance)
    kept = _possible_shots(run, record.profile)
    if not kept.block_shots.any():
        run.require_shots("Run its experiment first.")
    comparison, source, numbers = compare(
        record.twin, kept, circuits, record.calibration, tolerance
    )
    silences = _silences(comparison, source, _in_time(run, source))
    rest = _without(source, silences)
    if silences and rest.modes and rest.block_shots.any():
        comparison, rest, left = compare(
            record.twin, rest, circuits[numbers], record.calibration, tolerance
        )
        result = judge(
            comparison, rest, numbers[left], _in_time(run, rest), pulses=Pulses.of(run, rest)
        )
    else:
        pulses, in_time = Pulses.of(run, source), _in_time(run, source)
        result = judge(comparison, source, numbers, in_time, explain=not silences, pulses=pulses)
    result = _with_silences(result, run, source, silences, record.calibration is not None)
    result = _with_set_aside(result, kept.set_aside)
    return result.assign_attrs(device=record.profile.name, twin=record.twin_origin)


def validate_counts(
    twin: DeviceProfile,
    source: BlockSource,
    circuits: Circuits,
    calibration: CalibrationRecord | None = None,
    tolerance: float = TOLERANCE,
) -> xr.Dataset:
    """`validate` for shots that have no times. `calibration` is the record of `twin`."""
    _check(twin, circuits, tolerance)
    return judge(*compare(twin, source, circuits, calibration, tolerance))


def _check(twin: DeviceProfile, circuits: Circuits, tolerance: float) -> None:
    if not 0 <= tolerance <= MAX_TOLERANCE:
        raise InputError(
            f"tolerance = {tolerance:g} must be from 0 to {MAX_TOLERANCE:g}. It is a share: give "
            "0.02 for 2%."
        )
    if not circuits.is_gaussian:
        raise InputError(
            "Validation is for Gaussian light, and these circuits use light that is not "
            "Gaussian. Compare their features with those of --exact."
        )
    if twin.modes > MAX_MODES:
        raise LimitError(f"The run has {twin.modes} modes, and validation takes up to {MAX_MODES}.")


def _on_device(run: Run, profile: DeviceProfile) -> RunRecord:
    own, circuits = run.profile, run.setup.circuits
    profile = profile.fed_by(circuits.transfer if circuits else None)
    if len({(each.modes, each.sources.kind, each.n_sources) for each in (own, profile)}) > 1:
        raise InputError(
            f"{run.name} ran on {own.modes} modes with {own.n_sources} {own.sources.kind} sources, "
            f'and device "{profile.name}" has {profile.modes} with {profile.n_sources} '
            f"{profile.sources.kind} sources. Name a device that can run the same circuits."
        )
    if own.detectors.min_photons != profile.detectors.min_photons:
        raise InputError(
            f"{run.name} kept the shots with detectors.min_photons = {own.detectors.min_photons}, "
            f'and device "{profile.name}" has {profile.detectors.min_photons}. Give it the same.'
        )
    require_same_loops(own, profile)
    record = run.setup.record
    twin = record_for(profile, record.chip) or record_in_force(profile)
    # The user named this twin, so it stands even where a new run would not take it.
    return record.model_copy(update={"profile": profile, "calibration": twin})


def _possible_shots(run: Run, device: DeviceProfile) -> Screened:
    """A count is above the ceiling only if neither the run's detectors nor the device's give it."""
    own, other = (ceilings(p.modes, p.detectors.ceiling) for p in (run.profile, device))
    wider = None if (other <= own).all() else np.maximum(own, other).tolist()
    kept = run.chip_counts("Validation", blind=True, ceiling=wider)
    return kept if len(run.modes) == kept.modes else replace(kept, columns=run.modes)


def _in_time(run: Run, source: Screened) -> Ints | None:
    """The order in which the blocks were taken. Imported ones do not know it."""
    blocks = run.stored.blocks
    if (blocks.batch[source.blocks] == "import").any():
        return None
    return np.argsort(blocks.submitted[source.blocks], kind="stable")


def _silences(comparison: Comparison, source: Screened, in_time: Ints | None) -> list[Silence]:
    order = np.arange(len(source.blocks)) if in_time is None else in_time
    events, twin, shots = comparison.events, comparison.twin, source.block_shots[order, None]
    rates = comparison.probabilities[:, : events.modes] * events.pixels
    dark = np.full(twin.modes, twin.detectors.dark_counts)[list(events.detectors)]
    clicks, due = comparison.counted.clicks[order], shots * rates[source.block_circuit[order]]
    found = find_silences(clicks, due, shots * dark, events.detectors, FALSE_ALARMS * SINGLE_SHARE)
    return [each._replace(blocks=order[each.blocks]) for each in found]


def _without(source: Screened, silences: list[Silence]) -> Screened:
    """Less the blocks of each silence, or less its detectors if it lasted throughout."""
    good, detectors = np.ones(len(source.blocks), bool), source.columns or range(source.modes)
    for silence in silences:
        if len(silence.blocks) == len(good) and silence.detectors:
            detectors = tuple(d for d in detectors if d not in silence.detectors)
            source = replace(source, columns=detectors)
        else:
            good[silence.blocks] = False
    return source[good]


def _with_silences(
    result: xr.Dataset, run: Run, source: Screened, silences: list[Silence], calibrated: bool
) -> xr.Dataset:
    """A silence is a failure in itself. `result` judges the other shots, if there are any."""
    throughout = [len(each.blocks) == len(source.blocks) for each in silences]
    rows = [
        describe(run, each, source.blocks[each.blocks], whole)
        for each, whole in zip(silences, throughout, strict=True)
    ]
    names = (
        "silence",
        "silent_detectors",
        "silent_inputs",
        "silent_from",
        "silent_until",
        "exclude_command",
    )
    result = result.assign(
        {name: ("silence", np.array([r[name] for r in rows], str)) for name in names}
    )
    if not silences:
        return result
    cause = " ".join(row["silence"] for row in rows[:MOST_SILENCES_NAMED])
    if more := len(rows[MOST_SILENCES_NAMED:]):
        cause += f" There are {more:,} more such stretches."
    rest = _without(source, silences)
    others = ""
    if rest.modes and rest.block_shots.any():
        others = result.summary.replace("The shots", "The other shots", 1)
    changed = calibrated or not all(throughout)
    result = result.assign(consistent=False, conclusive=True, p_value=0.0, explained=np.nan)
    kind = "silent detector" if any(each.detectors for each in silences) else "no light"
    result.attrs.update(verdict="inconsistent", diagnosis=CHANGED if changed else UNDECIDED)
    return result.assign_attrs(cause_kind=kind, cause=cause, summary=f"{cause} {others}".strip())


def _with_set_aside(result: xr.Dataset, aside: SetAside) -> xr.Dataset:
    """Name what was left out. More impossible shots than the tolerance are a failure in itself."""
    result.attrs |= aside.attrs
    said = result.summary
    if aside.shots:
        share = aside.shots / (aside.shots + int(result["shots"]))
        said = said.replace("The shots", "The other shots", 1)
        if share > result.tolerance and result.verdict != "inconsistent":
            cause = f"The twin cannot give {100 * share:.2g}% of them."
            result = result.assign(consistent=False, conclusive=True, p_value=0.0)
            result.attrs.update(verdict="inconsistent", diagnosis=UNDECIDED)
            result.attrs.update(cause_kind="impossible shots", cause=cause)
            said = summary(result)
    notes = aside.left_out and aside.left_out.note, aside.shots and aside.note, said
    return result.assign_attrs(summary=" ".join(note for note in notes if note))
