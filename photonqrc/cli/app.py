"""The `photonqrc` command."""

import sys
import warnings
from collections.abc import Callable

import typer

from photonqrc.cli import (
    bookkeeping,
    calibrate,
    capacity,
    characterize,
    compare,
    demo,
    design,
    devices,
    exclude,
    features,
    import_shots,
    info,
    plan,
    predict,
    report,
    reproduce,
    run,
    serve,
    sweep,
    train,
    validate,
)
from photonqrc.cli.common import tell
from photonqrc.cli.startup import spare_the_collector, with_xarray
from photonqrc.errors import PhotonQRCError

# Typer's exit code for Ctrl-C.
INTERRUPTED = 130
_RESUMES = "What was stored is safe: run the same command again to carry on."
AFTER_INTERRUPT = {
    **dict.fromkeys(("run", "demo", "sweep", "calibrate"), _RESUMES),
    "import": "An import makes its run only at the end, and starts afresh when run again.",
}

# Plain help starts in half the time, and plain tracebacks never show a local that holds a token.
app = typer.Typer(
    help="Run Gaussian boson samplers as reservoir computers. Start with: photonqrc demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "demo": (demo.demo, "Simulate the experiment of Wright and McMahon, and write a report."),
    "run": (run.run, "Take an experiment's shots, or only those that are still missing."),
    "import": (
        import_shots.import_shots,
        "Import shots or time tags that were recorded elsewhere.",
    ),
    "info": (info.info, "Show what a run holds, and check its integrity."),
    "note": (bookkeeping.note, "Add a dated note to a run."),
    "list": (bookkeeping.list_runs, "List the runs below a folder, with their notes."),
    "compare": (compare.compare, "Show what differs between runs, with a plot."),
    "export": (bookkeeping.export, "Write a run as one archive for publication."),
    "cancel": (run.cancel, "Cancel a run's pending jobs."),
    "exclude": (exclude.exclude, "Leave bad shots or a detector out of every analysis."),
    "features": (features.features, "Write a run's features as CSV."),
    "train": (train.train, "Fit and score a readout."),
    "predict": (predict.predict, "Apply a saved readout to another run."),
    "capacity": (capacity.capacity, "Measure a run's capacity."),
    "report": (report.report, "Write one HTML page about a run."),
    "design": (design.design, "Optimise a reservoir, so that it needs fewer shots."),
    "plan": (plan.plan, "Estimate how many shots a target score needs."),
    "sweep": (sweep.sweep, "Run and score each combination of an experiment's lists."),
    "reproduce": (reproduce.reproduce, "Make the paper's figures."),
    "characterize": (characterize.characterize, "Fit each source from a run's shots alone."),
    "calibrate": (calibrate.calibrate, "Probe a device, and fit a model of it (its twin)."),
    "validate": (validate.validate, "Test a run's shots against the device's model."),
    "serve": (serve.serve, "Serve a device to Strawberry Fields."),
    "devices": (devices.devices, "List the available device profiles."),
}
for name, (command, summary) in COMMANDS.items():
    app.command(name, short_help=summary)(command if name == "devices" else with_xarray(command))


def main() -> None:
    spare_the_collector()
    # A warning is a plain line, with no line of source code under it.
    warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
    try:
        app()
    except (PhotonQRCError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            tell(f"Interrupted. {AFTER_INTERRUPT.get(''.join(sys.argv[1:2]), '')}".strip())
        raise
