"""The report's comparison of the shots with the twin."""

import xarray as xr

from photonqrc.calibration.validation.diagnosis import CHANGED, MODEL_LACKS
from photonqrc.calibration.validation.rows import evidence_tables, exclude_commands, verdict_rows
from photonqrc.calibration.validation.validate import validate
from photonqrc.report.figures import figure_of
from photonqrc.report.plots.chip import draw_cumulants, draw_totals_against_twin
from photonqrc.report.section import Finding, Section
from photonqrc.run import Run

BADGES = {CHANGED: "the chip has changed", MODEL_LACKS: "the model lacks something"}


def validation_section(run: Run) -> Section:
    section = Section("Validation")
    unchecked = "The shots could not be checked against a model of the chip."
    with section.if_possible("Validation", Finding("Chip", unchecked, caution=True)):
        result = validate(run)
        section.find("Chip", _verdict(result), caution=result.verdict != "consistent")
        section.paragraphs.append(result.summary)
        if result.verdict == "inconsistent":
            section.badge = BADGES.get(result.diagnosis, "disagrees with its twin")
            section.notes.append(
                "The exact features on this page are the twin's, so they do not describe the chip "
                "that took these shots. Results from the shots themselves stand."
                if not result.sizes["silence"]
                else "The features and scores on this page still include the silent shots."
            )
        if commands := exclude_commands(result):
            section.paragraphs += ["To set those shots aside:", *commands]
        section.add_table(verdict_rows(result))
        for table in evidence_tables(result):
            section.add_table(table, headed=True)
        if result.total_of:
            section.add_plot(
                figure_of(draw_totals_against_twin, result),
                f"The {result.total_of} in a shot, over all circuits. The last bar holds that many "
                "or more.",
            )
        section.add_plot(
            figure_of(draw_cumulants, result),
            f"Joint cumulants of the detectors' {result.cumulants_of}, averaged over circuits. "
            "Each order is in units of the twin's largest.",
        )
    return section


def _verdict(result: xr.Dataset) -> str:
    """The summary ends with what was left out, which the opening has under Data."""
    summary: str = result.summary
    for key in ("set_aside", "excluded", "selection"):
        summary = summary.replace(result.attrs.get(key) or "\0", "")
    return summary.strip().replace("the twin", "the chip's model (its twin)", 1)
