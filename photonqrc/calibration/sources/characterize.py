"""The squeezing, transmission and Schmidt number of each source, from the shots alone."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.arrays import Floats, Ints
from photonqrc.calibration.drift_rates import (
    FALSE_ALARMS,
    MOST_TIME_BINS,
    TimeBins,
    describe,
    drift_tests,
)
from photonqrc.calibration.light import require_fittable_light
from photonqrc.calibration.sources.counts import SourceCounts, gather
from photonqrc.calibration.sources.faults import detector_faults
from photonqrc.calibration.sources.fit import Source, SourceFit
from photonqrc.calibration.sources.settings import Setting, choose_settings, vacuum_probes
from photonqrc.calibration.tables import RARE_SATURATION
from photonqrc.counts.screened import Screened
from photonqrc.counts.table import shots_by_circuit
from photonqrc.errors import InputError
from photonqrc.run import Run, RunLike, open_run

KINDS = ("single-mode", "two-mode")
#: Twice the log-likelihood that a second Schmidt mode gains by chance one time in a thousand.
SECOND_MODE_NEEDED = 9.55
CLICKS_PER_TIME_BIN = 200
_FITTED = ("r", "transmission", "schmidt_number")
_ESTIMATES = [name + end for name in _FITTED for end in ("", "_stderr")]
_FIT = (*_ESTIMATES, "chi_square", "freedom", "p_value")
#: The result's variables over `mode`. The fit with one Schmidt mode has no Schmidt number.
COLUMNS = (
    *("circuit", "source", "asked_r", "shots", "mean", "mean_stderr", "g2", "g2_stderr"),
    *("dark_counts", *_FIT),
    *(f"one_schmidt_{name}" for name in _FIT if not name.startswith("schmidt")),
    "second_schmidt_gain",
)


def characterize(
    run: RunLike, *, input: int | None = None, pool: bool = False, sources: str | None = None
) -> xr.Dataset:
    """Fit a lossy squeezer with two Schmidt modes to each detector, or pair, by maximum likelihood.

    Over `mode`: `mean`, `g2`, `r` (of the leading Schmidt mode), `transmission` and
    `schmidt_number`, each with `_stderr`; `chi_square`, `freedom` and `p_value`; and the same with
    `one_schmidt_` in front. A value that the shots do not determine is NaN, and `remark` says why.
    Over `pair`: `noise_reduction`. The attributes hold `assumptions` and `drift`.

    Each detector is judged from one setting: `input`, else the best that mixes no sources.
    For imported shots with no circuits, `pool` declares that all inputs had one setting, and
    `sources` ("single-mode" or "two-mode") that each detector saw one source of that kind.

    >>> chip = {"driver": "simulator", "modes": 1, "transmission": {"output": 0.6}}
    >>> circuit = qrc.Circuits([0.8], unitary=np.eye(1))
    >>> run = qrc.acquire(device=chip, circuits=circuit, shots=10**6, seed=1, out="source.zarr")
    >>> source = qrc.characterize(run)
    >>> round(source["r"].item(), 1), round(source["transmission"].item(), 1)
    (0.8, 0.6)
    """
    run = open_run(run)
    require_fittable_light(run.profile, "Characterizing the sources")
    shots = _shots(run, input, pool, sources)
    circuits, modes = run.setup.circuits, run.profile.modes

    @cache
    def counts_of(chosen: tuple[int, ...]) -> SourceCounts:
        return gather(
            _counts(run).select(chosen), coincidences=circuits is None and sources is None
        )

    if circuits is None:
        chosen = tuple(np.flatnonzero(shots).tolist()) if pool else (int(shots.argmax()),)
        paired, settings = _settings_of_imported(counts_of(chosen), chosen, sources)
        probes: tuple[int, ...] = ()
    else:
        paired, settings = run.profile.paired, choose_settings(run.profile, circuits, shots)
        probes = vacuum_probes(circuits, shots_by_circuit(_counts(run)))
    dark = counts_of(probes).dark_counts() if probes else (np.zeros(modes), np.zeros(modes))

    faults = detector_faults(run.setup.record.twin, _counts(run))
    rows: dict[int, dict[str, Any]] = {}
    half = modes // 2 if paired else modes
    for first, setting in enumerate(settings[:half]):
        detectors = tuple(range(first, modes, half))
        rows |= _rows(counts_of(setting.circuits), setting, detectors, dark, faults, run)
    columns = {name: [rows[m].get(name, np.nan) for m in range(modes)] for name in COLUMNS}
    result = xr.Dataset({name: ("mode", values) for name, values in columns.items()})
    result = result.assign(
        mode=np.arange(modes), remark=("mode", [rows[m]["remark"] for m in range(modes)])
    )
    pairs = range(half if paired else 0)
    noise = np.reshape([counts_of(settings[k].circuits).noise_reduction(k) for k in pairs], (-1, 2))
    noise[[rows[k]["clipped"] or rows[k + half]["clipped"] for k in pairs]] = np.nan
    drifted, drift = _drift(run, {each.circuits: counts_of(each.circuits) for each in settings})
    result = result.assign(
        pair=np.array([f"{k},{k + half}" for k in pairs], str),
        noise_reduction=("pair", noise[:, 0]),
        noise_reduction_stderr=("pair", noise[:, 1]),
        drift_p_value=drifted,
    ).assign_attrs(
        sources=KINDS[paired],
        assumptions=list(_assumptions(run, settings, KINDS[paired], probes, pool)),
        drift=drift,
        **run.set_aside.attrs,
    )
    whole_pairs = [k for k in pairs if {k, k + half} <= set(run.modes)]
    return result.isel(mode=list(run.modes), pair=whole_pairs)


def _counts(run: Run) -> Screened:
    return run.chip_counts("Characterizing the sources", blind=True)


def _shots(run: Run, input: int | None, pool: bool, sources: str | None) -> Ints:
    """The shots of each circuit that may be used."""
    if sources not in (None, *KINDS):
        raise InputError(f'sources = "{sources}" must be "single-mode" or "two-mode".')
    if run.setup.circuits is not None and (pool or sources):
        raise InputError(
            f"{run.name} knows its circuits and its sources, and pools inputs of one setting by "
            "itself. Leave out --pool and --sources."
        )
    if sources == "two-mode" and run.profile.modes % 2:
        raise InputError(f"Two-mode sources need an even number of modes, not {run.profile.modes}.")
    if pool and input is not None:
        raise InputError("--input chooses one input and --pool joins them all. Give one of them.")
    shots = shots_by_circuit(_counts(run))
    if input is not None:
        if not 0 <= input < len(shots):
            raise InputError(f"{run.name} has inputs 0 to {len(shots) - 1}, and no input {input}.")
        shots = shots * (np.arange(len(shots)) == input)
    if not shots.any():
        of = "" if input is None else f" of input {input}"
        raise InputError(f"{run.name} holds no shots{of} yet. Run its experiment first.")
    return shots


def _settings_of_imported(
    counts: SourceCounts, chosen: tuple[int, ...], sources: str | None
) -> tuple[bool, list[Setting]]:
    """Whether sources are paired. With no circuits, only correlations show mixing."""
    modes = len(counts.histograms)
    correlated = counts.correlated() if sources is None else np.zeros((modes, modes), bool)
    partner = np.roll(np.eye(modes, dtype=bool), modes // 2, axis=1)
    paired = sources == "two-mode" or (modes % 2 == 0 and bool((correlated & partner).any()))
    # Where some detectors mix, others may too, by less than the shots show.
    mixed = (correlated & ~(partner & paired)).any()
    return paired, [Setting(chosen, None if mixed else k) for k in range(modes)]


def _rows(
    counts: SourceCounts,
    setting: Setting,
    detectors: tuple[int, ...],
    dark: tuple[Floats, Floats],
    faults: list[str],
    run: Run,
) -> dict[int, dict[str, Any]]:
    shots = int(counts.shots)
    shared = {"circuit": setting.circuits[0], "shots": shots, "asked_r": setting.asked_r}
    rows: dict[int, dict[str, Any]] = {
        k: shared | counts.moments(k) | {"dark_counts": dark[0][k]} for k in detectors
    }
    table = counts.table(detectors)
    refusal = _why_not_fitted(setting, [row["mean"] for row in rows.values()], run)
    if any(faults[k] for k in detectors):
        refusal = refusal or "Not fitted: this fit is for plain detectors. Use calibrate."
    fits = None if refusal else Source(table, *(values[list(detectors)] for values in dark)).fit()
    for place, (detector, row) in enumerate(rows.items()):
        clipped = _saturation_remark(counts.histograms[detector], detector, run)
        if faults[detector]:
            clipped = f"No g2 or noise reduction: the detector has {faults[detector]}."
        row["clipped"] = bool(clipped)
        if clipped:
            row |= {"g2": np.nan, "g2_stderr": np.nan}
        if fits is None:
            row["remark"] = f"{clipped} {refusal}".strip()
            continue
        two, one = (_numbers(fit, place, setting.coupling) for fit in fits)
        row |= two | {f"one_schmidt_{name}": value for name, value in one.items()}
        row["source"] = setting.source
        row["second_schmidt_gain"] = 2 * (fits[0].log_likelihood - fits[1].log_likelihood)
        remarks = _remarks(row, fits, len(table) == 2)
        row["remark"] = " ".join([clipped, *remarks]).strip()
    return rows


def _saturation_remark(shots: Floats, detector: int, run: Run) -> str:
    """Why a detector's counts are not photon numbers, if they are not. `shots` is by count.

    Clicks of laser light would look antibunched, and like twin beams.
    """
    ceilings = run.setup.record.twin.detectors.ceiling or (0,)
    ceiling, lit = ceilings[detector % len(ceilings)], shots[1:].sum()
    # The detectors of imported shots are unknown, so counts of only 0 and 1 are taken for clicks.
    if ceiling == 1 or (len(shots) == 2 and "files" in run.setup.record.provenance):
        return "No g2 or noise reduction: the counts are clicks, and the mean is their probability."
    if ceiling and shots[ceiling:].sum() > RARE_SATURATION * lit:
        return (
            f"No g2 or noise reduction: the detector saturates at {ceiling}, which lowers the mean."
        )
    return ""


def _why_not_fitted(setting: Setting, means: list[float], run: Run) -> str:
    circuits = run.setup.circuits
    if circuits is not None and not circuits.only_squeezed:
        return "Not fitted: this fit is for squeezed vacuum through a unitary or a mesh."
    sources = run.setup.record.twin.sources
    if any(sources.seed_real) or any(sources.seed_imag):
        return "Not fitted: the sources have a coherent seed. Use calibrate."
    if not all(means):
        return "Not fitted: a detector of this source saw no light."
    if setting.source is not None:
        return ""
    if circuits is None:
        return (
            "Not fitted: some detectors' counts are linked, so the circuit seems to mix sources. "
            "If each detector sees one, say so with --sources."
        )
    return (
        "Not fitted: the circuit mixes sources, or leads none to this detector. Run with "
        'unitary = "identity", or use calibrate.'
    )


def _numbers(fit: SourceFit, place: int, coupling: float) -> dict[str, float]:
    transmission = np.array(fit.transmission[place]) / coupling
    tested = (fit.chi_square, fit.freedom) if fit.freedom > 0 else (np.nan, np.nan)
    values = (*fit.r, *transmission, *fit.schmidt_number, *tested, fit.p_value)
    return dict(zip(_FIT, map(float, values), strict=True))


def _remarks(row: dict[str, Any], fits: tuple[SourceFit, SourceFit], clicks: bool) -> Iterator[str]:
    two, one = fits
    if open_ := [name for name in _FITTED if np.isnan(row[name])]:
        why = "no count is above 1" if clicks else "the shots are too few for this light"
        why = "the model does not fit" if two.misfit else why
        yield f"Not determined: {', '.join(open_)} ({why})."
    if two.misfit:
        yield "The model does not fit, so any errors are widened to match: check what it assumes."
    elif one.misfit or row["second_schmidt_gain"] > SECOND_MODE_NEEDED:
        yield "One Schmidt mode does not fit."


def _drift(run: Run, settings: dict[tuple[int, ...], SourceCounts]) -> tuple[float, str]:
    """The least p-value among the settings with shots in time order, allowing for their number."""
    results = []
    for chosen, counts in settings.items():
        source = _counts(run).select(chosen)
        if source.block_ordered.all():
            clicks = max(shots[1:].sum() for shots in counts.histograms)
            size = int(np.clip(clicks // CLICKS_PER_TIME_BIN, 2, MOST_TIME_BINS))
            cuts = np.unique(np.arange(size + 1) * int(counts.shots) // size)
            results.append(drift_tests(TimeBins(source, cuts)))
    if not results:
        return np.nan, "Not tested: the shots are not in time order."
    worst = min(results, key=lambda result: float(result["p_value"].fillna(2)))
    p_value = float(np.minimum(1, len(results) * worst["p_value"]))
    return p_value, describe(worst.assign(p_value=p_value, drifted=p_value < FALSE_ALARMS))


def _assumptions(
    run: Run, settings: list[Setting], kind: str, probes: tuple[int, ...], pool: bool
) -> Iterator[str]:
    yield f"Each fitted detector sees one {kind} squeezer of one or two Schmidt modes, with loss."
    yield (
        "A detector has no pixels or crosstalk, and a source no coherent seed, unless the run's "
        "twin says so. Dead time and afterpulsing are also looked for in shots in time order."
    )
    if probes:
        yield f"Dark counts are those of the vacuum probe, circuit {probes[0]}."
    else:
        yield (
            "Dark counts are zero, as the run has no vacuum probe. Any real dark counts are "
            "mistaken for a second Schmidt mode, and shift r."
        )
    if any(setting.coupling < 1 for setting in settings):
        yield "Light that the circuit sends to other detectors is not counted as loss."
    used = {circuit for setting in settings for circuit in setting.circuits}
    held = len(set(run.stored.blocks.circuit))
    if pool:
        yield f"All {held:,} inputs had the same setting."
    elif len(used) < held:
        advice = " or join them with --pool" * (run.setup.circuits is None)
        yield (
            f"Only {len(used):,} of the run's {held:,} circuits are used, as settings are never "
            f"mixed. Choose one with --input{advice}."
        )
