"""`photonqrc demo`."""

from pathlib import Path
from typing import Annotated

import typer

from photonqrc.cli.common import Json, print_json, print_table, tell
from photonqrc.cli.train import summary


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the run and its report.")
    ] = Path("photonqrc-demo"),
    as_json: Json = False,
) -> None:
    """Run the paper's experiment on a simulator: shots, readout, capacity and a report."""
    tell("Simulating the paper's experiment. The first time, compiling takes most of the wait.")
    from photonqrc.acquisition.acquire import acquire
    from photonqrc.analysis.capacity.memory import memory_capacity
    from photonqrc.analysis.readout.score_table import SCORES_EXPLAINED, score_rows
    from photonqrc.analysis.readout.train import train
    from photonqrc.outputs import check_output
    from photonqrc.report.page import write_report
    from photonqrc.spec.lookup import BUILTIN

    check_output(out / "report.html", "report")
    run = acquire(BUILTIN / "runs" / "paper.toml", out / "paper.zarr")
    readout = train(run, method="pinv")
    memory = memory_capacity(run)
    report = write_report(run, out / "report.html", method="pinv")
    if as_json:
        capacity = {name: memory[name] for name in ("bits", "bound_bits", "memorized", "shots")}
        print_json(summary(readout) | {"capacity": capacity, "run": run.path, "report": report})
        return
    typer.echo(
        f"{run.profile.modes} modes, {len(run.examples):,} inputs, {readout.attrs['shots']:,} "
        "simulated shots per input, and the paper's readout (pinv).\n"
    )
    print_table(score_rows(readout.sel(split=["test"])))
    typer.echo(
        f"\n{SCORES_EXPLAINED}\nThat error varies a hundredfold between seeds, and a typical seed "
        "does no better than zero.\n`photonqrc reproduce fig3a` shows several seeds, and a "
        "stronger reading of the paper's ELM.\n"
    )
    bits = (
        f"{memory['bits'].item():.1f} bits at {memory['shots'].item():,.0f} shots, "
        f"under the bound W = {memory['bound_bits'].item():.0f} bits"
    )
    print_table([("memory capacity", bits), ("run", run.path), ("report", report)])
