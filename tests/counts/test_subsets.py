from collections import Counter

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from photonqrc.counts.estimate import estimate
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.errors import InputError
from tests.counts.sources import Batched, block, histograms, scattered

SHOTS = np.random.default_rng(0).poisson(0.6, (3, 120, 3))


def drawn_from(source):
    found = Counter()
    for batch in source.batches():
        circuits = np.repeat(batch.block_circuit, np.diff(batch.block_edges))
        for circuit, pattern, times in zip(
            circuits, batch.pattern, batch.multiplicity, strict=True
        ):
            found[circuit, *pattern] += times
    return found


def hypergeometric_law(good, drawn, balls):
    """Values and their probabilities, from the exact ratios of neighbouring terms."""
    mean = good * drawn / balls
    reach = 12 + 8 * np.sqrt(mean * (1 - good / balls) * (1 - drawn / balls))
    low, high = max(0, good + drawn - balls, int(mean - reach)), min(good, drawn, int(mean + reach))
    k = np.arange(low, high, dtype=float)
    ratios = (good - k) * (drawn - k) / ((k + 1) * (balls - good - drawn + k + 1))
    log_p = np.concatenate([[0], np.cumsum(np.log(ratios))])
    p = np.exp(log_p - log_p.max())
    return low, p / p.sum()


@pytest.mark.parametrize(
    ("good", "drawn", "balls"),
    [
        (3, 5, 9),
        (17, 20, 40),
        (30, 170, 200),
        (950, 700, 1000),
        (100, 130, 260),
        (400, 300, 1000),
        (10**12, 100, 10**13),
        (10**7, 3 * 10**7, 10**13),
        (10**7, 5 * 10**7, 10**13),
        (3 * 10**9, 5 * 10**9, 10**10),
        (10**13 - 10**4, 9 * 10**12, 10**13),
        (4 * 10**12, 10**11, 10**13),
    ],
)
def test_draws_follow_the_hypergeometric_law(good, drawn, balls):
    n = 200_000
    counts = histograms([[1], [0]], np.tile([good, balls - good], (n, 1)))
    got = estimate(counts, shots=drawn)["events"].values[:, 0]
    low, p = hypergeometric_law(good, drawn, balls)
    bins = np.minimum((np.cumsum(p) - p / 2) * 100, 99).astype(int)
    expected, seen = n * np.bincount(bins, p, 100), np.bincount(bins[got - low], minlength=100)
    assert stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize("part", [0, 1])
def test_every_shot_is_as_likely_whatever_its_block(part):
    n = 6_000
    first = histograms([[0], [1]], np.tile([1, 2], (n, 1)))
    counts = Counts.join([first, Counts.from_shots(np.tile([[2], [3], [4], [5]], (n, 1, 1)))])
    (batch,) = Subset(counts, 3, 0, part).batches()
    seen = np.bincount(batch.pattern[:, 0], batch.multiplicity)
    assert stats.chisquare(seen, np.array([1, 2, 1, 1, 1, 1]) * 3 * n / 7).pvalue > 0.01


def test_parts_share_no_shot():
    source = Batched(scattered(SHOTS), 5)
    parts = [Subset(source, 40, 7, part) for part in range(3)]
    assert sum(map(drawn_from, parts), Counter()) == drawn_from(source)
    for part in parts:
        assert shots_by_circuit(part).tolist() == [40] * 3
        assert part.block_shots.tolist() == Counts.join([*part.batches()]).block_shots.tolist()


def test_a_subset_depends_on_its_seed_alone():
    blocks = scattered(SHOTS)
    expected = estimate(Counts.join(blocks), shots=50, seed=1)
    by_circuit = sorted(blocks, key=lambda one: one.block_circuit[0])
    for source in (Batched(blocks, 1), Batched(blocks, 5), Batched(by_circuit, 7)):
        xr.testing.assert_identical(estimate(source, shots=50, seed=1), expected)
    assert not estimate(Counts.join(blocks), shots=50, seed=2).equals(expected)
    xr.testing.assert_identical(estimate(source, shots=120), estimate(source))


def test_ordered_shots_stay_in_order():
    (batch,) = Subset(Counts.from_shots(np.arange(100)[:, None]), 30, 0).batches()
    assert batch.block_ordered.all()
    assert len(batch.pattern) == 30
    assert (np.diff(batch.pattern[:, 0]) > 0).all()


def test_too_many_shots_are_refused_but_a_missing_input_stays_missing():
    counts = Counts.join([block(0, [[1]], [5000]), block(2, [[1]], [1500])])
    assert estimate(counts, shots=1e3)["shots"].values.tolist() == [1000, 0, 1000]
    with pytest.raises(InputError, match=r"input 2 has only 1,500\. Ask for at most 1,500"):
        estimate(counts, shots=1501)
    with pytest.raises(InputError, match=r"2 separate sets.*at most 750"):
        Subset(counts, 1000, 0, part=1)
    for shots in (0, -1, 2.5, np.nan, np.inf, "10", True):
        with pytest.raises(InputError, match="whole number"):
            estimate(counts, shots=shots)
