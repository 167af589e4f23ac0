"""Values as people read them, and as JSON holds them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any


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
