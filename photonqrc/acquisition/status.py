"""What a run holds, and where that came from."""

from collections.abc import Iterator, Mapping
from typing import Any

from photonqrc.acquisition.bill import shots_billed
from photonqrc.acquisition.journal import pending_jobs
from photonqrc.acquisition.loop_facts import loop_facts, loop_rows
from photonqrc.acquisition.rates import mean_rates, rate_rows
from photonqrc.counts.set_aside import SetAside
from photonqrc.data.targets import with_kind
from photonqrc.errors import InputError
from photonqrc.model.encodings.choice import clipped_inputs
from photonqrc.run import Run, RunLike, open_run
from photonqrc.spec.data import Targets
from photonqrc.spec.design import DESIGN_FACTS, design_rows
from photonqrc.spec.profile import SIMULATOR
from photonqrc.spec.remarks import time_text
from photonqrc.spec.series import Series, format_times
from photonqrc.store.view import exclusion_facts
from photonqrc.wording import counted, shot_rows

JOBS_LISTED = 10
#: Without `verify`, only a run of up to this many stored counts is read for impossible shots.
COUNTS_READ_QUICKLY = 20_000_000


def run_info(run: RunLike, *, verify: bool = True) -> dict[str, Any]:
    """The facts of a run, as plain values. With `verify`, every stored chunk is checked first.

    `shots_total` counts data and probe circuits; a reference circuit's are `shots_reference`.
    Both include the `shots_set_aside` as impossible, which is None if the shots were not read.
    Neither includes `shots_excluded`. `rates` are each detector's counts per shot, over the shots
    that analyses use: None for a detector that is left out, or in all if no shots were read.
    A post-selected run also has the keys of `Run.post_selection`.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> facts = qrc.run_info(run)
    >>> facts["inputs"], facts["shots_total"], facts["task"]
    (150, 15000, 'classification')
    """
    run = open_run(run)
    is_small = run.stored.blocks.rows.sum() * run.profile.modes <= COUNTS_READ_QUICKLY
    aside = run.screened().set_aside if verify or is_small or not run.is_screened else None
    if verify:
        run.verify()
    rates = _rates(run) if verify or is_small else None
    return run_facts(run, aside) | {"rates": rates, "verified": verify}


def run_facts(run: Run, aside: SetAside | None = None) -> dict[str, Any]:
    """`run_info` with no shot read, unless `aside` says that they have been screened."""
    setup, record, blocks = run.setup, run.setup.record, run.stored.blocks
    examples, targets = setup.examples, setup.examples.targets
    held, journal = run.stored.shots_good(), run.stored.journal()
    is_reference = setup.circuit_role == "reference"
    asked = record.shots_asked[-1] if record.shots_asked else None
    return {
        "path": run.path and str(run.path),
        "device": record.profile.name,
        "driver": record.profile.driver,
        "modes": record.profile.modes,
        "origin": "imported" if asked is None else "simulated" if record.simulated else "measured",
        "simulated": record.simulated,
        "dry_run": record.dry_run,
        "twin": record.twin_origin,
        "encoding": setup.encoder and setup.encoder.kind,
        "design": record.design and record.design.model_dump(include=DESIGN_FACTS),
        "loops": loop_facts(setup),
        "inputs": len(examples),
        "inputs_held_out": int((~examples.is_train).sum()),
        "inputs_clipped": int(clipped_inputs(setup).sum()),
        "probes": int((setup.circuit_role == "probe").sum()),
        "columns": list(examples.columns),
        "series": examples.series and _series(examples.series),
        "targets": [] if targets is None else list(targets.names),
        "task": targets and _task(targets, record.stated("kind")),
        "shots_asked": asked,
        "shots_fewest": int(held[~is_reference].min()),
        "shots_most": int(held[~is_reference].max()),
        "shots_total": sum(held[~is_reference].tolist()),
        "shots_reference": int(held[is_reference].sum()),
        "shots_billed": shots_billed(journal),
        "shots_set_aside": aside and aside.shots,
        "set_aside": aside and aside.note,
        "impossible_shots": aside and [row._asdict() for row in aside.listed],
        **run.left_out.attrs,
        **(run.post_selection() if aside else run.stored_post_selection()),
        "modes_excluded": list(run.left_out.modes),
        "exclusions": exclusion_facts(run.stored),
        "rates": None,
        "complete": asked is None or bool((held >= setup.shots_due(asked)).all()),
        "pending_jobs": [
            {
                "name": job.key,
                "id": job.id,
                "circuits": job.request.circuit.tolist(),
                "shots": int(job.request.shots.sum()),
                "sent": job.sent.isoformat(timespec="seconds"),
            }
            for job in pending_jobs(journal, blocks.batch)
        ],
        "notes": [*filter(None, [record.experiment and record.experiment.notes]), *record.notes],
        "logbook": [
            {"time": time_text(note.time.replace(microsecond=0)), "text": note.text}
            for note in record.logbook
        ],
        "seed": record.seed,
        "created": run.stored.first_record.written.isoformat(timespec="seconds"),
        "versions": record.versions,
        "provenance": record.provenance,
        "verified": False,
    }


def _rates(run: Run) -> list[float | None] | None:
    shots = run.screened()
    in_use = shots[run.setup.circuit_role[shots.block_circuit] != "reference"]
    if (rates := mean_rates(in_use.tallied())) is None:
        return None
    by_mode = dict(zip(run.modes, rates.tolist(), strict=True))
    return [by_mode.get(mode) for mode in range(run.profile.modes)]


def _series(series: Series) -> dict[str, Any]:
    first, last = (None, None) if series.times is None else format_times(series.times[[0, -1]])
    sizes = {"steps": len(series.values), "window": series.window, "horizon": series.horizon}
    return sizes | {"signals": list(series.signals), "first": first, "last": last}


def _task(targets: Targets, kind: str | None) -> str:
    try:
        return "classification" if with_kind(targets, kind, "").are_labels else "regression"
    except InputError:
        return "classes or a quantity"


def summary_rows(facts: Mapping[str, Any], *, whole: bool = False) -> Iterator[tuple[str, Any]]:
    """`run_info` as a table for people; `whole` adds when and how the run was made."""
    yield "run", facts["path"] or "in memory"
    yield "device", f"{facts['device']}, {counted(facts['modes'], 'mode')}"
    yield "shots are", facts["origin"] + (" (a dry run)" if facts["dry_run"] else "")
    if facts["origin"] != "imported" and facts["driver"] != SIMULATOR:
        yield "twin", facts["twin"]
    yield from loop_rows(facts)
    if facts["design"]:
        yield from design_rows(facts["design"])
    if facts["probes"]:
        yield "probes", facts["probes"]
    else:
        yield "inputs", f"{facts['inputs']:,}, of which {facts['inputs_held_out']:,} held out"
        if series := facts["series"]:
            dates = f", from {series['first']} to {series['last']}" if series["first"] else ""
            yield "series", f"{series['steps']:,} steps of {', '.join(series['signals'])}{dates}"
            yield "window", f"{series['window']:,}, with a horizon of {series['horizon']:,}"
        target = f"{', '.join(facts['targets'])} ({facts['task']})"
        yield "target", target if facts["task"] else "none"
    if facts["inputs_clipped"]:
        yield (
            "clipped",
            f"{counted(facts['inputs_clipped'], 'input')}, to the edge of the encoding's range",
        )
    fewest, most = facts["shots_fewest"], facts["shots_most"]
    stored = "stored " * bool(facts["selection"])
    yield f"{stored}shots per input", most if fewest == most else f"{fewest:,} to {most:,}"
    yield f"total {stored}shots", facts["shots_total"]
    yield from shot_rows(facts)
    if facts["shots_billed"] is not None:
        yield "billed shots", facts["shots_billed"]
    if facts["shots_reference"]:
        yield "reference shots", facts["shots_reference"]
    if facts["shots_set_aside"]:
        yield "impossible shots", facts["set_aside"]
    if facts["shots_excluded"]:
        yield "shots excluded", facts["shots_excluded"]
    for key in ("excluded", "selection"):
        if facts[key]:
            yield key, facts[key]
    for place, row in enumerate(rate_rows(facts["rates"] or [])):
        yield "" if place else "counts per shot", row
    yield (
        "complete",
        facts["complete"] or f"no: {facts['shots_asked']:,} shots per input were asked for",
    )
    if pending := facts["pending_jobs"]:
        yield "pending jobs", f"{len(pending):,}: `run` collects them, `cancel` stops them"
        for job in pending[:JOBS_LISTED]:
            yield "", f"{job['id'] or 'unconfirmed: ' + job['name']}, sent {job['sent']}"
    for note in facts["notes"]:
        yield "note", note
    for note in facts["logbook"]:
        yield "note", f"{note['time']}: {note['text']}"
    if whole:
        yield "seed", str(facts["seed"])
        yield "created", facts["created"]
        yield "written with", ", ".join(" ".join(pair) for pair in facts["versions"].items())
    if facts["verified"]:
        yield "integrity", "every chunk checked"
