"""Asking before chip time is spent."""

import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
from rich.console import Console

from photonqrc.acquisition.bill import Bill
from photonqrc.acquisition.schedule import Request
from photonqrc.devices.contract import Description, Refused
from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile
from photonqrc.wording import counted, duration


class Declined(InputError):
    """The user said no, or could not be asked."""


class PastLimit(Declined):
    """A job could bill more than the user agreed to."""


class Consent:
    """One answer covers a command: its jobs, and those that replace failed or short ones.

    Where shots are billed, it covers no more than the most that was shown.
    """

    def __init__(self, profile: DeviceProfile, description: Description, yes: bool) -> None:
        self._profile = profile
        self._description = description
        self._yes = yes
        self._given = description.repeatable
        #: The run's jobs so far, once there is a run.
        self.bill = Bill()
        self._limit = 0

    def obtain(self, blocks: Request) -> Request:
        """The blocks as they may be sent: a top-up's caps are cut to what is left of the limit."""
        if not len(blocks):
            return blocks
        if self._description.unavailable:
            raise Refused(self._description.unavailable)
        if not self._given:
            limit = max(self.bill.most + blocks.most_billed, self.bill.agreed_before)
            self._ask(blocks, limit - self.bill.most)
            self._given, self._limit = True, limit
        left, billing = self._limit - self.bill.most, self._description.billing
        if billing is None or blocks.max_billed is None or blocks.most_billed <= left:
            return blocks
        least = replace(
            blocks, max_billed=np.minimum(billing.caps(blocks.shots), blocks.max_billed)
        )
        if least.most_billed > left:
            raise PastLimit(
                f"Another job could take the billed shots past the {self._limit:,} that were "
                "agreed to, so it was not sent: jobs have failed, or the chip keeps fewer shots "
                "than was expected. What arrived is stored. Run the same command again to see "
                "what the rest may cost."
            )
        assert least.max_billed is not None
        share = (left - least.most_billed) / (blocks.most_billed - least.most_billed)
        spare = (share * (blocks.max_billed - least.max_billed)).astype(np.int64)
        return replace(blocks, max_billed=least.max_billed + spare)

    def _ask(self, blocks: Request, most_billed: int) -> None:
        jobs = -(-len(blocks) // self._description.circuits_a_job)
        shots = int(blocks.shots.sum())
        chip_time = duration(shots / self._profile.shot_rate)
        price = f"{chip_time} of chip time, not counting time in queues"
        if (billing := self._description.billing) is not None:
            price = (
                f"about {float(f'{billing.expected * shots:.2g}'):,.0f} billed shots, and at most "
                f"{most_billed:,}. Pulses that fail the post-selection are billed too"
            )
        cost = (
            f"This sends {counted(jobs, 'job')} and {counted(shots, 'shot')} to device "
            f'"{self._profile.name}": {price}.'
        )
        if self._yes:
            print(cost, file=sys.stderr)
        elif _answer(cost).strip().lower() not in ("y", "yes"):
            raise Declined("Nothing was sent.")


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
