"""What the shots of a chip with loops stand for, as facts and in words."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from photonqrc.model.encodings.choice import BUILT_IN
from photonqrc.model.encodings.pulses import circuit_of
from photonqrc.model.loops import LoopCircuit
from photonqrc.spec.identity import structure_of
from photonqrc.spec.setup import Setup

#: Past this share, a longer window would give noticeably other features.
LARGE_SHARE = 0.05


def loop_facts(setup: Setup) -> dict[str, Any] | None:
    """None without loops. `older_share` is None where only the user's code knows their settings."""
    profile, circuits, series = setup.record.profile, setup.circuits, setup.examples.series
    if profile.loops is None or circuits is None:
        return None
    circuit = circuit_of(profile, setup.encoder.state if setup.encoder else {})
    pulses, coherent = circuits.squeezing.shape[1], circuits.displacement is not None
    if circuit is None:  # The user's own code may have kept the settings that it was offered.
        offered = (LoopCircuit.of(profile, seed) for seed in (setup.record.seed, None))
        sent = np.asarray(circuits.transfer)
        circuit = next((c for c in offered if abs(c.transfer(pulses) - sent).max() < 1e-12), None)
    return {
        "delays": list(profile.loops.delays),
        "transmission": structure_of(profile.loops)["loops.transmission"],
        "splitters": circuit and circuit.splitters.tolist(),
        "phases": circuit and circuit.phases.tolist(),
        "pulses": pulses,
        "signals": len(series.signals) if series else None,
        "older_share": circuit and float(circuit.older_share(coherent)[pulses]),
        "share_of": "amplitude" if coherent else "light",
    }


def loop_rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if (steps := facts["provenance"].get("steps")) and facts["origin"] == "imported":
        serves = "one step" if steps["independent"] else "every step, so steps are not independent"
        yield "a shot", f"has {steps['bins_per_shot']:,} time bins, and serves {serves}"
    if not (loops := facts["loops"]):
        return
    delays, kept = (", ".join(f"{v:g}" for v in loops[key]) for key in ("delays", "transmission"))
    yield "loops", f"delays {delays}; round-trip transmission {kept}"
    if facts["origin"] != "imported":
        replayed = f"each replays {loops['pulses']:,} pulses into empty loops"
        yield "a shot", f"{replayed}, and detects the last {facts['modes']} time bins"
    if (loops["signals"] or 0) > 1 and facts["encoding"] in BUILT_IN:
        yield "a pulse", f"carries one weighted sum of its step's {loops['signals']} signals"
    if (share := loops["older_share"]) is None:
        yield "older pulses", "not bounded: only your own code knows the splitters and phases"
    else:
        advice = ". A longer window would include them" * (share > LARGE_SHARE)
        whole = f"of a time bin's {loops['share_of']} in an unbroken train"
        yield "older pulses", f"at most {_rounded_up(100 * share)}% {whole}{advice}"


def _rounded_up(value: float) -> str:
    """To two digits, so that what is shown is still a bound."""
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal_from_float(value)):g}"
