"""Marking shots or a detector as bad, and taking that back. No shot is ever deleted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.arguments import whole_number
from photonqrc.arrays import Ints
from photonqrc.errors import InputError
from photonqrc.run import Run, RunLike, open_run
from photonqrc.spec.remarks import Exclusion, as_ranges, in_ranges, now, ranges_text
from photonqrc.spec.view import View
from photonqrc.store.picking import (
    Numbers,
    Time,
    overlapping,
    pickable_inputs,
    picked_numbers,
    picked_span,
    run_span,
    span_text,
)
from photonqrc.store.reader import StoredRun
from photonqrc.store.view import Viewed
from photonqrc.store.writer import RunWriter, add_remark

MAX_REASON = 2_000


def exclude(
    run: RunLike,
    *,
    inputs: Numbers | None = None,
    between: Sequence[Time] | None = None,
    mode: int | str | None = None,
    why: str | None = None,
    undo: bool | Numbers = False,
) -> Run:
    """Leave shots or a detector of a stored run out of every analysis, for the reason `why`.

    `inputs` and `between` mark the shots that are stored now and match both. `between` takes every
    job that may have run in that time. Running the experiment again makes up the marked shots.
    `mode` alone drops that detector from all shots. With inputs or times it names the detector at
    fault, and the whole shots are marked. The run may be taking shots meanwhile.

    `undo` takes exclusions back: True for the latest, or for those that were made with the given
    `inputs`, `between` and `mode`; their numbers, from 1; or "all".

    Returns the run as it is now. If `run` is a `Run`, that object is brought up to date.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> qrc.exclude(run, inputs=[1, 2], why="the pump was shuttered").shots_kept[:4]
    array([100,   0,   0, 100])
    """
    opened = open_run(run)
    why = _reason(why)
    if opened.path is None:
        raise InputError(
            "A run in memory keeps no exclusions. Use run.select(), or run.save() it first."
        )
    stored = StoredRun(opened.stored.folder)
    choice = _choice(stored, inputs, between, mode)
    if undo is False:
        _mark(stored, choice, why)
    else:
        with RunWriter(stored.folder.on_disk or opened.path) as writer:
            writer.path = Path(opened.path)  # For messages.
            _undo(writer, undo, choice, why)
    opened.reopen()
    return opened


def _reason(why: Any) -> str:
    if why is not None and not isinstance(why, str):
        raise InputError(f"why = {why!r:.80} must be text.")
    if len(why := (why or "").strip()) > MAX_REASON:
        raise InputError(f"The reason is over {MAX_REASON:,} characters. Put the rest in a note.")
    return str(why.encode(errors="backslashreplace").decode())


def _choice(stored: StoredRun, inputs: Any, between: Any, mode: Any) -> dict[str, Any]:
    """What was given, as the keys of an `Exclusion`."""
    choice: dict[str, Any] = {}
    if inputs is not None:
        choice["inputs"] = as_ranges(picked_numbers("input", inputs, pickable_inputs(stored.setup)))
    if between is not None:
        choice["between"] = picked_span(between, stored.blocks)
    if mode is not None:
        modes = picked_numbers("mode", mode, stored.setup.record.profile.modes).tolist()
        if len(modes) > 1:
            raise InputError("An exclusion names one detector. Exclude each in turn.")
        choice["mode"] = modes[0]
    return choice


def _mark(stored: StoredRun, choice: dict[str, Any], why: str) -> None:
    if not choice:
        raise InputError("Say what to exclude, with --inputs, --between or --mode.")
    if not why:
        raise InputError("An exclusion is recorded with its reason. Give one with --why TEXT.")
    record, marked = stored.setup.record, None
    if choice.keys() != {"mode"}:
        marked = as_ranges(_blocks(stored, choice))
    elif Viewed(stored, record.view or View()).modes == (choice["mode"],):
        raise InputError(f"Mode {choice['mode']} is the run's last detector, so it has to stay.")
    # A command that is repeated, say after a crash, is one exclusion.
    same = (marked, choice.get("mode"), why, None)
    if all((each.blocks, each.mode, each.why, each.undone) != same for each in record.exclusions):
        add_remark(stored.folder, Exclusion(why=why, blocks=marked, **choice))


def _blocks(stored: StoredRun, choice: dict[str, Any]) -> Ints:
    blocks = stored.blocks
    marked, which = np.ones(len(blocks), bool), ""
    if inputs := choice.get("inputs"):
        marked &= in_ranges(inputs, len(stored.setup.circuit_role))[blocks.circuit]
        which += f" of {ranges_text('input', inputs)}"
    if span := choice.get("between"):
        marked &= overlapping(blocks, span)
        which += f" from {span_text(span)}. It lasted from {span_text(run_span(blocks))}"
    if not marked.any():
        raise InputError(f"Nothing was excluded: {stored.path} holds no shots{which}.")
    return np.flatnonzero(marked)


def _undo(writer: RunWriter, which: Any, choice: dict[str, Any], why: str) -> None:
    exclusions = dict(enumerate(writer.setup.record.exclusions, 1))
    in_force = [number for number, each in exclusions.items() if not each.undone]
    listing = f"`photonqrc exclude {writer.path}` lists them."
    if not in_force:
        raise InputError(f"{writer.path} has no exclusion in force, so there is nothing to undo.")
    if which is True:
        undone = (
            [n for n in in_force if _made_with(exclusions[n], choice)] if choice else in_force[-1:]
        )
        if not undone:
            raise InputError(
                "No exclusion in force was made with just these inputs, times and mode. Undo one "
                f"by its number: {listing}"
            )
    elif choice:
        raise InputError("Undo by number, or by inputs, times and mode, but not by both.")
    elif isinstance(which, str) and which.strip().lower() == "all":
        undone = in_force
    else:
        undone = [whole_number("undo", n) for n in np.ravel(which).tolist()]
        if not undone or set(undone) - set(in_force):
            numbers = ", ".join(map(str, in_force))
            raise InputError(f"Only these exclusions are in force: {numbers}. {listing}")
    taken_back = {"undone": now(), "why_undone": why or None}
    exclusions |= {number: exclusions[number].changed(**taken_back) for number in undone}
    writer.amend(exclusions=tuple(exclusions.values()))


def _made_with(exclusion: Exclusion, choice: dict[str, Any]) -> bool:
    return all(getattr(exclusion, key) == choice.get(key) for key in ("inputs", "between", "mode"))
