"""What the watch has found, and how it says so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import NamedTuple

from photonqrc.acquisition.health.readings import Reading
from photonqrc.errors import DeviceError
from photonqrc.spec.remarks import time_text

#: The log likelihood ratio of a block that plainly has a fault. Its negative: plainly has none.
PLAIN = 10.0


class RunStopped(DeviceError):
    """The count rates showed a fault of the chip, so the run was stopped.

    All shots are stored, and the bad ones are excluded. Repair the chip and call `acquire` again,
    or pass `watch=False` to go on as it is. Code that catches `DeviceError` catches this too:

    >>> issubclass(qrc.RunStopped, qrc.DeviceError)
    True
    """


@dataclass(frozen=True, eq=False)
class Fault:
    #: A clause, such as "detector 3 went silent".
    what: str
    #: The rates that show it.
    figures: str
    #: The detectors at fault; none if it is the light.
    modes: tuple[int, ...] = ()
    #: The blocks that have it so far, oldest first.
    readings: Sequence[Reading] = ()
    #: The log likelihood ratio that a block has it. None if it lay within one block.
    evidence: Callable[[Reading], float] | None = None
    #: Whether the rates went up.
    is_rise: bool = False


class Doubt(NamedTuple):
    fault: Fault
    #: Whether a healthy chip is ruled out. If not, more shots will tell.
    is_sure: bool


def detectors(modes: Sequence[int]) -> str:
    *others, last = map(str, modes)
    return f"detectors {', '.join(others)} and {last}" if others else f"detector {last}"


def job_of(reading: Reading, role: str) -> str:
    circuit = f"{'input' if role == 'data' else f'{role} circuit'} {reading.circuit}"
    sent = time_text(reading.sent.astimezone(UTC).replace(microsecond=0))
    return f"the job sent at {sent} ({circuit}, id {reading.job_id})"


def onset(readings: Sequence[Reading], evidence: Callable[[Reading], float]) -> int:
    """The place of the earliest reading that may well have the fault that the last ones show."""
    first, total, best = len(readings) - 1, 0.0, 0.0
    for place in reversed(range(len(readings))):
        total += evidence(readings[place])
        best = max(best, total)
        # Taking a doubtful block again costs less than keeping a bad one.
        if total > best - 4:
            first = place
        elif total < best - 2 * PLAIN:
            break
    return first
