"""Values as people read them, and as JSON holds them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

#: The attributes that `shot_rows` reads.
SHOT_FACTS = (
    "post_selection",
    "min_photons",
    "overall_yield",
    "overall_yield_stderr",
    "yield_source",
    "share_outside",
)
_TIME_UNITS = (("years", 31_557_600), ("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def printable(value: Any) -> str:
    """A value as text. Control characters in users' text are shown, not obeyed."""
    value = plain(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4g}"
    text = "n/a" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def plain(value: Any) -> Any:
    """JSON's own types, with null for what is not finite."""
    if hasattr(value, "dims"):
        value = value.values
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def span(low: float, high: float) -> str:
    return f"{printable(low)} to {printable(high)}" if low <= high else "n/a"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in _TIME_UNITS if seconds >= 2 * pair[1]), _TIME_UNITS[-1])
    return f"{seconds / size:.3g} {unit}"


def shot_rows(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What a result's attributes say of post-selection, and of shots outside a set of patterns."""
    rows = []
    if "post_selection" in facts:
        rows.append(("post-selection", f"shots with {facts['post_selection']}"))
    if "yield_source" in facts:
        rows.append(("yield", yield_text(facts)))
    if share := facts.get("share_outside"):
        rows.append(("other patterns", f"{100 * share:.3g}% of the shots, not among the features"))
    return rows


def yield_text(facts: Mapping[str, Any]) -> str:
    share, stderr = (plain(facts[key]) for key in ("overall_yield", "overall_yield_stderr"))
    if share is None:
        return "unknown"
    error = "" if stderr is None else f" ± {100 * stderr:.2g}%"
    return f"{100 * share:.4g}%{error} of the pulses ({facts['yield_source']})"
