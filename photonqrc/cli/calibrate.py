"""`photonqrc calibrate`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.calibration.record_tables import record_tables
from photonqrc.cli.common import (
    Found,
    Json,
    NoWatch,
    ResubmitUnknown,
    SameChip,
    Yes,
    count_option,
    job_ids,
    option,
    print_json,
    print_table,
    show,
    tell,
)

if TYPE_CHECKING:
    from photonqrc.spec.calibration import CalibrationRecord


def calibrate(
    device: Annotated[
        str | None,
        typer.Argument(
            metavar="DEVICE", help="A device profile: a .toml file, or a name such as x8."
        ),
    ] = None,
    shots: Annotated[
        int | None,
        count_option("--shots", "The total shots, over all probe circuits. Default: 1e7."),
    ] = None,
    out: Annotated[
        str | None,
        option("--out", "RUN", "Where to store the probes' shots. Default: in runs/calibration/."),
    ] = None,
    max_r: Annotated[
        float | None, option("--max-r", "R", "The largest squeezing parameter r to use.")
    ] = None,
    tolerance: Annotated[
        float | None,
        option(
            "--tolerance",
            "SHARE",
            "The tolerance with which the fitted model must pass validate. Default: 0.02.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Simulate the probes on the present model. No chip time is used, and nothing is "
            "stored.",
        ),
    ] = False,
    yes: Yes = False,
    same_chip: SameChip = False,
    resubmit_unknown: ResubmitUnknown = False,
    found: Found = None,
    no_watch: NoWatch = False,
    run: Annotated[
        str | None, option("--from", "RUN", "Fit the shots of a stored run, and send no probes.")
    ] = None,
    history: Annotated[
        str | None,
        option("--history", "F.png", "Plot the device's past calibrations, and send no probes."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Probe a device, fit a model of it (its twin), and store the record in calibration/."""
    if (device is None) == (run is None) or (history is not None and device is None):
        raise typer.BadParameter("give DEVICE, DEVICE --history F.png, or --from RUN.")
    probing = (shots, out, max_r, found, dry_run or None, resubmit_unknown or None)
    if (run is not None or history is not None) and any(x is not None for x in probing):
        raise typer.BadParameter(
            "--from and --history send no probes, and take no option for them."
        )
    if device is not None and history is not None:
        _show_history(device, history, as_json)
        return

    from photonqrc.calibration import calibrate as calibrating

    started = datetime.now(UTC)
    options: dict[str, Any] = {} if tolerance is None else {"tolerance": tolerance}
    try:
        if device is None:
            record = calibrating.refit(str(run), **options)
        else:
            options |= {
                "same_chip": same_chip,
                "resubmit_unknown": resubmit_unknown,
                "found": job_ids(found),
                "watch": not no_watch,
            }
            record = calibrating.calibrate(
                device, shots, out, max_r=max_r, dry_run=dry_run, yes=yes, **options
            )
    except calibrating.CalibrationFailed as failure:
        _show_record(failure.record, as_json)
        raise
    _show_record(record, as_json)
    if device is not None and record.measured < started:
        again = "calibrate again" + " without --out" * (out is not None)
        tell(f"This resumed the calibration in {record.run}. To start a new one, {again}.")


def _show_record(record: "CalibrationRecord", as_json: bool) -> None:
    from photonqrc.store.calibrations import record_path

    overall, error = record.overall_transmission()
    facts = record.model_dump(mode="json", exclude={"profile", "covariance", "tallies"}) | {
        "kept": record.kept,
        "device": record.profile.name,
        "good": record.good,
        "record": record.file and str(record_path(record)),
        "transmission": overall,
        "transmission_stderr": error,
        "chip_seconds": record.shots / record.profile.shot_rate,
    }
    if as_json:
        print_json(facts)
        return
    print_table(_summary(record, facts))
    for table in record_tables(record):
        typer.echo()
        print_table(table)
    typer.echo()
    print_table([sentence] for sentence in record.combinations)


def _summary(record: "CalibrationRecord", facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    quality = record.quality
    origin = "simulated" if record.simulated else "measured"
    yield "device", record.profile.name
    held_out = f"{quality.held_out:,} held out of the fit"
    yield "probes", f"{record.probes:,} ({held_out}), with {record.shots:,} {origin} shots"
    yield "taken", f"{record.measured:%Y-%m-%d %H:%M %Z}"
    yield "run", record.run or "none: a dry run"
    yield "record", facts["record"] or "none"
    passed = f"good: it passes validation with a tolerance of {100 * (quality.tolerance or 0):g}%"
    yield "fit", passed if record.good else "FAILED"
    beyond = f"{quality.mismatch:.1%}" if quality.mismatch else "none"
    statistic = f"χ² = {quality.chi_square:,.0f}, {quality.expected:,.0f} expected"
    yield "mismatch", f"{beyond} beyond shot noise ({statistic})"
    yield "precision", f"{quality.precision:.2%} on features of other circuits"
    yield "time", f"{quality.seconds:.1f} s to fit, {facts['chip_seconds']:,.1f} s on the chip"
    if record.profile.is_simulator:
        yield "note", "A simulator always follows its profile, so no run uses this record."
    elif record.simulated and record.run:
        yield "note", "The shots were simulated, so no run on a real chip uses this record."


def _show_history(device: str, image: str, as_json: bool) -> None:
    from photonqrc.calibration.history import calibration_history
    from photonqrc.report.history import plot_history

    history = calibration_history(device)
    plot_history(history, image)
    columns = ("good", "simulated", "shots", "mismatch", "precision", "file")
    times = history["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ").values.tolist()
    rows = list(zip(times, *(history[name].values.tolist() for name in columns), strict=True))
    titles = ("time", *columns)
    records = [dict(zip(titles, row, strict=True)) for row in rows]
    show({"plot": image, "records": records}, [titles, *rows, ("plot", image)], as_json)
