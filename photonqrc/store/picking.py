"""Inputs, detectors, times and photon numbers as users give them, checked against a run."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from photonqrc.arguments import whole_number
from photonqrc.arrays import Bools, Ints
from photonqrc.errors import InputError
from photonqrc.spec.remarks import time_text
from photonqrc.spec.setup import Setup
from photonqrc.store.blocks import Blocks

#: A number, numbers, a slice, a mask, or text such as "3,7-9".
Numbers = int | str | slice | Iterable[Any]
Time = str | datetime | date | np.datetime64 | None
Span = tuple[datetime, datetime]

_ENDS = ("start", "end", "now")


def pickable_inputs(setup: Setup) -> int:
    """A calibration has no inputs, so its probes take their place."""
    return len(setup.examples) or len(setup.circuit_role)


def picked_numbers(noun: str, given: Numbers, size: int) -> Ints:
    """The distinct numbers below `size` that are meant, rising."""
    if isinstance(given, slice):
        given = range(size)[given]
    if isinstance(given, str):
        given = _typed_numbers(noun, given, size)
    elif isinstance(given, range):
        for end in (*given[:1], *given[-1:]):
            _require_within(noun, end, size)
    items = _listed(np.asarray(given).ravel().tolist() if hasattr(given, "shape") else given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != size:
            raise InputError(f"A mask of {noun}s needs {size:,} values, not {len(items):,}.")
        items = np.flatnonzero(items).tolist()
    if not items:
        raise InputError(f"No {noun} is picked. Give at least one, or leave the {noun}s out.")
    numbers = [whole_number(noun, item, 0) for item in items]
    _require_within(noun, max(numbers), size)
    return np.unique(numbers)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) else [given]


def _typed_numbers(noun: str, text: str, size: int) -> Ints:
    picked = np.zeros(size, bool)
    joined = re.sub(r"\s*(?:-|–|\.\.)\s*", "-", text)
    for part in filter(None, re.split(r"[,;\s]+", joined)):
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise InputError(
                f'"{part}" is not a valid {noun}. Give numbers and rising ranges, such as 3,7-9.'
            )
        _require_within(noun, last := int(found[2] or found[1]), size)
        picked[int(found[1]) : last + 1] = True
    return np.flatnonzero(picked)


def _require_within(noun: str, number: int, size: int) -> None:
    if not 0 <= number < size:
        raise InputError(f"There is no {noun} {number}. The run has {noun}s 0 to {size - 1}.")


def picked_photons(given: Any) -> tuple[int, int | None]:
    """The least and the greatest total, from one total or a pair with None for an open end."""
    ends = _listed(given) if isinstance(given, Iterable) else [given, given]
    if len(ends) != 2 or isinstance(given, str | range | set) or ends == [None, None]:
        raise InputError(
            f"photons = {given!r:.80} must be one total, or the least and the greatest, such as "
            "(2, 4) or (2, None)."
        )
    fewest = 0 if ends[0] is None else whole_number("photons", ends[0], 0)
    return fewest, None if ends[1] is None else whole_number("photons", ends[1], fewest)


def picked_span(given: Any, blocks: Blocks) -> Span:
    """Two times with their zones. One with no zone is local, and refused where UTC would differ.

    NumPy's times are in UTC, as are those that xarray shows of a run.
    """
    ends = _listed(given)
    if len(ends) != 2 or isinstance(given, str):
        raise InputError(f"between = {given!r:.80} must be two times, the earlier first.")
    if not len(blocks):
        raise InputError("The run has no shots yet, so none lie between two times.")
    if ((blocks.batch == "import") & (blocks.submitted == blocks.collected)).any():
        raise InputError(
            "These shots were imported, and the run does not know when they were taken. Pick "
            "them by input."
        )
    start, end = (_read(each, last, run_span(blocks)) for last, each in enumerate(ends))
    span = _zoned(start), _zoned(end)
    if span[0] > span[1]:
        raise InputError(
            f"{time_text(span[0])} is after {time_text(span[1])}. Give the earlier time first."
        )
    in_utc = start.replace(tzinfo=start.tzinfo or UTC), end.replace(tzinfo=end.tzinfo or UTC)
    if (other := overlapping(blocks, in_utc)).any() and (other != overlapping(blocks, span)).any():
        raise InputError(
            "A time with no zone may be local or UTC, and here the two pick different shots. "
            f"For local time, give {span_text(span, ' ')}; for UTC, {span_text(in_utc, ' ')}."
        )
    return span


def _read(given: Any, is_end: int, run: Span) -> datetime:
    """A time, which has no zone if it was given none."""
    if isinstance(given, str):
        given = _typed_time(given, run)
    if getattr(given, "shape", None) == () and given.dtype.kind == "M":
        moment = np.asarray(given).astype("datetime64[us]").item()
        given = moment.replace(tzinfo=UTC) if isinstance(moment, datetime) else given
    if given is None:
        return run[is_end]
    if not isinstance(given, date) or not 1970 < given.year < 9999:
        raise InputError(f"{given!r:.80} is not a time from 1971 on. Give a datetime, or text.")
    if isinstance(given, datetime):
        return datetime.combine(given.date(), given.timetz())
    return datetime.combine(given, time.max if is_end else time.min)


def _typed_time(given: str, run: Span) -> date:
    text = re.sub(r"\s*(UTC|Z)$", "Z", given.strip().upper())
    if text.lower() in _ENDS:
        present = (datetime.now(UTC) + timedelta(seconds=1)).replace(microsecond=0)
        return (*run, present.astimezone())[_ENDS.index(text.lower())]
    text = re.sub(r"(^|[T ])(\d:)", r"\g<1>0\2", text)
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(text)
    try:
        clock = time.fromisoformat(text if ":" in text else "")
    except ValueError:
        raise InputError(
            f'"{given}" is not a time. Write it as 2026-03-01T14:05, with Z or +01:00 for its '
            "zone, or as 14:05, start, end or now."
        ) from None
    first, last = (moment.astimezone(clock.tzinfo).date() for moment in run)
    if first != last:
        raise InputError(
            f"The run lasted from {span_text(run)}, so {given} needs its day, as in {first}T{text}."
        )
    return datetime.combine(first, clock)


def _zoned(moment: datetime) -> datetime:
    if moment.tzinfo is not None:
        return moment
    first, second = (moment.replace(fold=fold).astimezone() for fold in (0, 1))
    if first != second:
        raise InputError(
            f"The clocks changed around {moment}. Give {time_text(first)} or {time_text(second)}."
        )
    return first


def run_span(blocks: Blocks) -> Span:
    """In local time and whole seconds, from before the first job to after the last."""
    first = blocks.submitted.min().item()
    last = blocks.collected.max().item() + timedelta(seconds=1)
    start, end = (t.replace(microsecond=0, tzinfo=UTC).astimezone() for t in (first, last))
    return start, end


def span_text(span: Span, between: str = " to ") -> str:
    return between.join(map(time_text, span))


def overlapping(blocks: Blocks, span: Span) -> Bools:
    """(block,): which may hold shots from then. A job runs between submission and collection."""
    start, end = map(_stamp, span)
    return (blocks.collected >= start) & (blocks.submitted <= end)


def within(blocks: Blocks, span: Span) -> Bools:
    """(block,): which hold only shots from then."""
    start, end = map(_stamp, span)
    return (blocks.submitted >= start) & (blocks.collected <= end)


def _stamp(moment: datetime) -> np.datetime64:
    return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None), "us")
