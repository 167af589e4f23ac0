"""Reading the text of a circuit, which comes from the network and is not trusted.

Blackbird's own parser follows `include`, runs loops and evaluates expressions. This one takes only
what Strawberry Fields writes for a compiled program: a header, then one gate per line.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from photonqrc.devices import xseries
from photonqrc.devices.xseries import Gate
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import MAX_R
from photonqrc.spec.profile import DeviceProfile

MAX_LINE = 2_000
#: `RemoteEngine.run` uses this option itself, yet writes it into the circuit.
_CLIENT_OPTION = "integer_overflow_protection"

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TARGET = re.compile(r"target (\w+) ?(?:\(([^()]*)\))?", re.ASCII)
_GATE = re.compile(r"(\w+) ?(?:\(([^()]*)\) ?)?\| ?(?:\[([\d, ]+)\]|([\d, ]+))", re.ASCII)

Line = tuple[int, str]


def read_script(
    text: str, profile: DeviceProfile, target: str | None, max_shots: int
) -> tuple[Circuits, int]:
    """The one circuit that `text` asks of the device, and its number of shots.

    With no `target`, the text may name any.
    """
    lines = _lines(text)
    _expect(lines, re.compile(r"name .+"), "name NAME")
    _expect(lines, re.compile(r"version 1\.0"), "version 1.0")
    named, options = _expect(lines, _TARGET, f"target {target} (shots=N)").groups("")
    if target not in (None, named):
        raise InputError(f"The circuit is for the target {named:.80}, and this is {target}.")
    shots = _shots(options, max_shots)
    setting = xseries.read_setting(xseries.layout(profile), [_gate(line) for line in lines])
    for name, allowed in xseries.allowed_values(profile).items():
        xseries.require_allowed(name, np.array([setting[name]]), allowed, xseries.CLIENT_TOLERANCE)
    return _for_device(profile, xseries.circuits_of(profile, [setting])), shots


def _lines(text: str) -> Iterator[Line]:
    """Each line that is not empty, with its number, less comments and extra spaces."""
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        words = " ".join(line.partition("#")[0].split())
        if len(words) > MAX_LINE:
            raise LimitError(f"Line {number} is past the limit of {MAX_LINE:,} characters.")
        if words:
            yield number, words


def _expect(lines: Iterator[Line], pattern: re.Pattern[str], form: str) -> re.Match[str]:
    words = next(lines, (0, ""))[1]
    if match := pattern.fullmatch(words):
        return match
    raise InputError(f'The header of the circuit has "{words:.80}" where "{form}" is expected.')


def _shots(options: str, max_shots: int) -> int:
    pairs = [option.partition("=")[::2] for option in options.replace(" ", "").split(",")]
    pairs = [(key, value) for key, value in pairs if key != _CLIENT_OPTION]
    if [key for key, _ in pairs] != ["shots"]:
        raise InputError(f'The target takes one option, (shots=N), and has "({options:.80})".')
    value = pairs[0][1]
    shots = float(value) if _NUMBER.fullmatch(value) else 0.0
    if shots > max_shots:
        raise LimitError(f"shots={value:.80} is past the limit of {max_shots:,} per job.")
    if shots < 1 or not shots.is_integer():
        raise InputError(f"shots={value:.80} is not a whole number of at least 1.")
    return int(shots)


def _gate(line: Line) -> Gate:
    number, words = line
    if match := _GATE.fullmatch(words):
        name, inside, bracketed, bare = match.groups("")
        arguments = [part.strip() for part in inside.split(",")] if inside.strip() else []
        modes = [part.strip() for part in (bracketed or bare).split(",")]
        if all(map(_NUMBER.fullmatch, arguments)) and all(map(str.isdigit, modes)):
            return Gate(name, tuple(map(float, arguments)), tuple(map(int, modes)))
    raise InputError(
        f'Line {number}, "{words:.80}", is not a gate with plain numbers, such as '
        '"MZgate(0.5, 1.2) | [0, 1]". Includes, variables, loops and expressions are not taken.'
    )


def _for_device(profile: DeviceProfile, circuits: Circuits) -> Circuits:
    """With the nearest allowed squeezing, and in the form that the device is set by."""
    squeezing = circuits.squeezing.clip(0, MAX_R)
    if profile.sources.squeezing_levels:
        levels = np.array(profile.sources.squeezing_levels)
        squeezing = levels[abs(squeezing[..., None] - levels).argmin(axis=-1)]
    return xseries.as_set_on(profile, replace(circuits, squeezing=squeezing))
