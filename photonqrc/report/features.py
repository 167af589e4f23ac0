"""The report's features: their error bars, and which of them the shots resolve."""

import numpy as np
import xarray as xr

from photonqrc.report.drawing import WIDE
from photonqrc.report.figures import figure_of
from photonqrc.report.plots.counts import draw_features, features_drawn, typical_input, with_model
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.seeds import stream

#: A table of medians needs no more.
VALUES_TABULATED, FEWEST_INPUTS = 2_000_000, 25
MEANINGS = {
    "moments": "A feature is the mean over shots of a product of counts on distinct modes, and its "
    "order is the number of those modes.",
    "patterns": "A feature is the share of shots with one pattern of counts, and its order is "
    "their total.",
}


def features_section(run: Run, kind: str) -> Section:
    section = Section("Features")
    with section.if_possible("Features"):
        # Covariances have no error bars, so the moments behind them are shown.
        chosen = run.feature_set(*(("moments", 2) if kind == "covariances" else (kind,)))
        inputs = np.flatnonzero(run.shots_kept)
        most = max(FEWEST_INPUTS, VALUES_TABULATED // len(chosen))
        if len(inputs) > most:
            section.notes.append(f"The table is of {most:,} of the inputs, chosen at random.")
            inputs = np.sort(stream(0, "features table").permutation(inputs)[:most])
        features = chosen.estimate(run.counts_of(inputs)).assign_coords(input=inputs)
        chosen.settle_impossible(features, run.profile, run.viewed.totals)
        meaning = MEANINGS[chosen.kind]
        section.paragraphs.append(
            f"{meaning} It is resolved where it stands three standard errors above zero."
        )
        section.add_table(_by_order(features), headed=True)

        typical = typical_input(features)
        number, drawn = int(typical["input"]), features_drawn(typical)
        if run.setup.circuits is not None:
            with section.if_possible("The model's features"):
                typical = with_model(typical, run, chosen)
        some = "The" if len(drawn) == features.sizes["feature"] else f"{len(drawn)} of the"
        section.add_plot(
            figure_of(draw_features, typical, size=WIDE),
            f"{some} {features.sizes['feature']:,} features of a typical input (number {number}), "
            f"from {int(typical['shots']):,} shots. Bars are one standard error.",
        )
    return section


def _by_order(features: xr.Dataset) -> list[list[object]]:
    rows: list[list[object]] = [
        ["order", "features", "median value", "median error", "resolved", "never fired"]
    ]
    for order in np.unique(features["order"]):
        part = features.isel(feature=features["order"].values == order)
        value, error = (np.median(part[name].values) for name in ("mean", "stderr"))
        shares = part["resolved"].values.mean(), (part["events"].values == 0).mean()
        cells = [value, error, *(f"{share:.1%}" for share in shares)]
        # Only a feature that no shot can fire has no error.
        rows.append([order, part.sizes["feature"], *(cells if error else ["too few photons"])])
    return rows
