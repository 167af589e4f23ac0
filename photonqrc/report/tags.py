"""The report's account of how time tags became shots."""

from typing import Any

from matplotlib.figure import Figure

from photonqrc.data.tags.options import time_text
from photonqrc.report.plots.tags import draw_arrivals
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.wording import counted

CHANNELS_PER_PLOT = 8
_PREFIX = "Time tags: "


def tags_section(run: Run) -> Section:
    provenance: dict[str, Any] = run.setup.record.provenance
    tags, section = provenance["time_tags"], Section("Time tags")
    section.paragraphs.append(
        f"{tags['tags']:,} tags of the detectors were counted into {tags['shots']:,} shots, and "
        f"{tags['outside']:.2%} of them lay outside the windows. A pulse with no tag is a shot of "
        "vacuum."
    )
    section.add_table(_settings(tags))
    header = ["channel", "mode", "delay", "pulse confirmed", "tags", "outside", "repeats"]
    rows = [
        [
            *(each["channel"], each["mode"], time_text(each["delay_ps"]), each["confirmed"]),
            *(each["tags"], f"{each['outside']:.2%}", each["repeats"]),
        ]
        for each in tags["channels"]
    ]
    section.add_table([header, *rows], headed=True)
    for start in range(0, len(rows), CHANNELS_PER_PLOT):
        section.add_plot(
            arrivals_plot(tags, tags["channels"][start : start + CHANNELS_PER_PLOT]),
            "Arrival times after the pulse, over one period (left) and around the window (right). "
            "Tags in the shaded window count.",
        )
    notes = (note.removeprefix(_PREFIX) for note in provenance["notes"] if note.startswith(_PREFIX))
    section.notes += [note[0].upper() + note[1:] for note in notes]
    if section.notes:
        said = f"The section Time tags has {counted(len(section.notes), 'note')} on the timing."
        section.find("Chip", said)
    return section


def _settings(tags: dict[str, Any]) -> list[tuple[str, Any]]:
    clock = {"T3": "the pulse number in each record", "period": "a fixed period"}
    rows: list[tuple[str, Any]] = [
        ("pulses from", clock.get(tags["clock"], f"the sync tags of channel {tags['sync']}")),
        ("period", time_text(tags["period_ps"])),
        ("pulses per sync", "any: it is filtered" if tags["filtered_sync"] else tags["divider"]),
        ("window", time_text(tags["window_ps"])),
        ("delays", "given" if tags["delays_given"] else "found from the arrival times"),
        ("repeats in a window", "each counts" if tags["repeats"] == "count" else "count once"),
        ("overflows", tags["overflows"]),
        ("pulses left out", sum(tags["pulses_left_out"].values())),
    ]
    if tags["marker"]:
        rows.append(("markers", ", ".join(tags["marker"])))
    if tags["settle_ps"]:
        rows.append(("settling time", time_text(tags["settle_ps"])))
    return rows


def arrivals_plot(tags: dict[str, Any], channels: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7.5, 0.7 + 1.05 * len(channels)))
    grid = figure.subplots(len(channels), 2, squeeze=False, sharey="row")
    for (left, right), each in zip(grid, channels, strict=True):
        draw_arrivals(left, tags, [each], whole_period=True)
        draw_arrivals(right, tags, [each])
        left.set_ylabel(f"channel {each['channel']}")
        right.set_ylabel("")
    for axes in grid[:-1].flat:
        axes.set_xlabel("")
    figure.supylabel("tags per bin", fontsize="medium")
    return figure
