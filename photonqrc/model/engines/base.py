"""What an engine does, and the refusal of requests that cannot be met exactly."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.errors import LimitError
from photonqrc.optics.budget import (
    MAX_COUNTS_BYTES,
    MAX_RISK,
    MAX_SAMPLING_SECONDS,
    require_memory,
    require_time,
)
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream
from photonqrc.patterns.questions import Answers, Questions
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceProfile

#: What `largest_block` keeps a block within.
BLOCK_SECONDS = 60.0


class Estimate(NamedTuple):
    """For one block of an average circuit."""

    seconds: float
    rows: float
    #: How many of its shots are expected to have too many photons to sample.
    beyond_reach: float = 0.0
    #: The mean in a shot of the brightest circuit, where that limits the sampler.
    photons: float | None = None


class Engine(ABC):
    """The model of one family of light, with no photon cutoff. It refuses what it cannot model.

    What all families share is left to `model.exact` and `model.sampling`: the detectors' memory,
    the sum over their pixels and, for shots, their crosstalk and the post-selection.
    """

    @abstractmethod
    def supports(self, profile: DeviceProfile, circuits: Circuits) -> bool: ...

    @abstractmethod
    def exact(self, profile: DeviceProfile, circuits: Circuits, order: int) -> Floats:
        """(circuit, feature), of one pixel of each detector."""

    @abstractmethod
    def answers(self, profile: DeviceProfile, circuits: Circuits, questions: Questions) -> Answers:
        """For pattern probabilities and post-selection. The detectors have no crosstalk."""

    @abstractmethod
    def cost(
        self, profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float
    ) -> Estimate:
        """For a request of `blocks` blocks of `shots`, spread evenly over the circuits."""

    @abstractmethod
    def sample(
        self, profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream
    ) -> Histograms:
        """A histogram of `shots` pulses for each circuit, or a `LimitError` at once.

        It may leave out pulses with fewer events than `detectors.min_photons`.
        """

    def largest_block(self, profile: DeviceProfile, circuits: Circuits) -> int:
        return MAX_SHOTS


def row_bytes(modes: int) -> int:
    return 2 * modes + 8


def block_rows(modes: int) -> float:
    """The most rows that a block should have."""
    return min(2_000_000, 10**8 / row_bytes(modes))


def require_feasible(
    cost: Estimate, circuits: int, shots: int, modes: int, blocks: float, in_memory: bool
) -> None:
    """Refuse `shots` of each of `circuits`, taken as `blocks` blocks that each have this cost."""
    inputs = "one input" if circuits == 1 else f"each of {circuits:,} inputs"
    request = f"Sampling {shots:,} shot{'s' * (shots != 1)} for {inputs} on {modes} modes"
    if cost.photons is not None:
        request += f", with up to {cost.photons:.3g} photons in an average shot,"
    if (beyond := blocks * cost.beyond_reach) > MAX_RISK:
        raise LimitError(
            f"{request} has a {-np.expm1(-beyond):.1%} chance of drawing a shot with too many "
            f"photons to sample, past the limit of {MAX_RISK:.0%}. Lower the squeezing or the "
            "transmission, use fewer modes or shots, or take exact features."
        )
    advice = "Take fewer shots or inputs, use less light, or take exact features."
    require_time(request, blocks * cost.seconds, MAX_SAMPLING_SECONDS, advice)
    if in_memory:
        advice = (
            "Take fewer shots or inputs in one call, or use photonqrc.acquire, which stores them "
            "as it goes."
        )
        size = blocks * cost.rows * row_bytes(modes)
        require_memory(request, size, "counts", MAX_COUNTS_BYTES, advice)
