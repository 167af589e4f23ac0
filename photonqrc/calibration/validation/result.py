"""The verdict on a comparison, with its evidence, as a Dataset."""

from typing import Any

import numpy as np
import xarray as xr

from photonqrc.arrays import Ints
from photonqrc.blas import one_blas_thread
from photonqrc.calibration.validation.by_patterns import needs_patterns
from photonqrc.calibration.validation.cause import Cause
from photonqrc.calibration.validation.comparison import Comparison
from photonqrc.calibration.validation.correlation import correlation
from photonqrc.calibration.validation.cumulants import compare_cumulants
from photonqrc.calibration.validation.diagnosis import (
    AGREES,
    UNDECIDED,
    Diagnosis,
    diagnose,
)
from photonqrc.calibration.validation.explanations import Evidence
from photonqrc.calibration.validation.prediction import untested
from photonqrc.calibration.validation.verdict import (
    FALSE_ALARMS,
    binomial_tests,
    detectable_changes,
    fails,
    likelihood_ratios,
    mismatch,
)
from photonqrc.calibration.validation.yields import Pulses, yield_test
from photonqrc.counts.screened import Screened


@one_blas_thread()
def judge(
    comparison: Comparison,
    source: Screened,
    numbers: Ints,
    in_time: Ints | None = None,
    *,
    explain: bool = True,
    pulses: Pulses | None = None,
) -> xr.Dataset:
    """Messages refer to the circuits by `numbers`. `in_time` orders the blocks of `source`."""
    events, counts = comparison.events, binomial_tests(comparison)
    left_out = untested(comparison.twin, events)
    if (of_yield := yield_test(comparison, source, pulses)) is not None:
        counts["yield"] = of_yield
    elif comparison.twin.detectors.min_photons:
        left_out += " The device gave no yield, so a loss that all paths share would not show."
    ratios, correlated = likelihood_ratios(comparison), correlation(comparison)
    evidence = Evidence(comparison, source, numbers, in_time, counts, ratios, correlated)
    p_values = [test.p_value for test in counts.values()] + [r.p_value for r in ratios.values()]
    p_value = min(*p_values, correlated.p_value)
    changes, failed = detectable_changes(comparison), p_value < FALSE_ALARMS
    # Shots that would not show the loss of half of the light tell nothing.
    caught = comparison.at_half_light < (1 - changes) * comparison.pooled.expected[0]
    conclusive = failed or bool(caught.any())
    found = Diagnosis(AGREES if conclusive and not failed else UNDECIDED, cause=Cause("", ""))
    if failed and explain:
        found = _unexplained(evidence) if needs_patterns(comparison.twin) else diagnose(evidence)
    scalars = {
        "consistent": conclusive and not failed,
        "conclusive": conclusive,
        "p_value": p_value,
        "mismatch": mismatch(comparison),
        "probe_mismatch": found.probe_mismatch,
        "detectable": min(1.0, np.median(changes[: events.modes])),
        "correlation": correlated.slope,
        "correlation_stderr": correlated.stderr,
        "correlation_p_value": correlated.p_value,
        "explained": found.explained,
        "shots": sum(source.block_shots.tolist()),
        "circuits": len(numbers),
    }
    tables = _evidence(evidence) | _totals(comparison) | _changes(found.cause)
    result = compare_cumulants(comparison, source).assign(scalars | tables)
    result.attrs |= {
        "verdict": "inconsistent" if failed else "consistent" if conclusive else "inconclusive",
        "diagnosis": found.case,
        "tolerance": comparison.tolerance,
        "false_alarms": FALSE_ALARMS,
        "cause_kind": found.cause.kind,
        "cause": found.cause.text,
        "untested": left_out,
        "total_of": events.total_of,
        "watched": list(events.watched),
    }
    return result.assign_attrs(summary=summary(result, found.reason))


def _unexplained(evidence: Evidence) -> Diagnosis:
    """The search for a cause is for Gaussian light with every pulse kept."""
    failed = fails(evidence.counts)
    family = min(failed, key=lambda name: evidence.counts[name].p_value)
    test = evidence.counts[family]
    text = (
        f"The clearest gap is for {test.event} in {test.place(evidence.numbers)}: "
        f"{test.observed:,.0f} times, where the twin expects {test.expected:,.1f}."
    )
    if failed == ["yield"]:
        text += " The kept shots themselves agree, so look at the brightness and the common loss."
    reason = "No cause is sought for single photons or under a post-selection."
    return Diagnosis(UNDECIDED, reason, Cause("unknown", text))


def summary(result: xr.Dataset, reason: str = "") -> str:
    within = f"a tolerance of {100 * result.tolerance:g}%"
    if not result["conclusive"]:
        return (
            "The shots are inconclusive: the loss of half of the light would go unnoticed. Take "
            "more shots or brighter light, or lower the tolerance."
        )
    if result["consistent"]:
        return (
            f"The shots agree with the twin, within {within}. A fall of "
            f"{float(result['detectable']):.1%} in a typical detector's rate would have been "
            "detected."
        )
    said = (result.cause, reason) if result.diagnosis == UNDECIDED else (reason, result.cause)
    return " ".join(
        [f"The shots do not agree with the twin, within {within}.", *filter(None, said)]
    )


def _evidence(evidence: Evidence) -> dict[str, Any]:
    families = sorted(evidence.counts, key=lambda name: (not name.startswith("order"), name))
    tests = [evidence.counts[name] for name in families]
    ratios = np.reshape(list(evidence.ratios.values()), (-1, 4)).T
    names = ("log_ratio", "log_ratio_if_twin", "log_ratio_if_rival", "rival_p_value")
    return {
        "family": families,
        "family_p_value": ("family", [test.p_value for test in tests]),
        "event": ("family", [str(test.event) for test in tests]),
        "event_in": ("family", [test.place(evidence.numbers) for test in tests]),
        "observed": ("family", np.rint([test.observed for test in tests]).astype(np.int64)),
        "expected": ("family", [test.expected for test in tests]),
        "rival": np.array(list(evidence.ratios), str),
    } | {name: ("rival", values) for name, values in zip(names, ratios, strict=True)}


def _totals(comparison: Comparison) -> dict[str, Any]:
    """Shots by their total. The last entry holds that total or more."""
    shots, *tails = (a[0, comparison.events.larger.stop :] for a in comparison.pooled[:3])
    observed, expected = (-np.diff(t, prepend=shots[0], append=0) if len(t) else t for t in tails)
    return {
        "total": np.arange(len(observed)),
        "shots_by_total": ("total", observed.astype(np.int64)),
        "twin_by_total": ("total", expected.clip(0)),
    }


def _changes(cause: Cause) -> dict[str, Any]:
    values = np.reshape([value[1:] for value in cause.values], (-1, 3)).T
    names = ("twin_value", "present_value", "change_stderr")
    return {"parameter": np.array([value.parameter for value in cause.values], str)} | {
        name: ("parameter", column) for name, column in zip(names, values, strict=True)
    }
