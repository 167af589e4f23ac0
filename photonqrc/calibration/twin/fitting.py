"""From the shots of circuits to a calibration record."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from photonqrc.arrays import Bools
from photonqrc.blas import one_blas_thread
from photonqrc.calibration.twin.degeneracies import degeneracies
from photonqrc.calibration.twin.detectors import find_ceilings
from photonqrc.calibration.twin.likelihood import Likelihood
from photonqrc.calibration.twin.probe_counts import gather
from photonqrc.calibration.twin.probes import check_size, held_out
from photonqrc.calibration.twin.quality import failed_validation, misfit, precision, problems
from photonqrc.calibration.twin.search import search
from photonqrc.calibration.twin.uncertainty import estimate
from photonqrc.calibration.validation.tallies import tally_probes
from photonqrc.calibration.validation.verdict import TOLERANCE, disagreement
from photonqrc.counts.screened import Screened, trusted
from photonqrc.counts.table import BlockSource, shots_by_circuit
from photonqrc.spec.calibration import CalibrationRecord, FitQuality
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile, Remote

#: Of a longer run, evenly spaced circuits are fitted: as many as have this many pairs of detectors.
MOST_PAIRS = 100_000
MOST_CIRCUITS = 3_000


def fit_twin(
    profile: DeviceProfile,
    counts: BlockSource,
    circuits: Circuits,
    *,
    simulated: bool,
    measured: datetime,
    run: str,
    fingerprint: str | None = None,
    notes: Iterable[str] = (),
    tolerance: float = TOLERANCE,
) -> CalibrationRecord:
    """Fit the imperfections of `profile` to the `counts` of `circuits`, from the nominal chip."""
    profile = profile.fed_by(circuits.transfer)
    check_size(profile)
    started = time.perf_counter()
    filled = np.flatnonzero(shots_by_circuit(counts))
    most = min(MOST_CIRCUITS, 2 * MOST_PAIRS // (profile.modes * (profile.modes - 1) + 1))
    used = filled[np.unique(np.arange(most) * len(filled) // most)]
    source = (counts if isinstance(counts, Screened) else trusted(counts)).select(used)
    circuits = circuits[used]
    data, unfitted = gather(source, circuits), held_out(circuits)
    likelihood = Likelihood(profile, data[np.flatnonzero(~unfitted)])
    parameters = likelihood.unknowns.parameters
    with one_blas_thread():
        fit = search(likelihood)
        found = estimate(likelihood, fit)
    vector, covariance = found.vector, found.covariance[: len(parameters), : len(parameters)]
    missed = misfit(likelihood, vector, fit.selection.kept)
    # A misfit is treated as extra noise, which widens the errors.
    noise = max(missed.chi_square / missed.expected, 1) if missed.significant else 1
    widened = covariance * noise
    error = precision(likelihood, vector, widened)
    pixels, saturation = find_ceilings(likelihood, vector)
    notes = [*degeneracies(likelihood, found, missed), *notes]
    if len(used) < len(filled):
        notes.append(f"Of the run's {len(filled):,} circuits, {len(used):,} were used.")
    if not unfitted.any():
        notes.append(
            "Too few circuits differ to hold any out, so the twin is judged on the circuits that "
            "it was fitted to."
        )
    unsqueezed = np.flatnonzero(~likelihood.data.circuits.r.any(axis=0)).tolist()
    if unsqueezed:
        notes.append(
            f"No circuit squeezes the sources {unsqueezed}, so the twin is not valid for their "
            "squeezed light. This record is used only until the device has a good one that "
            "covers them."
        )
    quality = FitQuality(
        chi_square=missed.chi_square,
        expected=missed.expected,
        mismatch=max(missed.by_order),
        precision=error,
        held_out=int(unfitted.sum()),
        tolerance=tolerance,
        unsqueezed=tuple(unsqueezed),
        seconds=0,
    )
    record = CalibrationRecord(
        profile=_without_address(profile),
        simulated=simulated,
        fingerprint=fingerprint,
        measured=measured,
        fitted=datetime.now(UTC),
        run=run,
        probes=len(used),
        shots=sum(source.block_shots.tolist()),
        values=parameters.split(likelihood.unknowns.values(vector)),
        stderr=parameters.split(found.stderr * np.sqrt(noise)),
        saturation=saturation,
        pixels=pixels,
        dead_pulses=data.memory and tuple(data.memory.dead_pulses.tolist()),
        combinations=tuple(notes),
        covariance=tuple(map(tuple, covariance.tolist())),
        quality=quality,
    )
    why = tuple(problems(likelihood, vector, fit.converged, missed, quality))
    why = why or _validation(record, source, circuits, unfitted, tolerance)
    final = {
        "covariance": tuple(map(tuple, widened.tolist())),
        "tallies": tally_probes(source, circuits, record.twin),
        "quality": quality.changed(problems=why, seconds=time.perf_counter() - started),
    }
    return record.model_copy(update=final)


def _validation(
    record: CalibrationRecord,
    source: Screened,
    circuits: Circuits,
    unfitted: Bools,
    tolerance: float,
) -> tuple[str, ...]:
    """The held-out circuits test the twin fairly, and the others have most of the shots."""
    for is_held_out in (True, False):
        if not len(some := np.flatnonzero(unfitted == is_held_out)):
            continue
        shots = source.select(some), circuits[some]
        if found := disagreement(record.twin, *shots, record, tolerance):
            return (failed_validation(found, is_held_out),)
    return ()


def _without_address(profile: DeviceProfile) -> DeviceProfile:
    """Records are shared, and a plug-in's options may hold anything."""
    remote = profile.remote and Remote.model_validate({"target": profile.remote.target})
    return profile.changed(remote=remote, options={})
