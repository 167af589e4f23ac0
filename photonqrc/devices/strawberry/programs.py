"""Circuits as Strawberry Fields programs, and what a served specification allows them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from photonqrc.arrays import Floats
from photonqrc.devices import xseries
from photonqrc.devices.strawberry.library import import_strawberryfields
from photonqrc.devices.xseries import Allowed, Gate
from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile


def build_program(
    profile: DeviceProfile, parameters: Mapping[str, Floats], circuit: int, name: str
) -> Any:
    sf = import_strawberryfields()
    program = sf.Program(profile.modes, name=name)
    for gate in xseries.layout(profile):
        # Python's own floats: NumPy's would be written into the circuit as their repr.
        values = [
            float(parameters[a][circuit]) if isinstance(a, str) else a for a in gate.arguments
        ]
        program.append(getattr(sf.ops, gate.name)(*values), gate.modes)
    return program


@contextmanager
def strict_options() -> Iterator[dict[str, Any]]:
    """Options for Xstrict, the one compiler that leaves the phases as they are."""
    compiler = import_strawberryfields().compilers.Xstrict
    # A compiler would otherwise hold on to its first layout for the life of the process.
    compiler.reset_circuit()
    try:
        yield {"compiler": compiler.short_name}
    finally:
        compiler.reset_circuit()


def compiled_gates(
    profile: DeviceProfile, parameters: Mapping[str, Floats], circuit: int, device: Any
) -> list[Gate]:
    """The gates of a circuit compiled for an `sf.Device`, as they are written out for a server."""
    with strict_options() as options:
        program = build_program(profile, parameters, circuit, "trial")
        compiled = program.compile(device=device, **options)
    return _gates(import_strawberryfields().io.to_blackbird(compiled))


def _gates(script: Any) -> list[Gate]:
    return [
        Gate(
            operation["op"],
            tuple(a if isinstance(a, int | float) else str(a) for a in operation.get("args", ())),
            tuple(map(int, operation["modes"])),
        )
        for operation in script.operations
    ]


def served_values(profile: DeviceProfile, device: Any) -> list[tuple[str, Allowed]]:
    """What an `sf.Device` allows each of our parameters, whatever its own layout calls them."""
    import blackbird

    if isinstance(device.modes, int) and device.modes != profile.modes:
        raise InputError(f"It has {device.modes} modes, and the profile has {profile.modes}.")
    if not device.layout:
        raise InputError("Its specification has no layout.")
    served = _gates(blackbird.loads(device.layout))
    ranges = device.gate_parameters or {}
    limits: list[tuple[str, Allowed]] = []
    for ours, theirs in xseries.pair_gates(xseries.layout(profile), served):
        for name, slot in zip(ours.arguments, theirs.arguments, strict=True):
            if isinstance(name, str) and not isinstance(slot, str):
                limits.append((name, [slot]))
            elif isinstance(name, str) and slot in ranges:
                limits.append((name, [[each.x, each.y] for each in ranges[slot].ranges]))
            elif not isinstance(slot, str) and slot != name:
                raise InputError(f"Its {theirs} is not the X8 family's {ours}.")
    return limits
