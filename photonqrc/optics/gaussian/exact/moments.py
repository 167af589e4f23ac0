"""Exact means of products of counts, ⟨Π n_j⟩, for Gaussian light and detectors with no ceiling.

By Wick's theorem, the moment of a set S of distinct modes is a sum over the ways to cover S with
cycles. A cycle h → e → … → h is worth ½ tr(G_he ⋯ G_·h), summed over Schmidt modes, where

    G_jk = [[⟨a†_j a_k⟩, ⟨a†_j a†_k⟩], [⟨a_j a_k⟩, ⟨a†_k a_j⟩]].

Let the cycle through the lowest mode h of S be the last one drawn, and let path(S, e) sum all
covers in which it is still open and has reached e. As in the Held-Karp recursion,

    path(S, e) = moment(S − h − e) G_he + Σ_f path(S − e, f) G_fe
    moment(S)  = (⟨n_h⟩ + dark_h) moment(S − h) + Σ_e ½ tr(path(S, e) G_eh),

so a feature of k modes costs k² products. Each matrix has the form [[a, b], [b*, a*]], and is kept
as the real and imaginary parts of a and b. The innermost loops run over circuits ("lanes"), which
the compiler turns into vector instructions. Paths with different h never meet, so the sets are
taken one h at a time, from the highest. That keeps the paths in the processor's cache.

With a mean field, a cycle may also have one link, and no more, that is a product of two means. The
paths that have used it are kept beside those of the Schmidt modes.
"""

from math import comb

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.compiled import in_threads, kernel
from photonqrc.optics.gaussian.exact.correlations import (
    count_links,
    links_of,
    mean_links,
    pair_index,
)
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.subsets import Indices, Subsets

MOST_LANES = 64
MOST_CIRCUITS_AT_ONCE = 1024
# What a thread aims to stay within, for the links and again for the recursion.
WORKING_BYTES = 2**27
SECONDS_PER_PRODUCT = 2e-9
SECONDS_PER_LOOP = 2e-8
SECONDS_PER_SOURCE_PER_LINK = 2e-10
SECONDS_WORTH_ONE_THREAD = 1e-3


def moments_seconds(light: Light, order: int) -> float:
    """Roughly the processor time that `count_moments` takes for one circuit."""
    products = sum(comb(light.modes, size) * size**2 for size in range(1, order + 1))
    links = count_links(light.modes, order) * light.beams
    a_product = SECONDS_PER_PRODUCT + SECONDS_PER_LOOP / _workspace(light, order)[1]
    return _kinds_of_path(light) * (products * a_product + links * SECONDS_PER_SOURCE_PER_LINK)


def _kinds_of_path(light: Light) -> int:
    return int(light.squeezing.shape[1]) + (light.displacement is not None)


def _workspace(light: Light, order: int) -> tuple[int, int]:
    """How many paths of one size are kept, and the lanes that fit in memory."""
    sets = [comb(light.modes, size) for size in range(order + 1)]
    # The paths of the highest order are used at once, and need no room.
    room = max([order, *(comb(light.modes - 1, ends) * ends for ends in range(1, order - 1))])
    lane_bytes = 8 * (sum(sets) + 8 * _kinds_of_path(light) * room)
    return room, min(MOST_LANES, max(1, WORKING_BYTES // lane_bytes))


def count_moments(light: Light, subsets: Subsets) -> Floats:
    """(circuit, feature): ⟨Π n_j⟩ over each set, whatever ceiling the detectors have."""
    features = np.empty((len(light), subsets.n_features))
    order, kinds, displaced = subsets.order, _kinds_of_path(light), light.displacement is not None
    room, lanes = _workspace(light, order)
    link_bytes = 32 * kinds * (1 + 2 * displaced) * count_links(light.modes, order)
    if len(light.transfer) > 1:
        link_bytes += 48 * kinds * light.modes * max(light.modes, light.beams)
    step = min(MOST_CIRCUITS_AT_ONCE, max(1, WORKING_BYTES // link_bytes))

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, step):
            span = slice(start, min(start + step, part.stop))
            links = links_of(light[span], order)
            if displaced:
                links = np.concatenate([links, mean_links(light[span], order)[None]])
            width = min(lanes, span.stop - start)
            paths = np.empty((2, kinds, room, 4, width))
            moments = np.ones((subsets.n_features + 1, width))
            _fill(links, displaced, light.dark_counts, *subsets, paths, moments, features[span])

    worth = int(SECONDS_WORTH_ONE_THREAD / moments_seconds(light, order))
    in_threads(work, len(light), smallest=max(worth, min(lanes, len(light) // 2), 1))
    return features


@kernel
def _fill(
    links: Floats,
    displaced: bool,
    dark_counts: Floats,
    levels: Ints,
    edges: Ints,
    member: Indices,
    without: Indices,
    paths: Floats,
    moments: Floats,
    features: Floats,
) -> None:
    """The recursion, for one group of lanes after another. Two sizes of paths are kept."""
    modes, order = len(dark_counts), len(levels) - 2
    for first in range(0, len(features), moments.shape[1]):
        lanes = min(moments.shape[1], len(features) - first)
        # An unsigned index needs no check for a negative value, which would stop vectorising.
        offset = np.uint64(first)
        for head in range(modes - 1, -1, -1):
            # The sets of a size end with those above the head, after those that begin with it.
            above, start = 1, 0
            for size in range(1, min(order, modes - head) + 1):
                with_head, above = above, above * (modes - head - size) // size
                shorter_start, start = start, levels[size + 1] - above - with_head
                for subset in range(start, start + with_head):
                    entry = edges[subset]
                    rest = without[entry]
                    for lane in range(lanes):
                        moments[subset, lane] = dark_counts[head] * moments[rest, lane]
                    row = (subset - start) * (size - 1) if size < order else 0
                    for kind in range(len(links)):
                        link = links[kind]
                        new, old = paths[size % 2, kind], paths[1 - size % 2, kind]
                        has_mean = displaced and kind == len(links) - 1
                        # Such a path has its mean link either already, or as the next one.
                        step = links[0 if has_mean else kind]
                        new_plain, old_plain = paths[size % 2, 0], paths[1 - size % 2, 0]
                        for lane in range(lanes):
                            photons = link[head, 0, offset + np.uint64(lane)]
                            moments[subset, lane] += photons * moments[rest, lane]
                        for end in range(1, size):
                            mode, shorter = member[entry + end], without[entry + end]
                            direct, to = pair_index(head, mode, modes), row + end - 1
                            closed = without[edges[shorter]]
                            _open(new, to, moments, closed, link, direct, offset, lanes)
                            for before in range(size - 2):
                                via = member[edges[shorter] + 1 + before]
                                pair = pair_index(min(via, mode), max(via, mode), modes)
                                at = (shorter - shorter_start) * (size - 2) + before
                                sign = 1.0 if via < mode else -1.0
                                _extend(new, to, old, at, step, pair, sign, offset, lanes)
                                if has_mean:
                                    _extend(new, to, old_plain, at, link, pair, sign, offset, lanes)
                            _close(moments, subset, new, to, step, direct, offset, lanes)
                            if has_mean:
                                _close(moments, subset, new_plain, to, link, direct, offset, lanes)
        for feature in range(features.shape[1]):
            for lane in range(lanes):
                features[first + lane, feature] = max(moments[feature + 1, lane], 0.0)


@kernel
def _open(
    paths: Floats,
    row: int,
    moments: Floats,
    closed: int,
    links: Floats,
    pair: int,
    offset: np.uint64,
    lanes: int,
) -> None:
    """path = moment · G: the first step of a new cycle."""
    for part in range(4):
        for lane in range(lanes):
            link = links[pair, part, offset + np.uint64(lane)]
            paths[row, part, lane] = moments[closed, lane] * link


@kernel
def _extend(
    paths: Floats,
    row: int,
    shorter: Floats,
    source: int,
    links: Floats,
    pair: int,
    sign: float,
    offset: np.uint64,
    lanes: int,
) -> None:
    """path += shorter · G, by (a, b)(c, d) = (ac + bd*, ad + bc*). Going down conjugates c."""
    for lane in range(lanes):
        circuit = offset + np.uint64(lane)
        a_re, a_im = shorter[source, 0, lane], shorter[source, 1, lane]
        b_re, b_im = shorter[source, 2, lane], shorter[source, 3, lane]
        c_re, c_im = links[pair, 0, circuit], sign * links[pair, 1, circuit]
        d_re, d_im = links[pair, 2, circuit], links[pair, 3, circuit]
        paths[row, 0, lane] += (a_re * c_re - a_im * c_im) + (b_re * d_re + b_im * d_im)
        paths[row, 1, lane] += (a_re * c_im + a_im * c_re) + (b_im * d_re - b_re * d_im)
        paths[row, 2, lane] += (a_re * d_re - a_im * d_im) + (b_re * c_re + b_im * c_im)
        paths[row, 3, lane] += (a_re * d_im + a_im * d_re) + (b_im * c_re - b_re * c_im)


@kernel
def _close(
    moments: Floats,
    subset: int,
    paths: Floats,
    row: int,
    links: Floats,
    pair: int,
    offset: np.uint64,
    lanes: int,
) -> None:
    """moment += ½ tr(path · G†), the dot product of their four parts."""
    for lane in range(lanes):
        total = moments[subset, lane]
        for part in range(4):
            total += paths[row, part, lane] * links[pair, part, offset + np.uint64(lane)]
        moments[subset, lane] = total
