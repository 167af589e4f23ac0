"""The opening sentences on the state of the chip and of the data, which need no analysis."""

from typing import Any

import numpy as np

from photonqrc.model.encodings.choice import clipped_inputs
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.spec.remarks import as_ranges, ranges_text
from photonqrc.wording import counted

#: A detector that never fired is named only where a typical one counted this many.
TYPICAL_COUNTS = 30
#: A few test inputs always lie outside the training range. The set-up gives their number.
MANY_CLIPPED, FEWEST_CLIPPED = 0.1, 4


def find_chip(section: Section, run: Run, facts: dict[str, Any]) -> None:
    record = run.setup.record
    if facts["simulated"]:
        what = "This is a dry run. Its shots are" if facts["dry_run"] else "The shots are"
        section.find("Chip", f"{what} simulated, so they say nothing about a real chip.")
    elif run.setup.circuits is None:
        section.find("Chip", "The shots were imported with no circuits, so no model checks them.")
    if record.from_twin or not run.shots_kept.any():
        return
    if not facts["simulated"] and "reference" not in run.setup.circuit_role:
        section.find("Chip", "Drift was not measured, since the run has no reference circuit.")
    rates = np.array(facts["rates"] or [], float)
    silent, lit = np.flatnonzero(rates == 0), rates[rates > 0]
    shots = run.shots_kept.sum(dtype=float)
    if len(silent) and (not len(lit) or np.median(lit) * shots >= TYPICAL_COUNTS):
        # Where there is a model, validation judges whether that is to be expected.
        said = f"Nothing was ever counted in {ranges_text('mode', as_ranges(silent))}."
        section.find("Chip", said, caution=run.setup.circuits is None)
    if aside := facts["shots_set_aside"]:
        said = f"The detectors reported {counted(aside, 'impossible shot')}, which no result uses."
        section.find("Chip", said, caution=True)


def find_data(section: Section, run: Run, facts: dict[str, Any]) -> None:
    if not facts["shots_total"] and not facts["shots_excluded"]:
        section.find("Data", "This run has no shots yet.", caution=True)
    elif not run.shots_kept.any():
        section.find("Data", "No shots are left to analyse.", caution=True)
    elif not facts["complete"]:
        fewest, most = facts["shots_fewest"], facts["shots_most"]
        held = f"{fewest:,} to {most:,}" if fewest < most else f"{most:,}"
        said = f"it has {held} of the {facts['shots_asked']:,} shots per input that were asked for"
        section.find("Data", f"The run is incomplete: {said}.", caution=True)
    for key in ("excluded", "selection"):
        if facts[key]:
            section.find("Data", facts[key])
    if condition := facts.get("post_selection"):
        share = facts.get("overall_yield")
        passed = f"{100 * share:.3g}% of the pulses" if share and share > 0 else "unknown"
        section.find("Data", f"The shots are post-selected on {condition}. The yield is {passed}.")
    if facts["inputs_clipped"]:
        _find_clipping(section, run)
    if (design := facts["design"]) and design["parameters"]:
        section.find(
            "Data",
            f"The reservoir was designed: {counted(design['parameters'], 'parameter')} besides the "
            "readout's were fitted to the training inputs. The baselines had no such help.",
        )


def _find_clipping(section: Section, run: Run) -> None:
    """Each set is judged alone, since a trend takes only the test inputs out of range."""
    clipped, is_train = clipped_inputs(run.setup)[run.inputs], run.examples.is_train[run.inputs]
    for name, own in (("training", clipped[is_train]), ("held-out", clipped[~is_train])):
        if own.sum() >= max(FEWEST_CLIPPED, MANY_CLIPPED * len(own)):
            said = f"The encoding clipped {own.sum():,} of the {len(own):,} {name} inputs"
            section.find("Data", f"{said} to the edge of its range.", caution=True)
