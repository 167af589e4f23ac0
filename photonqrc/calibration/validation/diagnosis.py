"""Why a run disagrees with its twin: the chip has changed, or the model lacks something.

A change must explain the run to within noise, and be at odds with the calibration's probes. What
the probes show as well is no change. Many values that are refitted at once can mimic a fault of
the model, so they must stand further above the probes' misfit and noise than one value must.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from photonqrc.arrays import Floats
from photonqrc.calibration.validation.cause import Cause
from photonqrc.calibration.validation.changes import (
    PENALTY,
    Search,
    Trial,
)
from photonqrc.calibration.validation.events import coincidences
from photonqrc.calibration.validation.explanations import (
    CERTAIN,
    SLACK,
    Evidence,
    explanations,
    gain_of,
    likely_cause,
)
from photonqrc.calibration.validation.misfit import Misfit
from photonqrc.calibration.validation.rivals import rival_patterns
from photonqrc.calibration.validation.verdict import (
    FALSE_ALARMS,
    binomial_tests,
    fails,
)
from photonqrc.model.chip import interferometer

AGREES, CHANGED, MODEL_LACKS, UNDECIDED = "agrees", "changed", "model lacks something", "undecided"
#: The share of the misfit that a change which does not fit must explain to be named: as a change,
#: and as a mere difference from the twin.
MOSTLY, PARTLY = 0.9, 0.75
#: A deviation is new only if it is this many times that of the probes: squared, for many values.
BEYOND_PROBES = 3
#: Past this relative error, a fit that starts from the twin may miss the true chip.
GROSS = 0.25
TIME_BINS = 8
SINGLE_FAMILIES = {"order 1", "counts"}
SIMPLE_FAMILIES = SINGLE_FAMILIES | {"order 2"}


class Diagnosis(NamedTuple):
    case: str
    #: Why it is this case, in a sentence or two.
    reason: str = ""
    cause: Cause = Cause("unknown", "")
    #: The share of the misfit beyond noise that the cause explains.
    explained: float = np.nan
    #: The twin's relative error on its own probes, beyond shot noise.
    probe_mismatch: float = np.nan


def diagnose(evidence: Evidence) -> Diagnosis:
    search, trials, measured = explanations(evidence)
    misfit, record = search.misfit, evidence.comparison.calibration
    missed = np.nan if record is None else record.quality.mismatch
    if misfit.of_probes is not None:
        missed = misfit.of_probes.size()
    elif BEYOND_PROBES * missed > misfit.of_run.size() > 0:
        return _lacking(misfit, missed)._replace(probe_mismatch=missed)
    found = _diagnosis(evidence, search, trials, measured)
    if not search.events.has_pairs and search.events.modes > 1:
        found = _without_pairs(evidence, found, measured)
    return found._replace(probe_mismatch=missed)


def _without_pairs(evidence: Evidence, found: Diagnosis, measured: bool) -> Diagnosis:
    limit = "On this chip the search for a cause leaves out pairs, which would take too long."
    if measured or SINGLE_FAMILIES & set(fails(evidence.counts)):
        return found._replace(reason=f"{found.reason} {limit}")
    return Diagnosis(UNDECIDED, f"Single detectors agree. {limit}")


def _diagnosis(
    evidence: Evidence, search: Search, trials: list[Trial], measured: bool
) -> Diagnosis:
    misfit, best = search.misfit, trials[0]
    explained, gained = misfit.explained(best.cost), gain_of(search, best) > CERTAIN
    fits = misfit.fits(best.chances, SLACK / 10 if best.is_pliable else SLACK)
    if rival := _rival_light(evidence, search, best):
        return _since_calibration(evidence, search, None, *rival)
    if (gained or not fits) and (drifting := _during_the_run(evidence, search, trials, fits)):
        return drifting
    if fits and (gained or measured):
        return _since_calibration(
            evidence, search, best, likely_cause(search, trials), explained, measured
        )
    in_run, in_probes = _deviations(misfit)
    if in_run < BEYOND_PROBES * in_probes:
        return _lacking(misfit)
    if wrong := _one_circuit(evidence):
        return wrong
    if not SIMPLE_FAMILIES & set(fails(evidence.counts)) and (not gained or misfit.probes is None):
        return _beyond_pairs(evidence, misfit)
    if misfit.probes is None:
        if gained and explained >= PARTLY:
            reason = f"That explains most of the misfit, but not all. {_no_probes(evidence)}"
            return Diagnosis(UNDECIDED, reason, likely_cause(search, trials), explained)
        return Diagnosis(UNDECIDED, _no_probes(evidence), _unknown())
    if misfit.fits(search.start.chances, 0):
        reason = (
            "Nothing shows a change: one chip of the model fits both these shots and the "
            "calibration's probes, which were too few to find it. Calibrate with more shots."
        )
        return Diagnosis(UNDECIDED, reason)
    if search.all_free_fits(best, SLACK / 10):
        if explained >= MOSTLY:
            cause = likely_cause(search, trials)
            cause = cause._replace(text=f"{cause.text} Smaller changes make up the rest.")
            return _since_calibration(evidence, search, best, cause, explained, measured)
        reason = (
            "Either several parameters have changed since the calibration, or the model lacks "
            "something that looks like that on these circuits. Calibrate again to tell which."
        )
        return Diagnosis(UNDECIDED, reason)
    if misfit.of_run.size() > GROSS:
        return Diagnosis(
            UNDECIDED,
            "The shots differ too much from the twin for a cause to be found.",
            _unknown(),
        )
    reason = (
        "The model lacks something: no values of its parameters give these shots. The "
        "calibration's probes did not show it, so it is new, or shows only on these circuits."
    )
    return Diagnosis(MODEL_LACKS, reason)


def _since_calibration(
    evidence: Evidence,
    search: Search,
    trial: Trial | None,
    cause: Cause,
    explained: float,
    measured: bool = False,
) -> Diagnosis:
    """Ask the probes whether a cause that fits the run is new."""
    misfit, comparison = search.misfit, evidence.comparison
    if misfit.probes is None or misfit.of_probes is None:
        return Diagnosis(UNDECIDED, _no_probes(evidence), cause, explained)
    assert comparison.calibration and comparison.calibration.tallies
    changed = Diagnosis(CHANGED, "The chip has changed since its calibration.", cause, explained)
    if measured and comparison.calibration.tallies.ordered:
        return changed
    in_run, in_probes = _deviations(misfit, trial)
    if in_run < BEYOND_PROBES * in_probes:
        return _lacking(misfit)
    # Many free values can mimic a fault of the model, even one that the probes barely show.
    hidden = max(BEYOND_PROBES * in_probes, misfit.of_probes.limit)
    if trial is not None and trial.is_pliable and in_run < BEYOND_PROBES * hidden:
        reason = (
            "Several parameters may have changed, or the model may lack something: the "
            "calibration's probes do not rule out a fault of this size. Calibrate again, with more "
            "shots, to tell which."
        )
        return Diagnosis(UNDECIDED, reason)
    if trial is not None:
        always = misfit.cost_if_always(trial.chances, trial.chances_in(misfit.probes))
        if always < trial.cost - CERTAIN:
            return _lacking(misfit)
        if always < trial.cost + CERTAIN:
            reason = "The calibration's probes could not show this, so it may not be new."
            return Diagnosis(UNDECIDED, reason, cause, explained)
    if trial is not None and _one_setting_of_the_mesh(trial, misfit):
        caveat = (
            "The run has one setting of the mesh, so heaters whose response has changed would look "
            "the same."
        )
        changed = changed._replace(reason=f"{changed.reason} {caveat}")
    probed = misfit.probes.data.circuits
    if (comparison.circuits.photons.max(axis=0) > 1.5 * probed.photons.max(axis=0) + 1e-9).any():
        caveat = (
            "The run is brighter than any probe, so a fault of bright light could look the same."
        )
        return changed._replace(reason=f"{changed.reason} {caveat}")
    return changed


def _one_setting_of_the_mesh(trial: Trial, misfit: Misfit) -> bool:
    """Whether many of the mesh's values are fitted to one matrix, which they can always give."""
    if not trial.is_pliable or not any(c.key.startswith("mesh.") for c in trial.changes):
        return False
    matrices = interferometer(misfit.twin, misfit.run.data.circuits)
    return bool(np.allclose(matrices, matrices[0]))


def _deviations(misfit: Misfit, trial: Trial | None = None) -> tuple[float, float]:
    """The twin's relative errors in the run and in the probes, in the events that `trial` moves."""
    if misfit.of_probes is None or misfit.probes is None:
        return misfit.of_run.size(), 0.0
    in_run = in_probes = None
    if trial is not None:
        in_run = (misfit.run.whitened(trial.chances - misfit.run.chances) ** 2).sum(axis=0)
        place = misfit.run.data.events.place
        in_probes = in_run[[place[event[1:]] for event in misfit.probes.data.events.each]]
    run = misfit.of_run._replace(significant=True).size(in_run)
    return run, misfit.of_probes.size(in_probes)


def _lacking(misfit: Misfit, missed: float = np.nan) -> Diagnosis:
    """`missed` is the twin's error on its probes, for a record that has no counts of them."""
    if misfit.of_probes is not None:
        missed = misfit.of_probes._replace(significant=True).size()
    reason = (
        "The model lacks something, and nothing shows that the chip has changed: the twin "
        f"disagrees with its own probes too, by {missed:.1%}, and these shots by "
        f"{misfit.of_run._replace(significant=True).size():.1%}. This chip needs a wider tolerance."
    )
    return Diagnosis(MODEL_LACKS, reason)


def _beyond_pairs(evidence: Evidence, misfit: Misfit) -> Diagnosis:
    """Single detectors and pairs pass, and no change of theirs shows."""
    if not fails(evidence.counts) and evidence.correlation.p_value < FALSE_ALARMS:
        size = f"{evidence.correlation.slope:.2f} ± {evidence.correlation.stderr:.2f}"
        cause = Cause("correlations", f"The detectors' correlations are {size} times the twin's.")
        return Diagnosis(UNDECIDED, "The shots do not show why.", cause)
    reason = (
        "Single detectors and pairs agree, and only larger coincidences or totals do not. The "
        "model may lack something that the calibration cannot show."
    )
    return Diagnosis(UNDECIDED, reason)


def _no_probes(evidence: Evidence) -> str:
    if evidence.comparison.calibration is None:
        return "There is no calibration, so nothing tells whether the chip has changed."
    return (
        "The calibration's record has no counts of its probes, so nothing tells whether the chip "
        "has changed. Refit them with `calibrate --from`, and validate with --device."
    )


def _unknown() -> Cause:
    return Cause(
        "unknown",
        "No single change explains it. Check that the shots belong to these circuits, in this "
        "order, and calibrate the chip as it is now.",
    )


def _one_circuit(evidence: Evidence) -> Diagnosis | None:
    comparison = evidence.comparison
    if len(comparison.shots) < 3 or not fails(evidence.counts):
        return None
    worst, share = comparison.worst_circuit()
    rest = replace(comparison.without(worst), tolerance=comparison.tolerance / 4)
    if share < PARTLY or fails(binomial_tests(rest)):
        return None
    cause = Cause("one circuit", f"Circuit {evidence.numbers[worst]} is off, and the others agree.")
    return Diagnosis(
        UNDECIDED,
        "With only one circuit, a change of the chip cannot be distinguished from a fault of the "
        "model.",
        cause,
    )


def _rival_light(evidence: Evidence, search: Search, best: Trial) -> tuple[Cause, float] | None:
    """The rival that the likelihood ratios favour, if it fits the watched detectors best."""
    rival = min(evidence.ratios, key=lambda name: evidence.ratios[name].observed, default=None)
    run, twin = search.misfit.run, search.misfit.twin
    events = run.data.events
    if rival is None or evidence.ratios[rival].observed >= 0 or events.pixels.max() > 1:
        return None
    together = coincidences(rival_patterns(twin, run.data.circuits, events.watched, rival))
    watched = events.watched_set > 0
    chances = np.where(watched, together[:, events.watched_set], run.chances)
    before, nearest, after = (
        (run.of(each) ** 2 - run.noise - run.allowed)[:, watched].sum()
        for each in (run.chances, best.chances, chances)
    )
    explained = min(1.0, (before - after) / max(before, 1e-30))
    if after > nearest + PENALTY or explained < PARTLY or before - after < CERTAIN:
        return None
    text = f"The light differs from the twin's: {rival} light fits the shots."
    return Cause(f"{rival} light", text), explained


def _during_the_run(
    evidence: Evidence, search: Search, trials: list[Trial], fits: bool
) -> Diagnosis | None:
    """Whether the best trial's size varies in time, by an F-test on the clicks of each block.

    Inputs are taken in random order, so a fault of the model has no trend.
    """
    if evidence.in_time is None:
        return None
    run, comparison = search.misfit.run, evidence.comparison
    modes, blocks = comparison.events.modes, evidence.in_time
    blocks = blocks[np.isin(evidence.source.block_circuit[blocks], run.data.picked)]
    bins = min(TIME_BINS, len(blocks) // 3)
    if bins < 2 or comparison.events.pixels.max() > 1 or run.data.events.pixels.max() > 1:
        return None
    own = np.searchsorted(run.data.picked, evidence.source.block_circuit[blocks])
    shots = evidence.source.block_shots[blocks, None]
    due = shots * run.chances[own, :modes]
    seen, moved = (
        (each - due) / np.sqrt(due + 1)
        for each in (comparison.counted.clicks[blocks], shots * trials[0].chances[own, :modes])
    )
    weight: Floats = (moved**2).sum(axis=1) + 1e-30
    size, stretch = (seen * moved).sum(axis=1) / weight, np.arange(len(own)) * bins // len(own)
    in_stretch = (np.bincount(stretch, weight * size) / np.bincount(stretch, weight))[stretch]
    between = weight @ (in_stretch - np.average(size, weights=weight)) ** 2 / (bins - 1)
    within = weight @ (size - in_stretch) ** 2 / (len(own) - bins)
    if fdtrc(bins - 1, len(own) - bins, between / max(within, 1)) > FALSE_ALARMS / 10:
        return None
    explained = min(1.0, weight @ size**2 / max((seen**2).sum() - seen.size + len(own), 1))
    if explained < MOSTLY and not fits:
        return Diagnosis(CHANGED, "The chip changed during the run, in more than one way.")
    # The fit weighs the faintest blocks most, so its size is not the average.
    least, most = (10 * round(10 * each) for each in (in_stretch.min(), in_stretch.max()))
    reason = (
        f"The chip changed during the run. The size of the change varied in time: in {bins} "
        f"intervals, it was about {least}% to {most}% of the size that is given next."
    )
    return Diagnosis(CHANGED, reason, likely_cause(search, trials), explained)
