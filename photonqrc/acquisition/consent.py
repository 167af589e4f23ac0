"""Asking before chip time is spent."""

import sys
from contextlib import suppress

from rich.console import Console

from photonqrc.acquisition.schedule import Request
from photonqrc.devices.contract import Description
from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile
from photonqrc.wording import counted, duration


class Declined(InputError):
    """The user said no, or could not be asked."""


class Consent:
    """One answer covers a command: its jobs, and those that replace failed or short ones."""

    def __init__(self, profile: DeviceProfile, description: Description, yes: bool) -> None:
        self._profile = profile
        self._description = description
        self._yes = yes
        self._given = description.repeatable

    def obtain(self, blocks: Request) -> None:
        if self._given or not len(blocks):
            return
        jobs = -(-len(blocks) // self._description.circuits_a_job)
        shots = int(blocks.shots.sum())
        chip_time = duration(shots / self._profile.shot_rate)
        cost = (
            f"This sends {counted(jobs, 'job')} and {counted(shots, 'shot')} to device "
            f'"{self._profile.name}": {chip_time} of chip time, not counting time in queues.'
        )
        if self._yes:
            print(cost, file=sys.stderr)
        elif _answer(cost).strip().lower() not in ("y", "yes"):
            raise Declined("Nothing was sent.")
        self._given = True


def _answer(cost: str) -> str:
    question = f"{cost}\nGo ahead? [y/N] "
    if Console().is_jupyter:
        # A notebook that is run by a script has nobody to ask.
        with suppress(NotImplementedError, EOFError):
            return input(question)
    elif sys.stdin and sys.stdin.isatty():
        print(question, end="", file=sys.stderr, flush=True)
        return sys.stdin.readline()
    raise Declined(
        f"{cost}\nThere is no terminal to ask on, so nothing was sent. "
        "Add --yes (in Python, yes=True) to go ahead, or try it with --dry-run."
    )
