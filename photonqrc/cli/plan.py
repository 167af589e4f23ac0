"""`photonqrc plan`."""

import math
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.capacity import summary
from photonqrc.cli.common import (
    DeviceChoice,
    ExperimentName,
    Features,
    Json,
    MaxOrder,
    NFeatures,
    print_table,
    show,
)
from photonqrc.wording import duration, printable

if TYPE_CHECKING:
    import xarray as xr

TITLES = {
    "r2": "test R^2",
    "nmse": "test relative error (the paper's)",
    "accuracy": "test accuracy",
    "bits": "memory capacity (bits)",
    "resolvable": "resolvable capacity",
}


def _target(measure: str) -> Any:
    return typer.Option(f"--{measure}", metavar="X", help=f"The {TITLES[measure]} to reach.")


def plan(
    experiment: ExperimentName,
    device: DeviceChoice = None,
    r2: Annotated[float | None, _target("r2")] = None,
    nmse: Annotated[float | None, _target("nmse")] = None,
    accuracy: Annotated[float | None, _target("accuracy")] = None,
    bits: Annotated[float | None, _target("bits")] = None,
    resolvable: Annotated[float | None, _target("resolvable")] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"With no target, show this measure against shots: {', '.join(TITLES)}.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="How to fit the readout, as in train. Default: ridge."),
    ] = None,
    features: Features = "moments",
    n_features: NFeatures = None,
    max_order: MaxOrder = None,
    design: Annotated[
        bool, typer.Option("--design", help="Also say how many shots a design would save.")
    ] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The random seed of the simulated shots.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Simulate how many shots a target score or capacity needs. Nothing is sent to the device."""
    from photonqrc.planning import plan as planning

    result = planning.plan(
        experiment,
        device=device,
        r2=r2,
        nmse=nmse,
        accuracy=accuracy,
        bits=bits,
        resolvable=resolvable,
        measure=measure,
        method=method,
        features=features,
        n_features=n_features,
        max_order=max_order,
        design=design,
        seed=seed,
    )
    facts = {"measure": result.attrs["measure"]} | summary(result)
    # Shots are floats in the result so that they can be NaN, but --shots wants them whole.
    counts = (name for name in facts if name.startswith("shots"))
    facts |= {name: int(result[name]) for name in counts if math.isfinite(result[name])}
    show(facts, _curve_rows(result), as_json)
    if not as_json:
        typer.echo()
        print_table([*_answer_rows(result), *_design_rows(result, experiment, device)])


def _curve_rows(result: "xr.Dataset") -> Iterator[list[Any]]:
    title = TITLES[result.attrs["measure"]]
    chip_time = f"chip time on {result.attrs['device']}"
    designed = ["curve_designed"] if "saving" in result else []
    yield ["shots per input", title, "95% of runs", chip_time, *["designed"] * len(designed)]
    names = ("at_shots", "curve", "curve_low", "curve_high", "curve_chip_seconds")
    columns = (result[name].values for name in (*names, *designed))
    for shots, value, low, high, seconds, *more in zip(*columns, strict=True):
        yield [shots, value, f"{printable(low)} to {printable(high)}", duration(seconds), *more]
    yield ["exact", result["limit"], *(["", "", result["limit_designed"]] if designed else [])]


def _design_rows(
    result: "xr.Dataset", experiment: str, device: str | None
) -> Iterator[tuple[str, Any]]:
    if "saving" not in result:
        yield "with a design", "add --design to see how many shots that would save"
        return
    target = f"{TITLES[result.attrs['measure']]} {printable(result['design_target'])}"
    typical, saving = float(result["shots_typical_designed"]), float(result["saving"])
    if not math.isfinite(typical):
        yield "with a design", f"no number of shots reaches {target}"
        return
    fewer = f", {float(f'{saving:.2g}'):,g} times fewer" if saving > 1.05 else ", which is no fewer"
    chance = f"half of runs reach {target} at {typical:,.0f} shots per input"
    yield "with a design", chance + fewer * math.isfinite(saving)
    if math.isfinite(result["shots_designed"]):
        yield "", f"97.5% of runs reach it at {int(result['shots_designed']):,}"
    if "saving_in_pulses" in result and math.isfinite(saving):
        share = 100 / float(result["saving_in_pulses"])
        yield "", f"with the design's yield, half of runs take {share:.3g}% of the pulses"
    command = ["photonqrc", "design", experiment, "--shots", str(int(result["design_shots"]))]
    command += ["--seed", str(result.attrs["design_seed"])]
    command += ["--device", device] if device else []
    command += [] if "method" in result.attrs else ["--for", "capacity"]
    command += [] if result.features == "moments" else ["--features", result.features]
    yield "to design it", shlex.join([*command, "--out", "NEW.toml"])


def _answer_rows(result: "xr.Dataset") -> Iterator[tuple[str, Any]]:
    from photonqrc.spec.experiment import MAX_SHOTS

    yield "simulated from", result.attrs["twin"]
    if "overall_yield" in result:
        share = f"{100 * float(result['overall_yield']):.3g}% of pulses"
        yield "yield", f"{share} give {result.min_photons} or more counts, and are kept as shots"
    if "target" not in result:
        return
    yield "target", f"{TITLES[result.attrs['measure']]} {float(result['target']):.12g}"
    typical = float(result["shots_typical"])
    if result["reachable"]:
        yield "shots per input", f"{int(result['shots']):,}, with which 97.5% of runs reach it"
        yield "a run then gives", f"{printable(result['low'])} to {printable(result['high'])}"
        yield "total shots", f"{int(result['shots_total']):,} for {int(result['inputs']):,} inputs"
        if "pulses_total" in result:
            yield "total pulses", f"{float(result['pulses_total']):.3g}"
        yield "chip time", f"{duration(float(result['chip_seconds']))}, not counting time in queues"
    else:
        does = "is sure to reach" if math.isfinite(typical) else "reaches"
        exact = f"exact features give {printable(result['limit'])}"
        yield "shots per input", f"no number of shots up to {MAX_SHOTS:.0e} {does} it; {exact}"
    if math.isfinite(typical):
        yield "half of runs need", f"{typical:,.0f} shots per input"
