"""The report's drift, on the reference circuit."""

import xarray as xr

from photonqrc.calibration.drift import drift
from photonqrc.calibration.drift_rates import FALSE_ALARMS, by_significance
from photonqrc.report.drawing import WIDE
from photonqrc.report.figures import figure_of
from photonqrc.report.plots.chip import RATES_DRAWN, draw_drift
from photonqrc.report.section import Finding, Section
from photonqrc.run import Run


def drift_section(run: Run) -> Section:
    section = Section("Drift")
    unknown = Finding("Chip", "Drift could not be measured.")
    with section.if_possible("Drift", unknown):
        result = drift(run)
        section.find("Chip", result.summary, caution=bool(result["drifted"]))
        section.paragraphs += [
            f"One reference circuit was repeated through the run, on {result.share:.1%} of its "
            "shots. A rate is the share of those in which a detector, or both of a pair, fired.",
            result.summary,
        ]
        if result["drifted"]:
            section.badge = "drift"
            section.notes.append(
                "Inputs are taken in random order, so drift adds noise to their features that the "
                "error bars leave out. A saved readout may not hold on later shots."
            )
        shown = result.isel(feature=by_significance(result)[:RATES_DRAWN])
        if shown.sizes["feature"]:
            section.add_table(_rows(shown), headed=True)
            section.add_plot(
                figure_of(draw_drift, result, size=WIDE),
                "The rates that moved most clearly, against their means. Bars are one standard "
                "error.",
            )
    return section


def _rows(result: xr.Dataset) -> list[list[object]]:
    rows: list[list[object]] = [["rate", "mean", "variation", "trend, start to end", "drifts"]]
    names = ("feature", "mean_rate", "variation", "trend", "trend_stderr", "feature_p_value")
    for name, mean, size, trend, error, p in zip(*(result[n].values for n in names), strict=True):
        rows.append([name, mean, f"{size:.1%}", f"{trend:+.1%} ± {error:.1%}", p < FALSE_ALARMS])
    return rows
