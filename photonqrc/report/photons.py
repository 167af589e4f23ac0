"""The report's photon statistics."""

import numpy as np

from photonqrc.report.figures import figure_of
from photonqrc.report.plots.counts import count_unit, draw_modes, draw_totals, share_by_total
from photonqrc.report.section import Section
from photonqrc.run import Run


def photons_section(run: Run) -> Section:
    unit, share = count_unit(run), share_by_total(run.counts)
    section = Section("Photon statistics")
    section.paragraphs.append(
        f"The mean number of {unit} in a shot is {share @ np.arange(len(share)):.3g}, and the "
        f"largest is {len(share) - 1}; {share[0]:.1%} of shots are empty."
    )
    section.add_plot(
        figure_of(draw_totals, share, unit),
        f"The {unit} in a shot, over all modes and inputs in use.",
    )
    section.add_plot(
        figure_of(draw_modes, run),
        "Each mode's mean count. The bars show its spread over inputs, shot noise included.",
    )
    return section
