"""Delay loops as a transfer matrix from pulses to time bins, and how far back they remember.

In time bin t, a loop's splitter meets the pulse x and the light b that returns from the loop:

    out[t] = i s x[t] + c b[t]        z[t] = c x[t] + i s b[t]        b[t + delay] = √η e^{iφ} z[t]

where c² = 1 − s² is the splitter's share. This is Strawberry Fields' BSgate(θ, π/2) with c = cos θ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arguments import whole_number
from photonqrc.arrays import Complexes, Floats
from photonqrc.errors import InputError, LimitError
from photonqrc.seeds import stream
from photonqrc.spec.identity import shown, structure_of
from photonqrc.spec.parts import MAX_MODES, Loops
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile

MAX_PULSES = MAX_MODES
#: The default window leaves this share of a time bin's light to older pulses.
OLDER_SHARE = 0.01
#: The past is followed until the loops hold less power than this, or for this many amplitudes.
_EMPTY, _MOST_AMPLITUDES = 1e-20, 2_000_000


class Loop(NamedTuple):
    """One loop. Each array is (time bin, 1)."""

    delay: int
    c: Floats
    s: Floats
    #: √η e^{iφ} for the light that enters the loop in this time bin.
    gain: Complexes

    def forward(self, x: Complexes) -> tuple[Complexes, Complexes]:
        """`out` and b, for amplitudes x shaped (time bin, any)."""
        return _passed(x, self.c, self.s, np.roll(self.gain, self.delay, axis=0), self.delay)

    def backward(self, weights: Complexes) -> tuple[Complexes, Complexes]:
        """The weights of x and of z in Σ weights · out. Light runs the same way in reverse."""
        flipped = (values[::-1] for values in (weights, self.c, self.s, self.gain))
        x, z = _passed(*flipped, self.delay)  # type: ignore[call-arg, arg-type]
        return x[::-1], z[::-1]


def _passed(
    x: Complexes, c: Floats, s: Floats, gain: Complexes, delay: int
) -> tuple[Complexes, Complexes]:
    """b[t] = gain[t] (c x + i s b)[t − delay], summed over twice as many round trips each pass."""
    b, again = np.zeros(x.shape, complex), np.zeros(gain.shape, complex)
    b[delay:] = gain[delay:] * (c * x)[:-delay]
    again[delay:] = gain[delay:] * 1j * s[:-delay]
    while delay < len(x):
        b[delay:] += again[delay:] * b[:-delay]
        again[delay:] = again[delay:] * again[:-delay]
        delay *= 2
    return np.asarray(1j * s * x + c * b, complex), b


@dataclass(frozen=True, eq=False)
class LoopCircuit:
    """The loops of a chip, with a value for every setting."""

    loops: Loops
    #: How many of the last time bins are detected.
    modes: int
    #: (loop, time bin of a period), as are the phases.
    splitters: Floats
    phases: Floats

    @classmethod
    def of(cls, profile: DeviceProfile, seed: int | None = None) -> Self:
        """Free splitters are 50:50. Free phases are drawn from `seed`, or are 0 without one."""
        if (loops := profile.loops) is None:
            raise InputError(f'Device "{profile.name}" has no [loops]. Try "loops-sim".')
        splitters, phases = loops.fixed("splitters"), loops.fixed("phases")
        if splitters is None:
            splitters = np.full(loops.shape, 0.5)
        if phases is None:
            phases = np.zeros(loops.shape)
            if seed is not None:
                phases = stream(seed, "loop phases").uniform(0, 2 * np.pi, loops.shape)
        return cls(loops, profile.modes, splitters, phases)

    def place_in_period(self, pulses: int) -> Any:
        """(time bin,): which of a loop's settings holds. The last meets the newest pulse."""
        return np.arange(-pulses, 0) % self.splitters.shape[1]

    def unrolled(self, pulses: int) -> list[Loop]:
        place = self.place_in_period(pulses)
        shares, phases = self.splitters[:, place, None], self.phases[:, place, None]
        gains = np.sqrt(self.loops.transmission)[:, None, None] * np.exp(1j * phases)
        return list(map(Loop, self.loops.delays, np.sqrt(shares), np.sqrt(1 - shares), gains))

    def traced_back(self, pulses: int) -> Iterator[tuple[Loop, Complexes, Complexes, Complexes]]:
        """Each loop from the last, with the weights (time bin, mode) of its `out`, z and x."""
        out = np.eye(pulses, self.modes, self.modes - pulses, dtype=complex)
        for loop in reversed(self.unrolled(pulses)):
            x, z = loop.backward(out)
            yield loop, out, z, x
            out = x

    def transfer(self, pulses: int) -> Complexes:
        """(mode, pulse): from pulses that meet empty loops to the last time bins, oldest first."""
        *_, (_, _, _, x) = self.traced_back(pulses)
        return np.ascontiguousarray(x.T)

    def older_share(self, coherent: bool = False) -> Floats:
        """(window,): a bound on what a time bin would get from all pulses before each window.

        It is the share of the bin's light, Σ_older |T|² / Σ |T|², if all pulses are equally bright.
        Displacements add in amplitude, so for `coherent` pulses it is Σ_older |T| / Σ |T|. The past
        is summed until the loops are empty. They are passive, so what they still hold bounds the
        power from before that.
        """
        history = 2 * MAX_PULSES
        while True:
            held = np.zeros(self.modes)
            for loop, out, z, x in self.traced_back(history):  # noqa: B007 - the last x is T
                held += (abs((loop.c * out + 1j * loop.s * z)[: loop.delay]) ** 2).sum(axis=0)
            if held.max() < _EMPTY or 4 * history * self.modes > _MOST_AMPLITUDES:
                break
            history *= 4
        if coherent and held.max() >= _EMPTY:
            return np.ones(MAX_PULSES + 1)
        older = np.cumsum(abs(x) ** (1 if coherent else 2), axis=0)[::-1] + held
        shares = older[: MAX_PULSES + 1] / older[0].clip(1e-300)
        return np.asarray(shares.max(axis=1).clip(max=1))


def steps_without_loops(profile: DeviceProfile, window: int) -> int:
    """How many of the last steps the features would see with no loop to carry the past."""
    return window if profile.loops is None else min(window, profile.modes)


def default_window(profile: DeviceProfile, coherent: bool = False) -> int:
    """The fewest steps that leave `OLDER_SHARE` to older pulses. It does not depend on a seed."""
    too_short = int((LoopCircuit.of(profile).older_share(coherent) > OLDER_SHARE).sum())
    return min(max(too_short, profile.modes), MAX_PULSES)


def require_pulses(profile: DeviceProfile, pulses: int) -> None:
    if pulses < profile.modes:
        raise InputError(
            f'Device "{profile.name}" detects its last {profile.modes} time bins, and a window of '
            f"{pulses} would send no light into the first of them. Give a window of at least "
            f"{profile.modes} steps. The loops remember about {default_window(profile):,}."
        )
    if pulses > MAX_PULSES:
        raise LimitError(
            f"A window of {pulses:,} pulses is past the limit of {MAX_PULSES:,}. The loops of "
            f'"{profile.name}" remember about {default_window(profile):,}.'
        )


def require_same_loops(ran_on: DeviceProfile, device: DeviceProfile) -> None:
    """Circuits hold their loops, loss included, so they say nothing of a chip with other loops."""
    before, now = (structure_of(each.loops) for each in (ran_on, device))
    for key in before:
        if before[key] != now[key]:
            raise InputError(
                f'The run has {key} = {shown(before[key])}, and device "{device.name}" has '
                f"{shown(now[key])}. Name a device with the same loops."
            )


def require_loop_transfer(profile: DeviceProfile, transfer: Complexes) -> None:
    """Refuse a matrix that these loops cannot give. With free settings, only causality tells."""
    pulses, circuit = transfer.shape[-1], LoopCircuit.of(profile)
    require_pulses(profile, pulses)
    if circuit.loops.is_fixed:
        gap, fault = transfer - circuit.transfer(pulses), "is not that of its splitters and phases"
    else:
        gap, fault = np.triu(transfer, pulses - profile.modes + 1), "leads light back in time"
    if abs(gap).max(initial=0) > 1e-9:
        raise InputError(
            f'Device "{profile.name}" has delay loops, and this transfer matrix {fault}. Take it '
            "from photonqrc.loop_transfer(device, pulses), or use a profile without [loops]."
        )


def loop_transfer(
    device: DeviceLike,
    pulses: int,
    *,
    splitters: ArrayLike | None = None,
    phases: ArrayLike | None = None,
) -> Complexes:
    """The transfer matrix (mode, pulse) of a chip with loops, with the loops' loss.

    It leads from `pulses` pulses to the last `modes` time bins, both oldest first. `splitters` and
    `phases` are given as in `[loops]`. Those that neither they nor the profile set are 0.5 and 0.

    >>> chip = {"driver": "simulator", "modes": 1, "loops": {"delays": 1}}
    >>> abs(qrc.loop_transfer(chip, 3)) ** 2
    array([[0.125, 0.25 , 0.5  ]])
    """
    profile = load_profile(device)
    loops = LoopCircuit.of(profile).loops
    given = {key: a for key, a in (("splitters", splitters), ("phases", phases)) if a is not None}
    for key in given:
        if getattr(loops, key) is not None:
            raise InputError(f'The profile of "{profile.name}" fixes its {key}. Leave {key} out.')
    require_pulses(profile, pulses := whole_number("pulses", pulses))
    return LoopCircuit.of(profile.changed(loops=loops.changed(**given))).transfer(pulses)
