"""The share of pulses that pass a post-selection, beside the twin's.

The shots that are kept hardly show a loss that all paths share. The yield does.
"""

from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.calibration.validation.comparison import Cells, Comparison
from photonqrc.calibration.validation.events import Event
from photonqrc.calibration.validation.prediction import scaled
from photonqrc.calibration.validation.verdict import SINGLE_SHARE, BinomialTest, p_values
from photonqrc.counts.screened import Screened
from photonqrc.model.exact import exact_yield
from photonqrc.run import Run
from photonqrc.spec.calibration import DARK, OUTPUT


class Pulses(NamedTuple):
    """Each is over the blocks of a source."""

    #: 0 or less where the device did not say.
    offered: Floats
    estimated: Bools

    @classmethod
    def of(cls, run: Run, source: Screened) -> "Pulses":
        blocks = run.stored.blocks
        return cls(blocks.pulses[source.blocks], blocks.pulses_estimated[source.blocks])


def yield_test(
    comparison: Comparison, source: Screened, pulses: Pulses | None
) -> BinomialTest | None:
    """Over all circuits, and for each one whose pulses were counted. None with nothing to test."""
    twin, circuits = comparison.twin, comparison.circuits
    if not twin.detectors.min_photons or pulses is None or not (known := pulses.offered > 0).any():
        return None

    def by_circuit(values: Floats | Ints | Bools) -> Floats:
        return np.bincount(source.block_circuit[known], values[known], len(circuits)).astype(float)

    offered, kept = by_circuit(pulses.offered), by_circuit(source.block_shots)
    weaker = scaled(twin, 1 / (1 + comparison.tolerance), OUTPUT, DARK)
    due, least = (offered * exact_yield(chip, circuits) for chip in (twin, weaker))
    # The error of a device's own estimate is unknown, and is trusted only to average out.
    counted = np.flatnonzero((offered > 0) & (by_circuit(pulses.estimated) == 0))
    offered, kept, due, least = (
        np.append(a.sum(), a[counted]) for a in (offered, kept, due, least)
    )
    cells = Cells(offered, kept, due, np.zeros(len(due)), np.ones(len(due)))
    shares = SINGLE_SHARE / np.append(1, np.full(len(counted), len(counted)))
    p = (p_values(cells, due / least) / shares).clip(max=1)
    worst, event = int(p.argmin()), Event("yield", (), twin.detectors.min_photons)
    where = int(counted[worst - 1]) if worst else "all circuits' pulses"
    return BinomialTest(float(p[worst]), event, where, float(kept[worst]), float(due[worst]))
