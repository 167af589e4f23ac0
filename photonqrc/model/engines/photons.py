"""Single photons: from a table of all patterns where that is small, and else from permanents."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import scipy

from photonqrc.arrays import Floats, Ints, Patterns, Sparse
from photonqrc.compiled import in_threads
from photonqrc.model.chip import detection_of, photons_of
from photonqrc.model.engines.base import (
    BLOCK_SECONDS,
    Engine,
    Estimate,
    block_rows,
    require_feasible,
)
from photonqrc.model.questions import moment_entries, questions_of, require_no_crosstalk
from photonqrc.optics.budget import MAX_EXACT_SECONDS, require_affordable
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.injected.counts import InjectedChip
from photonqrc.optics.injected.dealing import ShotSplitter, Weighted, deal, poisson
from photonqrc.optics.injected.moments import (
    add_dark_counts,
    injected_moments,
    injected_moments_cost,
)
from photonqrc.optics.injected.states import FOCK, normal_moments
from photonqrc.optics.random import Stream
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.patterns.by_series import answers_from, terms_of
from photonqrc.patterns.by_table import table_weights
from photonqrc.patterns.photons.series import photon_coefficients, series_cost
from photonqrc.patterns.photons.shots import event_chances, shot_seconds, shots_of
from photonqrc.patterns.photons.state import Photons
from photonqrc.patterns.photons.table import (
    Shape,
    exact_shape,
    table_rows,
    table_seconds,
    table_sums,
)
from photonqrc.patterns.questions import Answers, Questions, summed
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceProfile

# Bounds the memory that tables take while their shots are drawn.
_NUMBERS_AT_ONCE = 2**21
# What rounding may leave of probabilities whose amplitudes cancel.
_CANCELLED = 1e-26


class PhotonEngine(Engine):
    def supports(self, profile: DeviceProfile, circuits: Circuits) -> bool:
        return profile.single_photons

    def exact(self, profile: DeviceProfile, circuits: Circuits, order: int) -> Floats:
        require_no_crosstalk(profile, "Exact features of single photons")
        light, subsets = photons_of(profile, circuits), subsets_up_to(profile.modes, order)
        questions = questions_of(profile, moment_entries(profile.modes, order))
        if profile.detectors.ceiling or light.common.min() < 1 or light.second.any():
            found = _from_series(light, questions).without_rounding()
            return np.asarray(found / subsets.products(detection_of(profile).pixels))
        seconds, size = injected_moments_cost(light.sources, light.modes, order)
        require_affordable(_work(light), len(light) * seconds, size)
        one_each = np.ones((len(light), light.sources), np.int64)
        normal = normal_moments(FOCK * one_each, 1.0 * one_each, order)
        moments = injected_moments(light.transfer, normal, subsets)
        return add_dark_counts(moments, light.dark_counts, subsets)

    def answers(self, profile: DeviceProfile, circuits: Circuits, questions: Questions) -> Answers:
        light = photons_of(profile, circuits)
        table = exact_shape(light, max((each.fewest for each in questions.conditions), default=0))
        if table is None or len(light) * table_seconds(light, table[0]) > MAX_EXACT_SECONDS:
            return _from_series(light, questions)
        shape, left_out = table
        weights = _table_weights(shape, questions)
        require_affordable(_work(light), len(light) * 1e-9 * weights.nnz)
        return Answers(
            table_sums(light, shape, weights), np.full(len(light), left_out + _CANCELLED)
        )

    def cost(
        self, profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float
    ) -> Estimate:
        light = photons_of(profile, circuits[:1])
        by_table, by_shots, kept = _seconds(light, profile, np.array([shots]))
        return _estimate(light, shots, by_table, by_shots[0], kept[0])

    def sample(
        self, profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream
    ) -> Histograms:
        size, most, detectors = len(circuits), int(shots.max()), profile.detectors
        light = photons_of(profile, circuits[:1])
        by_table, by_shots, kept = _seconds(light, profile, shots)
        cost = _estimate(light, most, by_table, by_shots.max(), kept.max())
        require_feasible(cost, size, most, profile.modes, size, in_memory=True)
        if size > 1:  # Only now, so that a refusal need not wait for every interferometer.
            light = photons_of(profile, circuits)
        tabled, others = np.flatnonzero(by_table < by_shots), np.flatnonzero(by_table >= by_shots)

        def from_tables(part: slice) -> list[Histograms]:
            own = tabled[part]
            return _from_tables(light[own], shots[own], streams[own]) if len(own) else []

        def one_by_one(part: slice) -> list[Histograms]:
            fewest = _sure_to_fail(light, profile)
            return [
                _one_by_one(light[b : b + 1], shots[b], fewest, streams[b]) for b in others[part]
            ]

        parts = in_threads(from_tables, len(tabled), 8) + in_threads(one_by_one, len(others))
        found = Histograms.join([block for part in parts for block in part])
        ceiling = None if detectors.ceiling is None else np.full(light.modes, detectors.ceiling)
        return found.take(np.argsort(np.concatenate([tabled, others]))).saturated(ceiling)

    def largest_block(self, profile: DeviceProfile, circuits: Circuits) -> int:
        shots = MAX_SHOTS
        while shots > 1:
            cost = self.cost(profile, circuits, shots, 1)
            if cost.seconds <= BLOCK_SECONDS and cost.rows <= block_rows(profile.modes):
                break
            shots //= 10
        return shots


def _work(light: Photons) -> str:
    return (
        f"Exact values of {len(light):,} inputs, with {light.sources} photons in {light.modes} "
        "modes,"
    )


def _from_series(light: Photons, questions: Questions) -> Answers:
    # A ceiling that the counts never pass would only add terms.
    most = light.most + int((poisson(light.dark_counts.max())[1:] > 1e-20).sum())
    most += int(light.dark_counts.max())
    plain = [
        d._replace(ceiling=0) if d.pixels == 1 and d.ceiling >= most else d
        for d in questions.detectors
    ]
    terms = terms_of(replace(questions, detectors=tuple(plain)))
    seconds, size = series_cost(light, terms)
    require_affordable(_work(light), len(light) * seconds, size)
    return answers_from(terms, lambda part: photon_coefficients(light[part], terms), len(light))


@lru_cache(maxsize=4)
def _table_weights(shape: Shape, questions: Questions) -> Sparse:
    return table_weights(table_rows(shape)[0], questions)


@lru_cache(maxsize=2)
def _detected_rows(shape: Shape) -> tuple[Patterns, Sparse]:
    events = table_rows(shape)[0]
    patterns, weights = summed(events, np.arange(len(events)), np.ones(len(events)), len(events))
    return patterns, scipy.sparse.csr_array(weights.T)


def _sure_to_fail(light: Photons, profile: DeviceProfile) -> int:
    """Pulses of fewer events are not drawn. The work to skip them grows as the square of this."""
    return min(profile.detectors.min_photons, light.most + 30)


def _without_dark_counts(light: Photons) -> Photons:
    """Shots get theirs afterwards, where no number of them is too many."""
    return replace(light, dark_counts=np.zeros(light.modes))


def _seconds(light: Photons, profile: DeviceProfile, pulses: Ints) -> tuple[float, Floats, Floats]:
    """For a block from the table and one by one, and the shots that the second way would draw."""
    fewest, shape = _sure_to_fail(light, profile), Shape.of(light)
    kept = pulses * event_chances(light, fewest)[1][0, -1]
    by_table = table_seconds(_without_dark_counts(light), shape) + 3e-8 * min(shape.rows, 10**9)
    by_table += 2e-4 * np.count_nonzero(light.dark_counts)
    return by_table, 1e-4 + kept * shot_seconds(light, fewest), kept


def _estimate(
    light: Photons, shots: int, by_table: float, by_shots: float, kept: float
) -> Estimate:
    """For one block, from its `_seconds`."""
    drawn = shots if by_table < by_shots else kept
    # Each dark count that the shots are likely to show multiplies the patterns.
    dark = (drawn * poisson(light.dark_counts.sum())[1:] > 1).sum()
    most = Shape(light.modes, light.modes, 0, light.most + min(int(dark), 30))
    rows = float(min(drawn, most.rows))
    return Estimate(min(by_table, by_shots) + 2e-7 * rows, rows)


def _from_tables(light: Photons, shots: Ints, streams: Stream) -> list[Histograms]:
    patterns, weights = _detected_rows(shape := Shape.of(light))
    dealt, blocks, step = np.empty(len(patterns)), [], 1 + _NUMBERS_AT_ONCE // len(patterns)
    bench = InjectedChip(np.ones(0), np.ones(light.modes), light.dark_counts, None)
    for start in range(0, len(light), step):
        tables = table_sums(_without_dark_counts(light)[start : start + step], shape, weights)
        for b, chances in enumerate(tables, start):
            rows = np.flatnonzero(
                dealt[: deal(chances, len(dealt), float(shots[b]), streams[b], 0.0, dealt)]
            )
            found = Weighted(patterns[rows], dealt[rows])
            if light.dark_counts.any():
                found = bench.detected(found, ShotSplitter(streams[b]))
            blocks.append(Histograms.of_block(found.pattern, found.weight.astype(np.int64)))
    return blocks


def _one_by_one(light: Photons, pulses: int, fewest: int, stream: Stream) -> Histograms:
    found = Histograms.empty(1, 0, light.modes)
    rng = np.random.Generator(np.random.SFC64(stream.tolist()))
    for events in shots_of(light, pulses, fewest, rng):
        more = Histograms.of_block(events, np.ones(len(events), np.int64))
        found = Histograms.pooled([found, more])
    return found
