"""Which sampler suits a block, and roughly what it will cost.

A first estimate comes from the law of the total photon number, with every pattern of N photons
taken to be as likely as any other. Where rare, bright shots matter, mock shots replace it. The
choice depends on the block alone, never on a clock, so it and hence the counts can be repeated.
The constants are seconds on one core of a server.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.blas import one_blas_thread
from photonqrc.compiled import kernel
from photonqrc.optics.detectors.events import dealing_seconds
from photonqrc.optics.gaussian.generating import (
    mean_amplitudes,
    single_mode_form,
    source_excess,
    source_means,
)
from photonqrc.optics.gaussian.overlaps import own_routes, resolved
from photonqrc.optics.gaussian.samplers import click_tree, count_tree, mode_chain, photon_chain
from photonqrc.optics.gaussian.samplers.displaced import displaced_light, is_classical
from photonqrc.optics.gaussian.samplers.loop_hafnian import MAX_EXPANDED
from photonqrc.optics.gaussian.samplers.mock_shots import (
    count_tree_table,
    likely,
    mock_shots,
    mode_chain_cost,
)
from photonqrc.optics.gaussian.samplers.shot_by_shot import (
    sample_mode_by_mode,
    sample_photon_by_photon,
)
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.gaussian.total_photons import (
    LONGEST_LAW,
    as_spectra,
    fill_photon_law,
    photon_law,
    spectra,
)
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream

Sampler = Callable[[Light, Ints, Stream], Histograms]

TREES: tuple[Sampler, ...] = (count_tree.sample_count_tree, click_tree.sample_click_tree)
CHAINS: tuple[Sampler, ...] = (sample_photon_by_photon, sample_mode_by_mode)
SAMPLERS = TREES + CHAINS
_COUNT_TREE, _CLICK_TREE, _PHOTON_CHAIN, _MODE_CHAIN = range(4)

# In choosing, a shot that a chain cannot finish weighs as much as this many seconds.
_FAILURE_SECONDS = 1e6
# On more modes photons seldom meet, and the photon chain always wins.
_MAX_MOCKED_MODES = 40
# On more modes, exact eigenvalues would hold up a refusal.
_MAX_DIAGONALIZED_MODES = 256


class Forecast(NamedTuple):
    """Each is (block,)."""

    #: An index into `SAMPLERS`.
    sampler: Ints
    seconds: Floats
    #: Of the histogram; more often too many than too few.
    rows: Floats
    #: How many shots are expected to be past that sampler's limits.
    beyond_reach: Floats
    #: The mean in a shot.
    photons: Floats


def forecast(light: Light, shots: Ints, repeats: float = 1) -> Forecast:
    """The fastest sampler for each circuit's block of `shots`.

    Seconds leave out shots too rare to be met in `repeats` such blocks. The choice does not.
    """
    if light.common is not None:
        return _with_routing(forecast(resolved(light), shots, repeats), light, shots)
    excess, means = _brightness(light)
    photons, lit_modes = means.sum(axis=1), _lit_modes(means)
    rows, nodes, terms, most_photons = _sizes(excess, light, lit_modes, shots)
    if light.ceiling is not None:
        rows = np.minimum(rows, np.exp(min(np.log1p(light.ceiling).sum(), 100)))
    fixed, beyond = np.zeros((2, len(SAMPLERS), len(light)))
    fixed[_COUNT_TREE] = _count_tree_set_up(light)
    fixed[_CLICK_TREE] = _click_tree_seconds(light, rows)
    classical = is_classical(light)
    # A Poisson count costs no more for being large.
    drawn = np.where(classical, photons.clip(max=30 * light.modes), photons)
    fixed[len(TREES) :] = _chain_set_up(light) + shots * _bookkeeping(light.modes, drawn)
    fixed[_MODE_CHAIN, classical] = np.inf
    seconds = fixed.copy()
    seconds[_COUNT_TREE] += _count_tree_seconds(nodes, terms)
    # Mostly a tree wins whatever the photons cost, and then the kernel below is never compiled.
    if len(chained := np.flatnonzero((seconds.argmin(axis=0) >= len(TREES)) & ~classical)):
        each = np.zeros((2, len(CHAINS), len(chained)))
        by_photons, scratch = _photon_chain_seconds(light.modes), _scratch(excess)
        _chain_costs(excess[chained], light.modes, lit_modes[chained], by_photons, scratch, each)
        seconds[len(TREES) :, chained] += shots[chained] * each[0]
        beyond[len(TREES) :, chained] = shots[chained] * each[1]
    sampler = (seconds + _FAILURE_SECONDS * beyond).argmin(axis=0)
    chosen = sampler, np.arange(len(light))
    plan = Forecast(sampler, seconds[chosen], rows, beyond[chosen], photons)
    doubtful = _in_doubt(plan, light.modes, shots, nodes, most_photons)
    if len(bright := np.flatnonzero(doubtful & ~(classical & (sampler == _PHOTON_CHAIN)))):
        with one_blas_thread():
            for b in bright:
                mean, usual, lost = _bright_costs(light[b : b + 1], excess[b], shots[b], repeats)
                best = plan.sampler[b] = (fixed[:, b] + mean + _FAILURE_SECONDS * lost).argmin()
                plan.seconds[b], plan.beyond_reach[b] = fixed[best, b] + usual[best], lost[best]
    return plan


def small_tree(light: Light, shots: int) -> Sampler | None:
    """The tree that this one circuit goes to, if it wins so surely that fainter ones do too."""
    plan = forecast(light, np.array([shots]))
    # No chain is as quick as its own set-up.
    return TREES[plan.sampler[0]] if plan.seconds[0] < _chain_set_up(light) else None


def _with_routing(channels: Forecast, light: Light, shots: Ints) -> Forecast:
    """For partly distinguishable light, whose few own channels may spread over many detectors."""
    excess, means = _brightness(resolved(light))
    common, own = np.split(means, [light.modes], axis=1)
    detected = common + (own[:, None] @ own_routes(light))[:, 0]
    rows = _sizes(excess, light, _lit_modes(detected), shots)[0]
    rows = np.maximum(rows, channels.rows)
    dealing = dealing_seconds(rows, shots, own.sum(axis=1), light.modes)
    if light.ceiling is not None:
        rows = np.minimum(rows, np.exp(min(np.log1p(light.ceiling).sum(), 100)))
    plan = channels._replace(seconds=channels.seconds + dealing, rows=rows)
    # The click tree takes unsqueezed light as it is, with no more channels.
    warm = 0 if light.thermal is None else np.count_nonzero(light.by_beam(light.thermal), axis=1)
    clicks = 1e-4 + _click_tree_seconds(light, rows) * (1 + warm**3 / 40)
    better = (clicks < plan.seconds) & ~light.squeezing.any(axis=(1, 2))
    plan.sampler[better], plan.seconds[better] = _CLICK_TREE, clicks[better]
    plan.beyond_reach[better] = 0
    return plan


def _sizes(excess: Floats, light: Light, lit_modes: Floats, shots: Ints) -> Floats:
    sizes, dark = np.empty((4, len(light))), light.dark_counts.sum()
    _tree_sizes(excess, dark, lit_modes, shots.astype(float), _scratch(excess), sizes)
    return sizes


def _scratch(excess: Floats) -> Floats:
    return np.empty((2, max(LONGEST_LAW, excess[0].size)))


def _in_doubt(plan: Forecast, modes: int, shots: Ints, nodes: Floats, photons: Floats) -> Bools:
    """The blocks whose rare, bright shots matter. `photons` is the most that each may meet."""
    # A shot's box is largest where its photons spread evenly.
    large_table = (nodes > count_tree.MAX_NODES / 16) | (photons > modes * (5e5 ** (1 / modes) - 1))
    risky = plan.beyond_reach > 1e-9
    large_hafnians = risky | (plan.seconds > 1e-2 + 1e-4 * shots)
    large_boxes = risky | (plan.seconds > 3e-3)
    doubts: Bools = np.choose(plan.sampler, [large_table, False, large_hafnians, large_boxes])
    return doubts & (shots > 0)


def _bright_costs(light: Light, excess: Floats, shots: int, repeats: float) -> Floats:
    """(3, sampler) for one block: mean and likely seconds past the fixed ones, and shots lost.

    `excess` is the spectrum that `_brightness` estimated.
    """
    costs, floor = np.zeros((3, len(SAMPLERS))), 1e-10 / shots

    def add(chain: int, chance: Floats, seconds: Floats, lost: float) -> None:
        usual = likely(chance, shots * repeats) @ seconds
        costs[:, chain] += shots * np.array([chance @ seconds, usual, lost])

    if light.modes <= _MAX_DIAGONALIZED_MODES:
        excess = spectra(light)[0][0]
    by_photons = _photon_chain_seconds(light.modes)
    chained = range(0 if is_classical(light)[0] else len(excess))
    for schmidt in chained:
        law = photon_law(excess[[schmidt]], 0.0, floor)
        kept, lost = np.split(law, [len(by_photons)])
        add(_PHOTON_CHAIN, kept, by_photons[: len(kept)], lost.sum() if len(law) else 1.0)
    if light.modes > _MAX_MOCKED_MODES:
        costs[0, _MODE_CHAIN] = np.inf
        return costs

    mock = mock_shots(light, floor)
    if mock and light.modes <= count_tree.MAX_MODES:
        nodes, terms, costs[2, _COUNT_TREE] = count_tree_table(mock, shots)
        costs[:2, _COUNT_TREE] = _count_tree_seconds(nodes, terms)
    else:
        costs[0, _COUNT_TREE] = np.inf
    for schmidt in chained:
        if len(excess) > 1 or light.dark_counts.any():  # a chain takes each on its own
            mock = mock_shots(light, floor, schmidt)
        if mock:
            add(_MODE_CHAIN, mock.chance, *mode_chain_cost(mock, displaced_light(light, schmidt)))
        else:
            costs[2, _MODE_CHAIN] = shots
    return costs


def _brightness(light: Light) -> tuple[Floats, Floats]:
    """Spectra (see total_photons.py), and each mode's mean photons.

    The spectra are exact where output losses are equal, and otherwise have the right sums.
    """
    _, transfer = single_mode_form(replace(light, pump_phase=None))
    power = transfer.real**2 + transfer.imag**2
    excess, transmission = source_excess(light), np.tile(power.sum(axis=1), 2)
    emitted = excess.reshape(len(light), -1, light.beams).sum(axis=1) / 2
    means = (power @ emitted[:, :, None])[..., 0] + (light.dark_counts + 1e-300)
    shifts = source_means(light)
    if light.displacement is not None:
        coherent = abs(mean_amplitudes(light)) ** 2
        means += coherent
        shifts *= np.sqrt(2 * coherent.sum(axis=1) / ((shifts**2).sum(axis=1) + 1e-300))[:, None]
    return as_spectra(excess * transmission[:, None], shifts), means


def _lit_modes(means: Floats) -> Floats:
    """(circuit,): how many modes the photons fill."""
    return np.asarray(np.sqrt(means).sum(axis=1) ** 2 / means.sum(axis=1))


def _count_tree_set_up(light: Light) -> float:
    if light.modes > count_tree.MAX_MODES:
        return math.inf
    return float(4e-8 * 3**light.modes * light.squeezing.shape[1])


def _count_tree_seconds(nodes: Floats | float, terms: Floats | float) -> Floats:
    return np.where(nodes < count_tree.MAX_NODES, 1e-7 * nodes + 1e-9 * terms, np.inf)


def _click_tree_seconds(light: Light, rows: Floats) -> Floats:
    if light.modes > click_tree.MAX_MODES or light.ceiling is None or light.ceiling.max() > 1:
        return np.full_like(rows, np.inf)
    seconds: Floats = 3e-8 * 2**light.modes * light.squeezing.shape[1] + 5e-8 * rows
    return seconds


def _chain_set_up(light: Light) -> float:
    return float(1e-3 + 4e-7 * light.modes**2 + 6e-9 * light.modes**3) * len(light.squeezing[0])


def _bookkeeping(modes: int, photons: Floats) -> Floats:
    """Seconds per shot for its displacement, its dark counts and its row."""
    return (3e-7 + 2e-8 * modes + 1e-10 * modes**2) * -np.expm1(-photons) + 3e-8 * photons


def _photon_chain_seconds(modes: int) -> Floats:
    """For one Schmidt mode of one shot, by its number of photons."""
    photons = np.arange(photon_chain.MAX_PHOTONS + 1.0)
    expanded = 7e-10 * photons * 1.618 ** (photons - 1)
    sieved = 3e-3 + 3e-9 * photons**2 * 2 ** (photons / 2)
    hafnian = np.where(photons - 1 <= MAX_EXPANDED, expanded, sieved)
    return photons * (1e-7 + 4e-10 * modes * (photons + 3) + hafnian)


@kernel
def _tree_sizes(
    excess: Floats, dark: float, lit_modes: Floats, shots: Floats, scratch: Floats, sizes: Floats
) -> None:
    """Patterns drawn, patterns at or below those, terms in their recurrences, and most photons.

    Up to some N every pattern is needed; above it, each shot needs those below its own.
    """
    law = scratch[0]
    for block in range(len(shots)):
        modes = lit_modes[block]
        length = fill_photon_law(excess[block], dark, 1e-2 / (shots[block] + 1), law, scratch[1])
        rows, nodes = (0.0, 0.0) if length else (shots[block], math.inf)
        terms = all_nodes = all_terms = 0.0
        patterns, below_each, most_terms = 1.0, 1.0, math.exp(modes * math.log(3.0))
        for n in range(length):
            drawn, terms_each = shots[block] * law[n], 1 / (1 / below_each + 1 / most_terms)
            rows -= patterns * math.expm1(-drawn / patterns)
            all_nodes += patterns
            all_terms += patterns * terms_each
            nodes += drawn * below_each
            terms += drawn * below_each * terms_each / 2
            if all_nodes < nodes:
                nodes, terms = all_nodes, all_terms
            if patterns < 1e100:
                patterns *= (n + modes) / (n + 1)
                below_each *= (n + 2 * modes) / (n + modes)
        sizes[0, block], sizes[1, block], sizes[2, block] = rows, nodes, terms
        sizes[3, block] = length


@kernel
def _chain_costs(
    excess: Floats, modes: int, lit_modes: Floats, by_photons: Floats, scratch: Floats, each: Floats
) -> None:
    """For one shot: (seconds or chance of failure, chain, block)."""
    law = scratch[0]
    for block in range(len(excess)):
        lit = lit_modes[block]
        for schmidt in range(excess.shape[1]):
            length = fill_photon_law(
                excess[block, schmidt : schmidt + 1], 0.0, 1e-22, law, scratch[1]
            )
            each[1, 0, block] += length == 0
            each[1, 1, block] += length == 0
            box = 1.0
            for n in range(length):
                if n < len(by_photons):
                    each[0, 0, block] += law[n] * by_photons[n]
                else:
                    each[1, 0, block] += law[n]
                # A shot's own box may be above the mean for its photons.
                if n <= mode_chain.MAX_PHOTONS and 2 * box < mode_chain.MAX_BOX:
                    each[0, 1, block] += law[n] * _mode_chain_seconds(modes, lit, n, box)
                    box *= (n + 2 * lit - 1) / (n + lit)
                else:
                    each[1, 1, block] += law[n]


@kernel
def _mode_chain_seconds(modes: int, lit_modes: float, photons: int, box: float) -> float:
    quick = modes * (5e-7 + 1e-8 * modes + 1e-7 * photons) + box * (2e-8 + 4e-9 * lit_modes)
    # The stable law takes over in more and more of the shots from about 30 photons on.
    share = 0.3 * photons**4 / (photons**4 + 60.0**4)
    return quick + share * box * 2 * photons * (1e-8 + 1e-9 * lit_modes**2)
