"""How the calibration commands show what they measured."""

from typing import TYPE_CHECKING, Any

from photonqrc.wording import plain

if TYPE_CHECKING:
    import xarray as xr

Row = dict[str, Any]


def with_error(value: float, error: float | None) -> str:
    """To the second digit of the error."""
    if not error:
        return f"{value:.4g}"
    decimals = min(max(1 - int(f"{error:.1e}".split("e")[1]), 0), 10)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def records(result: "xr.Dataset", dim: str) -> list[Row]:
    """The variables over `dim`, as one JSON object for each of its entries."""
    columns = {name: plain(result[name]) for name in (dim, *result) if result[name].dims == (dim,)}
    return [
        dict(zip(map(str, columns), row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
