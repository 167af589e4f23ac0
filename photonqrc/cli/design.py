"""`photonqrc design`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from photonqrc.cli.common import (
    DeviceChoice,
    ExperimentName,
    Json,
    count_option,
    option,
    options_given,
    show,
)
from photonqrc.wording import printable

if TYPE_CHECKING:
    from photonqrc.spec.design import Design


def design(
    experiment: ExperimentName,
    out: Annotated[
        str, option("--out", "NEW.toml", "The experiment file to write, which run and plan take.")
    ],
    device: DeviceChoice = None,
    shots: Annotated[
        int | None,
        count_option("--shots", "Shots per input to design for. Default: the experiment's."),
    ] = None,
    vary: Annotated[
        str,
        option("--vary", "WHAT", "What to optimise: circuit, inputs (their encoding) or all."),
    ] = "all",
    goal: Annotated[str, option("--for", "GOAL", "What to maximise: score or capacity.")] = "score",
    features: Annotated[
        str, option("--features", "SET", "What you will train on: moments or patterns.")
    ] = "moments",
    steps: Annotated[
        int | None,
        count_option("--steps", "The maximum number of optimisation steps. Default: 500."),
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "N", "Use this random seed instead of the experiment's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Optimise a reservoir against shot noise, on a model of the device. Nothing is sent to it."""
    from photonqrc.planning import design as designing

    keys = options_given(device=device, shots=shots, steps=steps, seed=seed)
    found = designing.design(
        experiment, out, vary=vary, goal=goal, features=features, **keys
    ).design
    assert found is not None
    facts = found.model_dump(exclude={"settings", "rows_seen", "columns", "encoding", "seed"})
    show({"out": out} | facts, _rows(found, out), as_json)


def _rows(found: "Design", out: str) -> Iterator[tuple[Any, ...]]:
    from photonqrc.spec.design import MEASURE_TITLES

    yield f"at {found.shots:,} shots per input", "given", "designed"
    yield f"validation {MEASURE_TITLES[found.measure]}", found.before, found.after
    yield "mean photons", found.photons_before, found.photons_after
    if found.yield_before is not None:
        yield "kept shots per pulse", found.yield_before, found.yield_after
    yield ()
    yield "simulated from", f"{found.device}: {found.twin}"
    if found.improved:
        yield "parameters", f"{printable(found.parameters)}, in {found.best_step:,} steps"
    else:
        yield "kept as given", "no design did better on validation rows"
    yield "next", f"photonqrc run {shlex.quote(out)}"
    if found.features != "moments":
        yield "", f"and train with --features {found.features}"
