"""What sampling will cost, and the refusal of requests that cannot be met exactly."""

from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.errors import LimitError
from photonqrc.model.chip import light_of
from photonqrc.model.injection import injection_cost
from photonqrc.optics.light import Light
from photonqrc.optics.samplers.forecast import Forecast, forecast
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceProfile

#: Of processor time, for one request.
MAX_HOURS = 48
#: For the histograms of one batch.
MAX_BYTES = 4 * 10**9
#: The chance that a request may have of meeting a shot with too many photons to sample.
MAX_RISK = 0.01

# What `largest_block` keeps a block within.
_BLOCK_ROWS = 2_000_000
_BLOCK_BYTES = 10**8
_BLOCK_SECONDS = 60.0

# A request is judged from this many of its circuits, spread from the brightest to the faintest.
_CIRCUITS_JUDGED = 33


class Cost(NamedTuple):
    """Estimates for one block of an average circuit."""

    seconds: float
    rows: float


def sampling_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> Cost:
    """Processor seconds and histogram rows a circuit, usually right to a factor of three."""
    if circuits.state_kind is not None:
        return Cost(*injection_cost(profile, circuits, shots))
    light, weights = _judged(profile, circuits)
    plan = forecast(light, np.full(len(light), shots))
    return Cost(float(weights @ plan.seconds), float(weights @ plan.rows))


def largest_block(profile: DeviceProfile, circuits: Circuits) -> int:
    """The most shots, a power of ten, that keep a block within 2e6 rows, 100 MB and a minute."""
    if circuits.state_kind is not None:
        return MAX_SHOTS
    light, _ = _judged(profile, circuits)
    rows = min(_BLOCK_ROWS, _BLOCK_BYTES / _row_bytes(profile.modes))
    # Where setting up takes long, small blocks would only repeat it.
    seconds = max(_BLOCK_SECONDS, 4 * forecast(light, np.zeros(len(light), int)).seconds.max())
    shots = 1
    while shots < MAX_SHOTS:
        plan = forecast(light, np.full(len(light), 10 * shots))
        if plan.rows.max() > rows or plan.seconds.max() > seconds:
            break
        shots *= 10
    return shots


def check_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> None:
    """Raise a `LimitError` if `shots` of each circuit, in the largest blocks, are out of reach."""
    request = _request(len(circuits), shots, profile.modes)
    if circuits.state_kind is not None:
        _refuse_slow(request, len(circuits) * sampling_cost(profile, circuits, shots).seconds)
        return
    block = max(1, min(shots, largest_block(profile, circuits)))
    light, weights = _judged(profile, circuits)
    plan = forecast(light, np.full(len(light), block))
    _refuse_plan(request, plan, weights * len(circuits) * (shots / block))


def plan_batch(light: Light, shots: Ints) -> Forecast:
    """The forecast for a batch, or a `LimitError` if it cannot be sampled in one go."""
    plan = forecast(light, shots)
    request = _request(len(light), int(shots.max()), light.modes)
    _refuse_plan(request, plan, np.ones(len(light)))
    _refuse_large(request, plan.rows.sum() * _row_bytes(light.modes))
    return plan


def check_injected_batch(profile: DeviceProfile, batch: Batch) -> None:
    """As `plan_batch`, for injected states. Every block is taken to be as large as the largest."""
    shots = int(batch.shots.max())
    cost = sampling_cost(profile, batch.circuits, shots)
    request = _request(len(batch), shots, profile.modes)
    _refuse_slow(request, len(batch) * cost.seconds)
    _refuse_large(request, len(batch) * cost.rows * _row_bytes(profile.modes))


def _judged(profile: DeviceProfile, circuits: Circuits) -> tuple[Light, Floats]:
    """Some of the circuits, and the share of all that each stands for.

    They lie closer together at the bright end, where the cost is.
    """
    scaled = circuits.squeezing * np.array(profile.sources.squeezing_scale)
    ranked = np.argsort(-(np.sinh(scaled) ** 2).sum(axis=1), kind="stable")
    places = np.linspace(0, 1, _CIRCUITS_JUDGED) ** 2 * (len(ranked) - 1)
    ranks = np.unique(places.round().astype(int))
    borders = np.concatenate([[-0.5], (ranks[:-1] + ranks[1:]) / 2, [len(ranked) - 0.5]])
    return light_of(profile, circuits[ranked[ranks]]), np.diff(borders) / len(ranked)


def _row_bytes(modes: int) -> int:
    return 2 * modes + 8


def _request(circuits: int, shots: int, modes: int) -> str:
    inputs = "one input" if circuits == 1 else f"each of {circuits:,} inputs"
    return f"Sampling {shots:,} shot{'s' * (shots != 1)} for {inputs} on {modes} modes"


def _refuse_plan(request: str, plan: Forecast, repeats: Floats) -> None:
    """`repeats` says how many blocks of the request each block of the plan stands for."""
    request += f", with up to {plan.photons.max():.3g} photons in an average shot,"
    if (beyond := repeats @ plan.beyond_reach) > MAX_RISK:
        raise LimitError(
            f"{request} would meet about {beyond:.2g} shots with so many photons that one alone "
            "would take days or exhaust the memory. Lower the squeezing or the transmission, use "
            "fewer modes or shots, or take exact features."
        )
    _refuse_slow(request, float(repeats @ plan.seconds))


def _refuse_slow(request: str, seconds: float) -> None:
    if seconds > 3600 * MAX_HOURS:
        raise LimitError(
            f"{request} would take about {seconds / 86_400:,.1f} days of processor time, past the "
            f"limit of {MAX_HOURS} hours. Take fewer shots or inputs, lower the squeezing, or take "
            "exact features."
        )


def _refuse_large(request: str, size: float) -> None:
    if size > MAX_BYTES:
        raise LimitError(
            f"{request} would give about {size / 1e9:,.1f} GB of counts, past the limit of "
            f"{MAX_BYTES / 1e9:g} GB in memory. Take fewer shots or inputs in one call, or use "
            "photonqrc.acquire, which stores them as it goes."
        )
