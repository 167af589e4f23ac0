"""`photonqrc capacity`."""

from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import (
    Exact,
    Features,
    Json,
    MaxOrder,
    NFeatures,
    RunPath,
    Shots,
    count_option,
    show,
    tell,
)
from photonqrc.errors import InputError
from photonqrc.wording import counted, printable, shot_rows

if TYPE_CHECKING:
    import xarray as xr

Rows = Iterator[tuple[Any, ...]]
#: The terminal sums a memory curve into this many rows; --json has every delay.
CURVE_ROWS = 12


class Measure(StrEnum):
    MEMORY = "memory"
    RESOLVABLE = "resolvable"
    IPC = "ipc"
    DELAY = "delay"


#: The options that only some measures take.
_TAKEN_BY = {
    "exact": (Measure.MEMORY, Measure.IPC, Measure.DELAY),
    "noise": (Measure.MEMORY,),
    "labelling": (Measure.MEMORY,),
    "max_degree": (Measure.IPC,),
    "max_delay": (Measure.DELAY, Measure.IPC),
}


def capacity(
    run: RunPath,
    measure: Annotated[
        Measure,
        typer.Option(
            case_sensitive=False,
            help="memory: the paper's capacity in bits. resolvable: the number of functions above "
            "shot noise. ipc: information processing capacity. delay: memory of a series' "
            "past inputs.",
        ),
    ] = Measure.MEMORY,
    shots: Shots = None,
    exact: Exact = False,
    n_features: NFeatures = None,
    max_order: MaxOrder = None,
    features: Features = "moments",
    noise: Annotated[
        float | None, typer.Option(metavar="A", help="For memory: add uniform noise from -A to A.")
    ] = None,
    labelling: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="For memory: the labels to learn, random, identical or all-but-one.",
        ),
    ] = None,
    max_degree: Annotated[
        int | None, count_option("--max-degree", "For ipc: the highest degree of the polynomials.")
    ] = None,
    max_delay: Annotated[
        int | None,
        typer.Option(metavar="D", help="For delay and ipc: the longest delay, in steps."),
    ] = None,
    seed: Annotated[
        int,
        typer.Option(metavar="N", help="The random seed for choosing shots, inputs and labels."),
    ] = 0,
    as_json: Json = False,
) -> None:
    """Measure a run's capacity. Memory is recalled from fresh shots, so it uses half of them."""
    from photonqrc.analysis.capacity.delay import delay_capacity
    from photonqrc.analysis.capacity.ipc import processing_capacity
    from photonqrc.analysis.capacity.memory import memory_capacity
    from photonqrc.analysis.capacity.resolvable import resolvable_capacity

    own = {"exact": exact or None, "noise": noise, "labelling": labelling}
    own |= {"max_degree": max_degree, "max_delay": max_delay}
    options: dict[str, Any] = {name: value for name, value in own.items() if value is not None}
    for name in options:
        if measure not in _TAKEN_BY[name]:
            raise InputError(
                f"--{name.replace('_', '-')} has no meaning with --measure {measure}. Leave it "
                f"out, or use --measure {' or '.join(_TAKEN_BY[name])}."
            )
    options |= {"shots": shots, "n_features": n_features, "max_order": max_order, "seed": seed}
    options["features"] = features
    if measure is Measure.MEMORY:
        result, rows = memory_capacity(run, **options), _memory_rows
    elif measure is Measure.RESOLVABLE:
        result, rows = resolvable_capacity(run, **options), _resolvable_rows
    elif measure is Measure.DELAY:
        result, rows = delay_capacity(run, **options), _delay_rows
    else:
        result, rows = processing_capacity(run, **options), _processing_rows
    show({"measure": measure} | summary(result), [*rows(result), *_source_rows(result)], as_json)
    if notes := result.attrs.get("notes"):
        tell(notes)


def summary(result: "xr.Dataset") -> dict[str, Any]:
    """A capacity's numbers and curves, without its large tables, for JSON."""
    facts = {str(name): a for name, a in result.variables.items() if a.ndim < 2 or name == "r2"}
    notes = {"notes": result.attrs["notes"].splitlines()} if "notes" in result.attrs else {}
    return facts | result.attrs | notes


def _memory_rows(result: "xr.Dataset") -> Rows:
    names = ("bits", "bits_low", "bits_high", "bound_bits", "memorized_bits")
    bits, low, high, bound, second = (f"{float(result[n]):,.1f}" for n in names)
    prefix = "at least " if result["lower_bound"] else ""
    yield "memory capacity", f"{prefix}{bits} bits (quartiles {low} to {high})"
    yield "bound W", f"{bound} bits"
    if memorized := int(result["memorized"]):
        yield "memorized", f"{counted(memorized, 'label')} to within 1e-10, or {second} bits"
    else:
        yield "memorized", "0 labels to within 1e-10"
    if result["lower_bound"]:
        yield "lower bound", f"too few labels to reach the maximum: {int(result.labels[-1]):,}"


def _resolvable_rows(result: "xr.Dataset") -> Rows:
    most = int(result["n_features"]) + 1
    yield "resolvable capacity", f"{printable(result['capacity'])} of {most:,}"
    published = printable(result["capacity_uncorrected"])
    yield "published formula", f"{published}, not corrected for the finite number of inputs"
    clear = int((result.noise_to_signal < result.shots).sum())
    yield "signal above noise", counted(clear, "eigentask")
    if dropped := result["feature"].values[result["dropped"].values].tolist():
        listed = ", ".join(dropped[:6]) + (", ..." if len(dropped) > 6 else "")
        yield "never varied", f"{counted(len(dropped), 'feature')}: {listed}"


def _processing_rows(result: "xr.Dataset") -> Rows:
    from photonqrc.analysis.capacity.past_inputs import memory_origins

    total = f"{printable(result['capacity'])} of {int(result['rank']):,}"
    yield "processing capacity", f"{total}, up to degree {int(result.degree[-1])}"
    for degree in result["degree"].values:
        part = result.sel(degree=degree)
        polynomials = counted(part["polynomials"].item(), "polynomial")
        text = f"{part['by_degree'].item():.2f} over {polynomials}"
        if "delays" in part:
            text += f" of the last {counted(part['delays'].item(), 'step')}"
        yield f"  degree {degree}", text
    if "from_window" in result:
        yield from memory_origins(result)
    if ranked := int(result["columns_ranked"]):
        yield "not uniform", f"{counted(ranked, 'column')}, replaced by ranks"


def _delay_rows(result: "xr.Dataset") -> Rows:
    from photonqrc.analysis.capacity.past_inputs import memory_origins

    total = f"{result['capacity'].item():.2f} of {int(result['rank']):,}"
    yield "delay capacity", f"{total}, over delays 0 to {int(result.delay[-1]):,}"
    yield from memory_origins(result)
    if result["inputs_correlated"]:
        plain = result["capacity_uncorrected"].item()
        yield "published formula", f"{plain:.2f}, not corrected for correlated inputs"
    if 1 < result.sizes["signal"] <= CURVE_ROWS:
        for signal, share in zip(result["signal"].values, result["by_signal"].values, strict=True):
            yield f"  signal {signal}", f"{share:.2f}"
    curve = result["curve"].values
    end = max(curve.nonzero()[0], default=0) + 1
    width = -(-end // CURVE_ROWS)
    for start in range(0, end, width):
        part = curve[start : min(start + width, end)]
        delays = f"s {start} to {start + len(part) - 1}" if len(part) > 1 else f" {start}"
        yield f"  delay{delays}", f"{part.sum():.2f}"


def _source_rows(result: "xr.Dataset") -> Rows:
    shots = result["shots"]
    source = "the model (exact)" if shots.isnull() else f"{counted(int(shots), 'shot')} per input"
    yield "features", f"{int(result['n_features']):,}, from {source}"
    yield from shot_rows(result.attrs)
    if left_out := int(result.get("features_left_out", 0)):
        which = "rarer patterns" if "share_outside" in result.attrs else "of higher order"
        yield "features left out", f"{left_out:,} {which}, too many for these inputs"
    yield "inputs", result["inputs"]
    for name, reason in (("inputs_left_out", "too few shots"), ("inputs_repeated", "repeats")):
        if result.get(name, 0):
            yield f"left out ({reason})", result[name]
