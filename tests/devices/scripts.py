"""An X8 circuit as text, written without the code under test."""

PHASES = [0.5 * k for k in range(1, 13)]


def script(shots=10, phases=PHASES):
    lines = ["name example", "version 1.0", f"target X8_01 (shots={shots})", ""]
    lines += [f"S2gate({r}, 0.0) | [{i}, {i + 4}]" for i, r in enumerate((1, 0, 1, 0))]
    for k, top in enumerate((0, 2, 1, 0, 2, 1)):
        gate = f"MZgate({phases[2 * k]}, {phases[2 * k + 1]})"
        lines += [f"{gate} | [{mode}, {mode + 1}]" for mode in (top, top + 4)]
    lines += [f"Rgate(0) | [{mode}]" for mode in range(8)]
    return "\n".join([*lines, "MeasureFock() | [0, 1, 2, 3, 4, 5, 6, 7]", "#end"])
