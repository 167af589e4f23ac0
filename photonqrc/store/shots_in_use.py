"""From the blocks in view to the shots that analyses use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from photonqrc.cluster import Scheduler
from photonqrc.counts.post_selection import Total
from photonqrc.counts.screened import Screened, ceilings, trusted, without_impossible
from photonqrc.counts.set_aside import MAX_LISTED, ImpossibleShot, SetAside
from photonqrc.counts.survey import Survey, survey
from photonqrc.store.cluster_survey import count_on_cluster, survey_on_cluster
from photonqrc.store.view import Viewed


def possible_shots(
    viewed: Viewed, screen: bool, ceiling: Sequence[int] | None, scheduler: "Scheduler | None"
) -> Screened:
    """Of every detector, and with `screen` less those that the device cannot have given."""
    setup, kept = viewed.stored.setup, viewed.source()
    account = SetAside()
    if screen:
        fewest = setup.record.profile.detectors.min_photons
        found = _survey(kept, ceiling, scheduler)
        if fewest:
            kept, account = _meeting_condition(kept, fewest, found, scheduler)
            if account.shots:
                found = _survey(kept, ceiling, scheduler)
        kept = without_impossible(kept, ceiling, found, fewest)
    others = kept.set_aside
    listed = (others.listed + account.listed)[:MAX_LISTED]
    account = SetAside(others.shots + account.shots, listed, others.refusal, viewed.left_out)
    return replace(kept, set_aside=account.with_roles(setup.circuit_role))


def _survey(kept: Screened, ceiling: Sequence[int] | None, scheduler: "Scheduler | None") -> Survey:
    if scheduler is None:
        return survey(kept, ceilings(kept.modes, ceiling))
    return survey_on_cluster(kept, ceiling, scheduler)


def _meeting_condition(
    kept: Screened, fewest: int, found: Survey, scheduler: "Scheduler | None"
) -> tuple[Screened, SetAside]:
    """Without the shots that the device's own post-selection should have dropped.

    The device counted every detector, so those that are left out here count too.
    """
    rule = Total(tuple(range(kept.modes)), fewest, None)
    passing = replace(kept, blind=(), totals=(rule,))
    if not kept.blind:  # The survey has read these shots already.
        passing = replace(passing, tallies=found.tallies, block_tally=np.arange(len(kept.blocks)))
    shots = passing.count_shots() if scheduler is None else count_on_cluster(passing, scheduler)
    if not len(faulty := np.flatnonzero(shots < kept.block_shots)):
        return kept, SetAside()
    batch = next(replace(kept, blind=())[faulty[:1]].batches())
    row = int(rule.missed(batch.pattern).argmax())
    counts, block = batch.pattern[row], int(kept.blocks[faulty[0]])
    reason = f"of {counts.sum()} in all, but the device keeps only shots of {fewest} or more"
    where = int(batch.block_circuit[0]), block, None, int(batch.multiplicity[row])
    first = ImpossibleShot(*where, int(counts.argmax()), int(counts.max()), reason)
    account = SetAside(sum((kept.block_shots - shots).tolist()), (first,))
    every_block = kept.source.block_shots.copy()
    every_block[kept.blocks] = shots
    source = replace(trusted(kept.source), totals=(rule,), block_shots=every_block)
    return replace(kept, source=source, block_shots=shots, block_offered=shots), account


def in_view(
    viewed: Viewed, modes: tuple[int, ...], kept: Screened, scheduler: "Scheduler | None" = None
) -> Screened:
    """Post-select the shots as the view says, and take its modes."""
    if len(modes) < kept.modes:
        kept = replace(kept, columns=modes)
    if not viewed.totals:
        return kept
    kept = replace(kept, totals=viewed.totals)
    shots = kept.count_shots() if scheduler is None else count_on_cluster(kept, scheduler)
    is_data = kept.block_circuit < len(viewed.stored.setup.examples)
    passed, offered = (sum(each[is_data].tolist()) for each in (shots, kept.block_offered))
    said = (
        f"{viewed.left_out.selection} Post-selection keeps {passed:,} of {offered:,} shots "
        f"({100 * passed / max(offered, 1):.3g}%), and shots per input count only those."
    )
    account = replace(kept.set_aside, left_out=replace(viewed.left_out, selection=said))
    return replace(kept, block_shots=shots, set_aside=account)
