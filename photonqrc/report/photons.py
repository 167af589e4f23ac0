"""The report's photon statistics."""

import numpy as np

from photonqrc.report.figures import figure_of
from photonqrc.report.plots.counts import (
    count_unit,
    draw_modes,
    draw_totals,
    draw_yields,
    share_by_total,
    yields_with_model,
)
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.wording import yield_text


def photons_section(run: Run) -> Section:
    unit, share = count_unit(run), share_by_total(run.counts)
    section, most = Section("Photon statistics"), len(share) - 1
    if most and np.count_nonzero(share) == 1:
        section.paragraphs.append(f"The number of {unit} is {most} in every shot.")
    else:
        empty = f"; {share[0]:.1%} of shots are empty" if share[0] else ""
        section.paragraphs.append(
            f"The mean number of {unit} in a shot is {share @ np.arange(len(share)):.3g}, and the "
            f"largest is {most}{empty}."
        )
        section.add_plot(
            figure_of(draw_totals, share, unit),
            f"The {unit} in a shot, over all modes and inputs in use.",
        )
    section.add_plot(
        figure_of(draw_modes, run),
        "Each mode's mean count. The bars show its spread over inputs, shot noise included.",
    )
    if kept := run.post_selection():
        section.paragraphs.append(
            f"Only pulses with {kept['post_selection']} count as shots, so every number on this "
            f"page is under that condition. The yield is {yield_text(kept)}."
        )
        if np.isfinite(kept["overall_yield"]):
            section.add_plot(
                figure_of(draw_yields, yields_with_model(run)),
                "The yield: the share of each input's pulses that passed the post-selection.",
            )
    return section
