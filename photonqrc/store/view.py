"""What a run's exclusions and a view leave of its stored shots, and the account of the rest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from photonqrc.arrays import Bools, Ints
from photonqrc.counts.post_selection import Total
from photonqrc.counts.screened import Screened, trusted
from photonqrc.counts.set_aside import LeftOut
from photonqrc.errors import InputError
from photonqrc.spec.remarks import Exclusion, as_ranges, in_ranges, ranges_text, time_text
from photonqrc.spec.view import PostSelection, View
from photonqrc.store.picking import (
    Numbers,
    overlapping,
    pickable_inputs,
    picked_numbers,
    picked_photons,
    picked_span,
    run_span,
    span_text,
    within,
)
from photonqrc.store.reader import StoredRun
from photonqrc.wording import counted, printable

EXCLUSIONS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Viewed:
    """A stored run through a view. Inputs, modes and blocks keep their numbers."""

    stored: StoredRun
    view: View

    @cached_property
    def circuits(self) -> Bools:
        """(circuit,): which are in view. Probes and references stay whichever inputs are picked."""
        setup = self.stored.setup
        seen = np.ones(len(setup.circuit_role), bool)
        if self.view.inputs is not None:
            seen[: pickable_inputs(setup)] = in_ranges(self.view.inputs, pickable_inputs(setup))
        return seen

    @cached_property
    def modes(self) -> tuple[int, ...]:
        return self._in_use(self.view.modes or range(self.stored.setup.record.profile.modes))

    @cached_property
    def photons(self) -> tuple[PostSelection, ...]:
        """A detector that was excluded after a view was saved no longer counts in its totals."""
        return tuple(each.changed(modes=self._in_use(each.modes)) for each in self.view.photons)

    @property
    def totals(self) -> tuple[Total, ...]:
        return tuple(Total(**dict(each)) for each in self.photons)

    def _in_use(self, modes: Any) -> tuple[int, ...]:
        dropped = self.stored.setup.record.modes_excluded
        return tuple(mode for mode in modes if mode not in dropped)

    @cached_property
    def _good_blocks(self) -> Bools:
        return self.circuits[self.stored.blocks.circuit] & ~self.stored.excluded

    @cached_property
    def blocks(self) -> Ints:
        span = self.view.between
        timely = True if span is None else within(self.stored.blocks, span)
        return np.flatnonzero(self._good_blocks & timely)

    def source(self) -> Screened:
        """The blocks in view, with 0 for each detector that neither features nor totals read."""
        whole = trusted(self.stored.select())
        read = set(self.modes).union(*(each.modes for each in self.photons))
        blind = tuple(mode for mode in range(whole.modes) if mode not in read)
        return replace(whole[self.blocks], blind=blind)

    def narrowed(
        self, inputs: Numbers | None, modes: Numbers | None, between: Any, photons: Any
    ) -> View:
        """This view, with these further choices."""
        setup, view, blocks = self.stored.setup, self.view, self.stored.blocks
        if inputs is not None:
            picked = picked_numbers("input", inputs, pickable_inputs(setup))
            if len(gone := picked[~self.circuits[picked]]):
                raise InputError(
                    f"Input {gone[0]} is not in this view, whose inputs keep their "
                    "numbers in the run. Select it from the whole run."
                )
            view = view.changed(inputs=as_ranges(picked))
        if modes is not None:
            picked = picked_numbers("mode", modes, setup.record.profile.modes)
            if len(gone := np.setdiff1d(picked, self.modes)):
                left = ranges_text("mode", as_ranges(self.modes))
                raise InputError(f"Mode {gone[0]} is excluded or not in this view. It has {left}.")
            view = view.changed(modes=picked.tolist())
        if between is not None:
            start, end = picked_span(between, blocks)
            earlier = view.between or (start, end)
            span = max(start, earlier[0]), min(end, earlier[1])
            if not within(blocks, span).any():
                raise InputError(
                    f"No job was both submitted and collected from {span_text(span)}. The run "
                    f"lasted from {span_text(run_span(blocks))}."
                )
            view = view.changed(between=span)
        if photons is not None:
            fewest, most = picked_photons(photons)
            rule = PostSelection(
                modes=self._in_use(view.modes or self.modes), fewest=fewest, most=most
            )
            view = view.changed(photons=tuple(dict.fromkeys((*view.photons, rule))))
        return view

    @cached_property
    def left_out(self) -> LeftOut:
        stored, record = self.stored, self.stored.setup.record
        exclusions = enumerate(record.exclusions, 1)
        in_force = [(number, each) for number, each in exclusions if not each.undone]
        named = [exclusion_text(stored, *pair) for pair in in_force[:EXCLUSIONS_NAMED]]
        if more := len(in_force) - len(named):
            named.append(f"{more:,} more, which `photonqrc exclude RUN` lists")
        return LeftOut(
            shots_of_blocks(stored, stored.excluded)[0],
            record.modes_excluded,
            f"Excluded from every result: {'; '.join(named)}." if named else "",
            f"Selected: {'; '.join(self._choices)}." if self._choices else "",
            selection_is_stored=record.view is not None,
        )

    @cached_property
    def _choices(self) -> list[str]:
        view, blocks = self.view, self.stored.blocks
        choices = [] if view.inputs is None else [ranges_text("input", view.inputs)]
        if view.modes is not None:
            choices.append(ranges_text("mode", as_ranges(self.modes)))
        if (span := view.between) is not None:
            astride = self._good_blocks & overlapping(blocks, span) & ~within(blocks, span)
            shots = shots_of_blocks(self.stored, astride)[0]
            less = (
                f", without {counted(shots, 'shot')} of jobs that extend beyond those times"
                if shots
                else ""
            )
            choices.append(f"the jobs from {span_text(span)}{less}")
        return choices + [f"shots with {each}" for each in self.photons]


def left_out_label(viewed: Viewed) -> str:
    """A few words for a title or a legend; empty if nothing is left out."""
    left_out = viewed.left_out
    words = [f"{counted(left_out.shots, 'shot')} excluded"] * bool(left_out.shots)
    if left_out.modes:
        words.append(f"{ranges_text('detector', as_ranges(left_out.modes))} excluded")
    if left_out.selection:
        words.append("post-selected" if viewed.photons else "a selection")
    return ", ".join(words)


def shots_of_blocks(stored: StoredRun, marked: Bools) -> tuple[int, int]:
    """Those of inputs and probes, and those of reference circuits."""
    shots = stored.blocks.shots
    is_reference = (stored.setup.circuit_role == "reference")[stored.blocks.circuit]
    return sum(shots[marked & ~is_reference].tolist()), sum(shots[marked & is_reference].tolist())


def exclusion_subject(stored: StoredRun, exclusion: Exclusion) -> str:
    """What an exclusion leaves out, in words."""
    if exclusion.blocks is None:
        return f"detector {exclusion.mode}, in all shots"
    marked = in_ranges(exclusion.blocks, len(stored.blocks))
    shots, of_reference = shots_of_blocks(stored, marked)
    circuits = stored.blocks.circuit[marked]
    inputs = as_ranges(circuits[circuits < pickable_inputs(stored.setup)])
    noun = "input" if len(stored.setup.examples) else "probe"
    parts = [counted(shots, "shot") + f" of {ranges_text(noun, inputs)}" * bool(inputs)] * (
        shots > 0
    )
    text = " and ".join(parts + [counted(of_reference, "reference shot")] * (of_reference > 0))
    if exclusion.between is not None:
        text += f", from {span_text(exclusion.between)}"
    return text if exclusion.mode is None else f"{text}, for a fault of detector {exclusion.mode}"


def exclusion_text(stored: StoredRun, number: int, exclusion: Exclusion) -> str:
    return f'({number}) {exclusion_subject(stored, exclusion)}: "{printable(exclusion.why)}"'


def exclusion_facts(stored: StoredRun) -> list[dict[str, Any]]:
    """Every exclusion, undone ones too, as plain values."""
    return [
        {
            "number": number,
            "what": exclusion_subject(stored, each),
            "why": each.why,
            "time": time_text(each.time.replace(microsecond=0)),
            "shots": shots_of_blocks(stored, in_ranges(each.blocks or (), len(stored.blocks)))[0],
            "mode": each.mode,
            "undone": each.undone and time_text(each.undone.replace(microsecond=0)),
            "why_undone": each.why_undone,
        }
        for number, each in enumerate(stored.setup.record.exclusions, 1)
    ]


def exclusion_table(facts: list[dict[str, Any]]) -> list[list[Any]]:
    """`exclusion_facts` for people, under a header."""
    rows: list[list[Any]] = [["number", "made", "state", "why", "excludes"]]
    for each in facts:
        undone = ": ".join(filter(None, [each["undone"], each["why_undone"]]))
        state = f"undone {undone}" if undone else "in force"
        rows.append([each["number"], each["time"], state, each["why"], each["what"]])
    return rows
