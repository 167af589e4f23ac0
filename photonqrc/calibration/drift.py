"""Drift of a chip, seen on the reference circuit that a long run repeats."""

from dataclasses import replace

import numpy as np
import xarray as xr

from photonqrc.calibration.drift_rates import MOST_TIME_BINS, TimeBins, describe, drift_tests
from photonqrc.errors import InputError
from photonqrc.run import RunLike, open_run


def drift(run: RunLike) -> xr.Dataset:
    """Did the chip change while `run` was taken? Needs no model of it.

    `drifted` is the verdict, at a false-alarm rate of 1%. `rate` is the share of the reference's
    shots in which a detector, or both of a pair, fired, over (stretch, feature). For each feature,
    `variation` is the relative root-mean-square change beyond shot noise, and `trend` the relative
    change of a straight line from the first shot to the last. `time` is in UTC. Under a
    post-selection, the last feature is the "yield", if the device counted its pulses.

    The run needs a reference circuit, which `reference_share` adds.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=1000, reference_share=0.1)
    >>> bool(qrc.drift(run)["drifted"])
    False
    """
    run = open_run(run)
    reference = np.flatnonzero(run.setup.circuit_role == "reference")[:1]
    if not len(reference):
        raise InputError(
            f"{run.name} has no reference circuit. Set reference_share, such as 0.02, in the "
            "experiment of the next run."
        )
    blocks, source = run.stored.blocks, run.chip_counts("Drift", blind=True).select(reference)
    source, own = replace(source, columns=run.modes), source.blocks
    in_time = np.argsort(blocks.submitted[own], kind="stable")
    in_time = in_time[source.block_shots[in_time] > 0]
    if len(in_time) < 2:
        raise InputError(
            f"The reference circuit of {run.name} was seen {len(in_time)} times, and drift needs "
            "two or more. Finish the run."
        )
    source, collected = source[in_time], blocks.collected[own][in_time]
    bins = min(len(in_time), MOST_TIME_BINS)
    edges = np.arange(bins + 1) * len(in_time) // bins
    cuts = np.append(0, np.cumsum(source.block_shots))[edges]
    detectors, pulses, lacking = run.setup.record.twin.detectors, None, ""
    if detectors.min_photons:
        offered = blocks.pulses[source.blocks]
        if (offered > 0).all() and not blocks.pulses_estimated[source.blocks].any():
            pulses = np.add.reduceat(offered, edges[:-1])
        else:
            lacking = " The pulses were not counted, so a drift in brightness would not show."
    result = drift_tests(TimeBins(source, cuts), detectors, pulses)
    middle = collected[(edges[:-1] + edges[1:] - 1) // 2]
    share = source.block_shots.sum(dtype=float) / blocks.shots.sum(dtype=float)
    result = result.assign_coords(time=("stretch", middle.astype("datetime64[ns]")))
    return result.assign_attrs(
        run.set_aside.attrs, summary=describe(result) + lacking, share=float(share)
    )
