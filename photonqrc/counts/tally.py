"""Merging repeated patterns, so that each is expanded into features once."""

from photonqrc.counts.table import Counts


def tally(counts: Counts) -> Counts:
    return counts
