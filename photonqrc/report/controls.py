"""The report's controls: the same experiment with classical light."""

import numpy as np

from photonqrc.analysis.readout.controls import controls_of
from photonqrc.analysis.readout.score_table import score_rows
from photonqrc.analysis.readout.train import train
from photonqrc.analysis.readout.twin_shots import pulses_behind
from photonqrc.errors import LimitError
from photonqrc.model.sampling import sampling_cost
from photonqrc.report.figures import figure_of
from photonqrc.report.findings import find_controls, shots_per_input
from photonqrc.report.plots.readout import draw_scores
from photonqrc.report.section import Finding, Section
from photonqrc.run import Run

#: Of forecast processor time, for all controls together, and for designing them.
SECONDS, DESIGN_SECONDS = 5.0, 15.0
FEWEST_SHOTS = 1_000
#: A ridge fit takes about this long for each of rows × features × the smaller of the two.
SECONDS_PER_PRODUCT = 3e-10
IN_FULL = "`photonqrc train RUN --controls` gives them"


def controls_section(
    run: Run, method: str, features: str = "moments", twin_holds: bool = True
) -> Section:
    section = Section("Controls")
    lacking = Finding("Controls", "This page cannot tell whether classical light would do as well.")
    with section.if_possible("The same experiment with classical light", lacking):
        shots = _affordable_shots(run, features)
        result = train(
            run,
            shots=shots,
            method=method,
            features=features,
            baselines=False,
            controls=True,
            progress=False,
        )
        find_controls(section, run, result, shots is not None, twin_holds)
        facts = result.attrs
        split = "test" if facts["inputs_test"] > facts["inputs_test_seen"] else "train"
        brightness = "of the same mean photon number in each beam"
        if run.setup.record.design is not None:
            brightness = "that is designed as the reservoir was"
        if run.profile.single_photons:
            brightness += ", and with photons that do not interfere"
        # Light of other statistics passes a selection by photons more or less often.
        budget = "as many pulses as the reservoir" if run.viewed.photons else shots_per_input(facts)
        section.paragraphs.append(
            "The experiment is repeated on a model of the chip (its twin), with classical light "
            f"{brightness}. Each control has the same inputs, split and features, {budget}, and "
            f"its own {method} readout."
        )
        section.add_table(list(score_rows(result.sel(split=[split]))), headed=True)
        if shots is not None:
            section.notes.append(
                f"To save time, every row here uses only {shots:,} shots per input, and the order "
                f"of the rows can change with more. {IN_FULL} with all shots."
            )
        section.notes += facts["control_notes"].splitlines()
        section.add_plot(
            figure_of(draw_scores, result, size=(4.8, 1.3 + 0.35 * result.sizes["control"])),
            "The reservoir beside its controls. The 95% intervals are over inputs, for this one "
            "interferometer.",
        )
    return section


def _design_seconds(run: Run) -> float:
    if run.setup.record.design is None:
        return 0.0
    # The optimiser is slow to import.
    from photonqrc.analysis.design.controls import design_seconds

    return design_seconds(run.setup)


def _affordable_shots(run: Run, features: str) -> int | None:
    """None for all shots, or else the largest power of ten that keeps the report quick."""
    inputs = np.flatnonzero(run.shots_kept)
    lights, kept = controls_of(run, inputs).lights.values(), run.shots_kept[inputs]
    if len(lights) * _design_seconds(run) > DESIGN_SECONDS:
        raise LimitError(
            f"Fair controls of a designed run are designed too, which takes too long for a report. "
            f"{IN_FULL}."
        )
    sizes = len(inputs), len(run.feature_set(features))
    fitting = SECONDS_PER_PRODUCT * min(sizes) ** 2 * max(sizes) * (1 + len(lights))
    decades = (10**k for k in range(18, 0, -1))
    for shots in (None, *(each for each in decades if FEWEST_SHOTS <= each <= kept.min())):
        pulses = int(pulses_behind(run, inputs, kept if shots is None else shots).mean())
        seconds = (len(inputs) * sampling_cost(*light, pulses).seconds for light in lights)
        if fitting <= SECONDS and fitting + sum(seconds) <= SECONDS:
            return shots
    raise LimitError(f"The controls of this run would take too long for a report. {IN_FULL}.")
