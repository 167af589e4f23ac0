"""Gaussian light."""

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.compiled import in_threads
from photonqrc.model.chip import detection_of, light_of
from photonqrc.model.engines.base import (
    BLOCK_SECONDS,
    Engine,
    Estimate,
    block_rows,
    require_feasible,
)
from photonqrc.optics.budget import require_affordable
from photonqrc.optics.detectors.events import with_routes
from photonqrc.optics.gaussian.exact.coupled import coupled_cost, coupled_moments
from photonqrc.optics.gaussian.exact.moments import count_moments, moments_seconds
from photonqrc.optics.gaussian.exact.response import count_feeds
from photonqrc.optics.gaussian.exact.saturated import TOLERANCE, saturate
from photonqrc.optics.gaussian.generating import excess_covariance, mean_quadratures
from photonqrc.optics.gaussian.overlaps import own_routes, resolved
from photonqrc.optics.gaussian.samplers.click_tree import sample_click_tree
from photonqrc.optics.gaussian.samplers.forecast import (
    CHAINS,
    SAMPLERS,
    Forecast,
    Sampler,
    forecast,
)
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, forked
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.patterns.by_series import Terms, answers_from, terms_of
from photonqrc.patterns.gaussian import gaussian_coefficients, gaussian_cost
from photonqrc.patterns.questions import MEAN, Answers, Questions
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceProfile

# A request is judged from this many of its circuits, spread from the brightest to the faintest.
_CIRCUITS_JUDGED = 33
# Less work than this does not pay for handing it to a thread.
_SECONDS_PER_SLICE = 1e-3
# Bounds the memory that covariance matrices take.
_CIRCUITS_AT_ONCE = 1024
# The purpose of a forked stream.
_ROUTING = 1


class GaussianEngine(Engine):
    def supports(self, profile: DeviceProfile, circuits: Circuits) -> bool:
        return circuits.is_gaussian

    def exact(self, profile: DeviceProfile, circuits: Circuits, order: int) -> Floats:
        light, detection = light_of(profile, circuits), detection_of(profile)
        coupled = count_feeds(light, detection) > 1
        seconds, size = moments_seconds(light, order), 0.0
        if coupled:
            seconds, size = coupled_cost(light, order)
        require_affordable(
            f"Exact features of {len(light):,} inputs up to order {order} on {light.modes} modes",
            len(light) * seconds,
            size,
        )
        subsets = subsets_up_to(profile.modes, order)
        if coupled:
            features = coupled_moments(light, detection, subsets)
        else:
            features = count_moments(light, subsets)
            if detection.pixels.max() > 1:
                features /= subsets.products(detection.pixels)
        if detection.ceiling.any():
            transmission = max(profile.transmission.input) * max(profile.transmission.output)
            saturate(features, light, detection, subsets, transmission)
        return features

    def answers(self, profile: DeviceProfile, circuits: Circuits, questions: Questions) -> Answers:
        light, order = (
            light_of(profile, circuits),
            int((questions.entries == MEAN).sum(axis=1).max()),
        )
        # Whole moments behind saturating detectors have many terms, and `exact` a faster way.
        known = order > 0 and any(d.ceiling > d.pixels for d in questions.detectors)
        terms = terms_of(questions, known)
        own = 0 if light.common is None else light.beams
        seconds, size = gaussian_cost(terms, light.squeezing.shape[1], own)
        work = f"Exact values of {len(light):,} inputs from the patterns of {light.modes} modes"
        require_affordable(work, len(light) * seconds, size)
        found = answers_from(terms, lambda part: _coefficients(light[part], terms), len(light))
        if not known:
            return found
        pixels = subsets_up_to(light.modes, order).products(detection_of(profile).pixels)
        whole = np.insert(self.exact(profile, circuits, order) * pixels, 0, 1, axis=1) * terms.whole
        return Answers(
            found.values + whole, found.error + 1e-15 + TOLERANCE * whole[:, 1:].max(axis=1)
        )

    def cost(
        self, profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float
    ) -> Estimate:
        light, weights = _judged(profile, circuits)
        return _mean(forecast(light, np.full(len(light), shots), blocks), weights)

    def sample(
        self, profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream
    ) -> Histograms:
        light = light_of(profile, circuits)
        return _sample(light, shots, streams, _plan_batch(light, shots))

    def largest_block(self, profile: DeviceProfile, circuits: Circuits) -> int:
        light, _ = _judged(profile, circuits)
        rows = block_rows(light.modes)
        # Where setting up is slow, small blocks would only repeat it.
        seconds = max(BLOCK_SECONDS, 4 * forecast(light, np.zeros(len(light), int)).seconds.max())

        def fits(some: Light, shots: int) -> bool:
            plan = forecast(some, np.full(len(some), shots))
            return bool(plan.rows.max() <= rows and plan.seconds.max() <= seconds)

        # Large blocks are slow to forecast, so the brightest circuit alone finds a bound first.
        shots = 1
        while shots < MAX_SHOTS and fits(light[:1], 10 * shots):
            shots *= 10
        while shots > 1 and not fits(light, shots):
            shots //= 10
        return shots


def _coefficients(light: Light, terms: Terms) -> Floats:
    routes = np.tile(np.eye(light.modes), (len(light), 1, 1))
    if light.common is not None:
        own = np.broadcast_to(own_routes(light), (len(light), light.beams, light.modes))
        routes = np.hstack([routes, own])
    channels = resolved(light)
    state = excess_covariance(channels), mean_quadratures(channels), routes.repeat(2, axis=1)
    return gaussian_coefficients(*state, light.dark_counts, terms.point, terms.order)


def _sample(light: Light, shots: Ints, streams: Stream, plan: Forecast) -> Histograms:
    groups = {sampler: np.flatnonzero(plan.sampler == k) for k, sampler in enumerate(SAMPLERS)}
    parts = [
        _detected(sampler, light[own], shots[own], streams[own], plan.seconds[own].mean())
        for sampler, own in groups.items()
        if len(own)
    ]
    if len(parts) == 1:
        return parts[0]
    return Histograms.join(parts).take(np.argsort(np.concatenate(list(groups.values()))))


def _plan_batch(light: Light, shots: Ints) -> Forecast:
    """The forecast for a batch, or a `LimitError` if it cannot be sampled in one go."""
    size = len(light)
    request = (size, int(shots.max()), light.modes, size)
    # Bright circuits take milliseconds each to forecast, so a few first tell a hopeless batch.
    if size > 8 * _CIRCUITS_JUDGED and (brightness := _brightness(_photons(light))).max() > 2:
        chosen, weights = _spread_over(brightness)
        few = forecast(light[chosen], shots[chosen], size)
        require_feasible(_mean(few, weights), *request, in_memory=False)
    plan = forecast(light, shots, size)
    require_feasible(_mean(plan, np.full(size, 1 / size)), *request, in_memory=True)
    return plan


def _mean(plan: Forecast, weights: Floats) -> Estimate:
    seconds, rows, beyond = (
        float(weights @ a) for a in (plan.seconds, plan.rows, plan.beyond_reach)
    )
    return Estimate(seconds, rows, beyond, float(plan.photons.max()))


def _judged(profile: DeviceProfile, circuits: Circuits) -> tuple[Light, Floats]:
    """Some of the circuits, and the share of all that each stands for."""
    scaled = circuits.r * np.array(profile.sources.squeezing_scale)
    photons = Circuits.from_settings(circuits.settings() | {"squeezing": scaled}).photons
    chosen, weights = _spread_over(_brightness(photons))
    return light_of(profile, circuits[chosen]), weights


def _photons(light: Light) -> Floats:
    photons, thermal = light.with_thermal(np.sinh(light.squeezing) ** 2)
    coherent = 0 if light.displacement is None else abs(light.displacement) ** 2
    return (photons + thermal)[:, 0] + coherent


def _brightness(photons: Floats) -> Floats:
    """(circuit,): mean photons, raised where one strong source gives them a long tail."""
    brightness: Floats = photons.sum(axis=1) + 20 * np.maximum(photons.max(axis=1) - 1.5, 0)
    return brightness


def _spread_over(brightness: Floats) -> tuple[Ints, Floats]:
    """Circuits to judge and their shares, closer together at the bright end, where the cost is."""
    ranked = np.argsort(-brightness, kind="stable")
    places = np.linspace(0, 1, _CIRCUITS_JUDGED) ** 2 * (len(ranked) - 1)
    ranks = np.unique(places.round().astype(int))
    borders = np.concatenate([[-0.5], (ranks[:-1] + ranks[1:]) / 2, [len(ranked) - 0.5]])
    return ranked[ranks], np.diff(borders) / len(ranked)


def _detected(
    sampler: Sampler, light: Light, shots: Ints, streams: Stream, seconds_each: float
) -> Histograms:
    if light.common is None or sampler is sample_click_tree:
        return _in_slices(sampler, light, shots, streams, seconds_each)
    routing = forked(streams, _ROUTING)
    channels = _in_slices(sampler, resolved(light), shots, streams, seconds_each)
    return with_routes(channels, own_routes(light), routing).saturated(light.ceiling)


def _in_slices(
    sampler: Sampler, light: Light, shots: Ints, streams: Stream, seconds_each: float
) -> Histograms:
    if sampler in CHAINS:  # they have threads of their own, which can share a block
        return sampler(light, shots, streams)

    def sample(part: slice) -> list[Histograms]:
        starts = range(part.start, part.stop, _CIRCUITS_AT_ONCE)
        pieces = (slice(start, min(start + _CIRCUITS_AT_ONCE, part.stop)) for start in starts)
        return [sampler(light[piece], shots[piece], streams[piece]) for piece in pieces]

    smallest = 1 + int(_SECONDS_PER_SLICE / seconds_each)
    return Histograms.join([h for part in in_threads(sample, len(light), smallest) for h in part])
