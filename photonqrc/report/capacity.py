"""The report's capacities."""

import xarray as xr

from photonqrc.analysis.capacity.delay import delay_capacity
from photonqrc.analysis.capacity.ipc import processing_capacity
from photonqrc.analysis.capacity.memory import memory_against_shots
from photonqrc.analysis.capacity.past_inputs import memory_origins
from photonqrc.analysis.capacity.random_labels import MAX_LABELS
from photonqrc.analysis.capacity.resolvable import resolvable_capacity
from photonqrc.analysis.inputs import choose_inputs
from photonqrc.report.figures import figure_of
from photonqrc.report.plots.capacity import (
    draw_eigentasks,
    draw_memory,
    draw_memory_curve,
    draw_processing,
    draw_resolvable,
)
from photonqrc.report.section import Finding, Section
from photonqrc.run import Run

NEARLY_ALL = 0.9
#: Each point of the memory curve takes two tables of features. Above this size it has three points.
LARGE_TABLE = 2_000_000


def capacity_section(run: Run, features: str, judge_shots: bool) -> Section:
    """With `judge_shots`, as where there is no score, it says whether more shots would help."""
    section = Section("Capacity")
    rows: list[list[object]] = []
    if run.examples.series is not None:
        with section.if_possible("Delay capacity"):
            rows += _add_delay(section, delay_capacity(run, features=features))
    with section.if_possible("Memory capacity"):
        rows.append(_add_memory(section, _memory_curve(run, features)))
    unknown = Finding("More shots", "This page cannot tell whether more shots would help.")
    with section.if_possible("Resolvable capacity", unknown if judge_shots else None):
        resolvable = resolvable_capacity(run, features=features)
        rows.append(_add_resolvable(section, resolvable))
        if judge_shots:
            section.find("More shots", _gain_from_shots(resolvable))
    with section.if_possible("Processing capacity"):
        rows += _add_processing(section, processing_capacity(run, features=features))
    if rows:
        section.add_table([["measure", "value", "bound", "shots per input"], *rows], headed=True)
    return section


def _memory_curve(run: Run, features: str) -> xr.Dataset:
    chosen, shots = run.feature_set(features), None
    if min(len(run.inputs), MAX_LABELS) * len(chosen) > LARGE_TABLE:
        half = choose_inputs(run, None, parts=2).shots or 1
        shots = [max(1, half // share) for share in (100, 10, 1)]
    return memory_against_shots(run, shots, features=chosen)


def _gain_from_shots(resolvable: xr.Dataset) -> str:
    """Each eigentask that is part noise would gain from more shots."""
    capacity, shots = resolvable["capacity"].item(), int(resolvable["shots"])
    most, first = resolvable.sizes["eigentask"], ""
    if resolvable["features_left_out"]:
        first = f"first {int(resolvable['n_features']):,} "
    said = (
        f"With {shots:,} shots per input, the {first}features give {capacity:.1f} independent "
        f"functions of the input above shot noise, out of at most {most:,}."
    )
    if capacity > NEARLY_ALL * most:
        return f"{said} More shots would add little{' to those' * bool(first)}."
    fewer = resolvable["curve"].sel(at_shots=shots / 10, method="nearest")
    if NEARLY_ALL * capacity > fewer.item():
        return (
            f"{said} More shots may add some: {int(fewer['at_shots']):,} give {fewer.item():.1f}."
        )
    return f"{said} That number has hardly risen with the shots so far."


def left_out_note(measure: str, result: xr.Dataset) -> list[str]:
    used, left_out = int(result["n_features"]), int(result["features_left_out"])
    note = (
        f"{measure} capacity is that of the first {used:,} features: there are too few inputs for "
        f"the other {left_out:,}."
    )
    return [note] if left_out else []


def _add_delay(section: Section, result: xr.Dataset) -> list[list[object]]:
    section.add_plot(
        figure_of(draw_memory_curve, result),
        "The memory curve: how well a readout recalls each past input in held-out steps, beyond "
        "chance and beyond what newer inputs give away, summed over the signals.",
    )
    section.notes += left_out_note("Delay", result) + result.attrs["notes"].splitlines()
    return _rows("delay", result, "values")


def _rows(measure: str, result: xr.Dataset, unit: str) -> list[list[object]]:
    """A capacity that the features' rank bounds and, for a series, where it comes from."""
    capacity, bound = f"{result['capacity'].item():.1f} {unit}", f"{int(result['rank']):,} {unit}"
    origins = memory_origins(result) if "from_window" in result else ()
    parts: list[list[object]] = [[f"{measure}: {name}", text, "", ""] for name, text in origins]
    return [[measure, capacity, bound, int(result["shots"])], *parts]


def _add_memory(section: Section, curve: xr.Dataset) -> list[object]:
    section.add_plot(
        figure_of(draw_memory, curve),
        "Memory capacity: random labels are learnt from one set of shots and recalled from "
        "another, so the curve ends at half of the shots. The band spans the quartiles.",
    )
    last = curve.isel(shots=-1)
    at_least = "at least " if last["lower_bound"] else ""
    bits, bound = last["bits"].item(), last["bound_bits"].item()
    return ["memory", f"{at_least}{bits:.1f} bits", f"{bound:.0f} bits", int(last["shots"])]


def _add_resolvable(section: Section, result: xr.Dataset) -> list[object]:
    shots, capacity = int(result["shots"]), result["capacity"].item()
    section.add_plot(
        figure_of(draw_resolvable, result),
        "Resolvable expressive capacity: how many independent functions of the input stand above "
        "shot noise. The dot is measured, and the line follows from it.",
    )
    section.add_plot(
        figure_of(draw_eigentasks, result),
        "The single-shot noise of each eigentask. Those under the line are more signal than noise.",
    )
    bound = f"{int(result['n_features']) + 1:,} functions"
    section.paragraphs.append(
        "Resolvable capacity is corrected for the finite number of inputs. Without the correction, "
        f"as in the published formula, it is {result['capacity_uncorrected'].item():.1f}."
    )
    section.notes += left_out_note("Resolvable", result)
    return ["resolvable", f"{capacity:.1f} functions", bound, shots]


def _add_processing(section: Section, result: xr.Dataset) -> list[list[object]]:
    section.add_plot(
        figure_of(draw_processing, result),
        "Information processing capacity: R² summed over orthogonal polynomials of the inputs, "
        "less what chance gives, up to the degree that the number of inputs supports.",
    )
    section.notes += left_out_note("Processing", result)
    return _rows("processing", result, "functions")
