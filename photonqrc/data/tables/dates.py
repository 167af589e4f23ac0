"""Dates and times of day as people write them. Where two readings fit, neither is taken."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonqrc.errors import InputError

#: The error for a row, counted from 0, and a cause.
Fault = Callable[[int, str], InputError]

_CLOCK = re.compile(
    r"(?:^|(?<=[\sT_]))(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*"
    r"(Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_QUARTER = re.compile(r"(\d{4})\W?Q([1-4])|Q([1-4])\W?(\d{4})", re.IGNORECASE)
_WEEK = re.compile(r"(\d{4})\W?W(\d\d?)", re.IGNORECASE)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
# The M of 2024M01 marks a month. Other letters, as in 2024H1, are kept, and fit no format.
_FIELD = re.compile(
    r"(\d+)(?:st|nd|rd|th)?|(?<![a-z])([a-z]{3}|[a-ln-z](?=\d))[a-z]*", re.IGNORECASE
)
_DATE = re.compile(
    r"\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}\.?|\d{4}[-/M]\d\d?|\d\d?[-/]\d{4}|(?=.*\d)[\w\s,./-]*"
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[\w\s,./-]*",
    re.IGNORECASE,
)
_ORDERS = "Ymd dmY mdY dmy mdy ymd dbY bdY Ybd dby bdy ybd Ym mY bY Yb"
_FORMATS = [*(" ".join(f"%{field}" for field in order) for order in _ORDERS.split()), "%Y%m%d"]
_COMPACT = re.compile(r"(19|20)\d\d(\d\d){1,5}|\d{8}")
_GIVE_FORMAT = 'Correct it, or give the format, such as time_format = "%d.%m.%Y %H:%M"'


def looks_like_time(text: str) -> bool:
    """Whether the text is a date, a time of day, or both."""
    return bool(_CLOCK.search(text) or _DATE.fullmatch(_first_day(text)))


def is_time_of_day(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def compact_format(texts: Sequence[str]) -> str | None:
    """The format, if all are dates such as 202401, 20240131 or 202401311200."""
    if len({*map(len, texts)}) > 1 or not all(map(_COMPACT.fullmatch, texts)):
        return None
    form = "%Y%m%d%H%M%S"[: len(texts[0]) - 2]
    return None if np.isnat(_as_dates(texts, form)).any() else form


def parse_times(texts: Sequence[str], form: str | None, fault: Fault) -> NDArray[Any]:
    """Dates, in UTC if they name a zone. Times with no date are given in seconds."""
    if form is not None:
        try:
            dates = _as_dates(texts, form)
        except (ValueError, re.error) as error:
            raise InputError(f'time_format = "{form}" is not a strptime format: {error}.') from None
        for row in np.flatnonzero(np.isnat(dates))[:1].tolist():
            cause = f'"{texts[row]:.40}" does not fit time_format = "{form}". Correct one of them'
            raise fault(row, cause)
        return dates
    days, seconds, zoned = zip(*map(_day_and_seconds, texts), strict=True)
    if any(zoned) and not all(zoned):
        row = zoned.index(False)
        raise fault(row, f'"{texts[row]:.40}" names no time zone, and other rows do. Add it')
    if not any(days):
        return np.array(seconds)
    microseconds = np.rint(1e6 * np.array(seconds)).astype("timedelta64[us]")
    return np.asarray(_parse_days(days, texts, fault) + microseconds)


def _day_and_seconds(text: str) -> tuple[str, float, bool]:
    """The text before the time of day, that time in seconds, and whether it names a zone."""
    if (clock := _CLOCK.search(text)) is None:
        return text or "?", 0.0, False
    hour, minute, second, half, utc, sign, zone_hour, zone_minute = clock.groups("")
    day, hours = text[: clock.start()].rstrip(" T_,"), int(hour)
    if hours > (12 if half else 24 if day else np.inf):
        return "?", 0.0, False
    if half:
        hours = hours % 12 + 12 * (half in "pP")
    zone = int(f"{sign}1") * (60 * int(zone_hour or 0) + int(zone_minute or 0))
    seconds = 60 * (60 * hours + int(minute) - zone) + float(second.replace(",", ".") or 0)
    return day, seconds, bool(utc or sign)


def _first_day(text: str) -> str:
    """The date on which a quarter or an ISO week begins. Any other text stays as it is."""
    if match := _QUARTER.fullmatch(text):
        return f"{match[1] or match[4]}-{3 * int(match[2] or match[3]) - 2}-1"
    if match := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return str(date.fromisocalendar(int(match[1]), int(match[2]), 1))
    return text


def _parse_days(days: Sequence[str], texts: Sequence[str], fault: Fault) -> NDArray[Any]:
    """By the one order of day, month and year that fits every row."""
    codes, distinct = pd.factorize(np.array(days, object))
    plain = (_WEEKDAY.sub("", _first_day(day)) for day in distinct)
    fields = [" ".join(map("".join, _FIELD.findall(day))) for day in plain]
    tried = [form for form in _FORMATS if not np.isnat(_as_dates(fields[:1], form)[0])]
    readings = {form: _as_dates(fields, form)[codes] for form in tried or _FORMATS[:1]}
    fitting = {form: dates for form, dates in readings.items() if not np.isnat(dates).any()}
    if not fitting:
        row = max(int(np.isnat(dates).argmax()) for dates in readings.values())
        like = " like those above it" if row else " that can be read"
        raise fault(row, f'"{texts[row]:.40}" is not a date{like}. {_GIVE_FORMAT}')
    first, *others = fitting.values()
    for other in others:
        for row in np.flatnonzero(first != other)[:1].tolist():
            choices = " or ".join(
                f'time_format = "{_as_written(form, days[row], texts[row])}" for '
                f"{dates[row].item():%d %B %Y}"
                for form, dates in fitting.items()
            )
            raise fault(row, f'the date "{texts[row]:.40}" is ambiguous. Give {choices}')
    return np.asarray(first)


def _as_written(form: str, day: str, text: str) -> str:
    """The format of `text`, whose date has its fields in the order `form`."""
    fields = iter(form.split())
    written = re.sub(r"\d+|(?<=\d\W)[^\W\d]+", lambda match: next(fields, match[0]), day)
    if clock := _CLOCK.search(text):
        time = ["%I" if clock[4] else "%H", ":%M", ":%S" * bool(clock[3])]
        time += [".%f" * ("." in (clock[3] or "")), " %p" * bool(clock[4]), "%z" * bool(clock[6])]
        written += text[len(day) : clock.start()] + "".join(time)
    return written


def _as_dates(texts: Sequence[str], form: str) -> NDArray[Any]:
    # pandas takes "now" and "today" for dates in any format.
    dated = [text if text not in ("now", "today") else "" for text in texts]
    dates = pd.to_datetime(dated, format=form, errors="coerce", utc=True)
    return np.asarray(dates.tz_localize(None), "datetime64[us]")
