"""A chip in words, for `devices`, the report and notebooks. Options and addresses stay out."""

from collections.abc import Iterator, Sequence
from typing import Any

from photonqrc.spec.identity import beyond_nominal
from photonqrc.spec.parts import PARAMETERS
from photonqrc.spec.profile import DeviceProfile
from photonqrc.wording import counted


def chip_facts(chip: DeviceProfile) -> dict[str, Any]:
    return {
        "driver": chip.driver,
        "modes": chip.modes,
        "sources": chip.sources.kind,
        "detectors": "pixels" if any(chip.detectors.pixels) else chip.detectors.kind,
    }


def profile_rows(chip: DeviceProfile) -> Iterator[tuple[str, Any]]:
    """All that a profile says of its chip."""
    yield "driver", chip.driver
    yield "modes", chip.modes
    yield from optics_rows(chip).items()
    if chip.twin_of:
        yield "simulates", chip.twin_of
    yield "shots per second", f"{chip.shot_rate:,.10g}"


def optics_rows(chip: DeviceProfile) -> dict[str, str]:
    """What shapes a chip's shots, from its sources to its post-selection."""
    rows = {"interferometer": f"a mesh of {chip.n_phases} phases" if chip.mesh else "any unitary"}
    rows |= chip_rows(chip)
    if chip.loops:
        delays = ", ".join(map(str, chip.loops.delays))
        rows["interferometer"] = f"delay loops of {delays} time bins"
        rows["round-trip transmission"] = _span(chip.loops.transmission)
    if levels := chip.sources.squeezing_levels:
        rows["allowed squeezing"] = f"r = {' or '.join(f'{r:g}' for r in levels)}"
    if least := chip.detectors.min_photons:
        rows["post-selection"] = f"shots with a total count of {least} or more"
    return rows


def _span(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"


def light_rows(chip: DeviceProfile) -> list[tuple[str, str]]:
    """The kinds of its sources and detectors."""
    detectors = "click" if chip.detectors.kind == "click" else "number-resolving"
    if any(chip.detectors.pixels):
        detectors = "click, by pixel" + ("" if all(chip.detectors.pixels) else f", or {detectors}")
    noun = "source" if chip.single_photons else "squeezer"
    ports = f", at the ports {', '.join(map(str, chip.ports))}" * (chip.n_beams < chip.modes)
    sources = counted(chip.n_sources, f"{chip.sources.kind} {noun}") + ports
    return [
        ("sources", "1 squeezer, which sends a train of pulses" if chip.loops else sources),
        ("detectors", detectors),
    ]


def chip_rows(chip: DeviceProfile) -> list[tuple[str, str]]:
    """Its sources, detectors and imperfections."""
    imperfections = beyond_nominal(chip.imperfections())
    rows = [(PARAMETERS[key].label, _span(each)) for key, each in imperfections.items()]
    perfect = ("imperfections", "only the loss in the loops" if chip.loops else "none")
    return light_rows(chip) + (rows or [perfect])
