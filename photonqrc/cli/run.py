"""`photonqrc run` and `photonqrc cancel`."""

from typing import Annotated

import typer

from photonqrc.cli.common import (
    DeviceChoice,
    DryRun,
    ExcludeMode,
    ExperimentName,
    Found,
    Json,
    NoWatch,
    ResubmitUnknown,
    RunPath,
    SameChip,
    SchedulerAddress,
    Yes,
    count_option,
    job_ids,
    option,
    show,
)


def run(
    experiment: ExperimentName,
    out: Annotated[
        str | None,
        option(
            "--out", "RUN", "Where to store the run. Default: the experiment's name with .zarr."
        ),
    ] = None,
    device: DeviceChoice = None,
    shots: Annotated[
        int | None, count_option("--shots", "Shots per input, including those already stored.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    detach: Annotated[
        bool,
        typer.Option(
            "--detach", help="Send the jobs and exit. Run the command again to collect them."
        ),
    ] = False,
    same_chip: SameChip = False,
    resubmit_unknown: ResubmitUnknown = False,
    found: Found = None,
    exclude_mode: ExcludeMode = None,
    no_watch: NoWatch = False,
    scheduler: SchedulerAddress = None,
    as_json: Json = False,
) -> None:
    """Acquire an experiment's shots. If you run it again, it collects only what is missing."""
    from photonqrc.acquisition.acquire import acquire
    from photonqrc.acquisition.status import run_info, summary_rows

    acquired = acquire(
        experiment,
        out,
        device=device,
        shots=shots,
        dry_run=dry_run,
        yes=yes,
        detach=detach,
        same_chip=same_chip,
        resubmit_unknown=resubmit_unknown,
        found=job_ids(found),
        watch=not no_watch,
        exclude_modes=exclude_mode or (),
        scheduler=scheduler,
    )
    facts = run_info(acquired, verify=False) | {"shots_new": acquired.shots_new}
    show(facts, [*summary_rows(facts), ("new shots", acquired.shots_new)], as_json)


def cancel(
    run: RunPath,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Abandon jobs that cannot be stopped or collected.")
    ] = False,
    device: Annotated[
        str | None, option("--device", "DEVICE", "The chip's profile, if its address has changed.")
    ] = None,
    same_chip: SameChip = False,
    as_json: Json = False,
) -> None:
    """Cancel a run's pending jobs, and store the shots of any that have finished."""
    from photonqrc.acquisition.cancel import cancel_jobs

    ends = cancel_jobs(run, abandon=abandon, device=device, same_chip=same_chip)._asdict()
    show(ends, [(end.replace("_", " "), jobs) for end, jobs in ends.items()], as_json)
