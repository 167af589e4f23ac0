"""`photonqrc info`, and the summary of a run that other commands print too."""

from collections.abc import Iterator, Mapping
from typing import Any

from photonqrc.cli.common import Json, RunPath, show

JOBS_LISTED = 10


def info(run: RunPath, as_json: Json = False) -> None:
    """Show what a run holds and where that came from, and check its integrity."""
    from photonqrc.acquisition.status import run_info

    facts = run_info(run)
    versions = ", ".join(f"{name} {number}" for name, number in facts["versions"].items())
    more = [
        ("seed", str(facts["seed"])),
        ("created", facts["created"]),
        ("written with", versions),
        ("integrity", "every chunk checked"),
    ]
    show(facts, [*summary_rows(facts), *more], as_json)


def summary_rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    origin = "simulated" if facts["simulated"] else "measured"
    if facts["shots_asked"] is None:
        origin = "imported"
    yield "run", facts["path"]
    yield "device", f"{facts['device']}, {facts['modes']} modes"
    yield "shots are", origin + (" (a dry run)" if facts["dry_run"] else "")
    if facts["probes"]:
        yield "probes", facts["probes"]
    else:
        yield "inputs", f"{facts['inputs']:,}, of which {facts['inputs_held_out']:,} held out"
        yield (
            "target",
            f"{', '.join(facts['targets'])} ({facts['task']})" if facts["task"] else "none",
        )
    if facts["inputs_clipped"]:
        yield "clipped", f"{facts['inputs_clipped']:,} inputs, to the edge of the encoding's range"
    fewest, most = facts["shots_fewest"], facts["shots_most"]
    yield "shots each", most if fewest == most else f"{fewest:,} to {most:,}"
    yield "shots in all", facts["shots_total"]
    if facts["shots_reference"]:
        yield "reference shots", facts["shots_reference"]
    yield "complete", facts["complete"] or f"no: {facts['shots_asked']:,} each were asked for"
    if pending := facts["pending_jobs"]:
        yield "pending jobs", f"{len(pending):,}: `run` collects them, `cancel` stops them"
        for job in pending[:JOBS_LISTED]:
            yield "", f"{job['id'] or 'unconfirmed: ' + job['name']}, sent {job['sent']}"
