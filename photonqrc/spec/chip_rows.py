"""A chip in words, for `devices`, the report and notebooks. Options and addresses stay out."""

from collections.abc import Iterator, Sequence
from typing import Any

from photonqrc.spec.identity import beyond_nominal
from photonqrc.spec.parts import PARAMETERS
from photonqrc.spec.profile import DeviceProfile


def chip_facts(chip: DeviceProfile) -> dict[str, Any]:
    return {
        "driver": chip.driver,
        "modes": chip.modes,
        "sources": chip.sources.kind,
        "detectors": "pixels" if any(chip.detectors.pixels) else chip.detectors.kind,
    }


def profile_rows(chip: DeviceProfile) -> Iterator[tuple[str, Any]]:
    """All that a profile says of its chip."""
    interferometer = f"a mesh of {chip.n_phases} phases" if chip.mesh else "any unitary"
    if chip.loops:
        interferometer = f"delay loops of {', '.join(map(str, chip.loops.delays))} time bins"
    rows = chip_facts(chip) | {"interferometer": interferometer} | dict(chip_rows(chip))
    if chip.loops:
        rows["sources"] = "one, which sends a train of pulses"
        rows["round-trip transmission"] = _span(chip.loops.transmission)
    yield from rows.items()
    if levels := chip.sources.squeezing_levels:
        yield "allowed squeezing", f"r = {' or '.join(f'{r:g}' for r in levels)}"
    if least := chip.detectors.min_photons:
        yield "post-selection", f"a total count of {least} or more"
    if chip.twin_of:
        yield "simulates", chip.twin_of
    yield "shots per second", f"{chip.shot_rate:,.10g}"


def _span(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"


def chip_rows(chip: DeviceProfile) -> list[tuple[str, str]]:
    detectors = "click" if chip.detectors.kind == "click" else "number-resolving"
    if any(chip.detectors.pixels):
        detectors = "click, by pixel" + ("" if all(chip.detectors.pixels) else f", or {detectors}")
    ports = f", at the ports {', '.join(map(str, chip.ports))}" * (chip.n_beams < chip.modes)
    sources = f"{chip.n_sources} {chip.sources.kind}{ports}"
    imperfections = beyond_nominal(chip.imperfections())
    return [
        ("sources", f"one, of {chip.n_sources} pulses in a shot" if chip.loops else sources),
        ("detectors", detectors),
        *((PARAMETERS[key].label, _span(each)) for key, each in imperfections.items()),
        *(
            []
            if imperfections
            else [("imperfections", "none" + " but the loops' loss" * bool(chip.loops))]
        ),
    ]
