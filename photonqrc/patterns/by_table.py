"""Answers from a table of all patterns. Every term is positive, so any yield is resolved."""

import numpy as np
import scipy

from photonqrc.arrays import Floats, Patterns, Sparse
from photonqrc.patterns.questions import MEAN, Detector, Questions, distinct, passes, substituted


def table_weights(events: Patterns, questions: Questions) -> Sparse:
    """(question, row): what the probability of each row of photons and dark counts adds."""
    most = int(events.max(initial=0))
    reported, response = substituted(events, [_response(d, most) for d in questions.detectors])
    for condition in questions.conditions:
        kept = np.flatnonzero(passes(reported, condition))
        reported, response = reported[kept], response[:, kept]
    entries = questions.entries
    shapes, shape = distinct((entries >= 0).astype(np.int16))
    parts = [
        _matches(entries[shape == k][:, fixed > 0], reported[:, fixed > 0])
        if fixed.any()
        else _products(entries[shape == k], reported)
        for k, fixed in enumerate(shapes)
    ]
    asked = scipy.sparse.csr_array(scipy.sparse.vstack(parts))[
        np.argsort(np.argsort(shape, kind="stable"))
    ]
    return scipy.sparse.csr_array(asked @ response.T)


def _response(detector: Detector, most: int) -> Floats:
    """(events, count): the chance of each count. An event on a pixel that fired adds nothing."""
    counts = np.arange(most + 1)
    rises = (counts < (detector.ceiling or most)) * 1.0
    if detector.pixels > 1:
        rises = (1 - counts / detector.pixels).clip(0)
    chances = np.eye(most + 1)
    for n in range(most):
        chances[n + 1] = chances[n] * (1 - rises)
        chances[n + 1, 1:] += (chances[n] * rises)[:-1]
    return chances


def _matches(asked: Patterns, reported: Patterns) -> Sparse:
    rows, which = distinct(np.vstack([asked, reported]))
    found = which[len(asked) :], np.arange(len(reported))
    each = scipy.sparse.csr_array((np.ones(len(reported)), found), shape=(len(rows), len(reported)))
    return each[which[: len(asked)]]


def _products(asked: Patterns, reported: Patterns) -> Sparse:
    counts, parts = scipy.sparse.csr_array(reported.T.astype(float)), []
    for entries in asked:
        modes = np.flatnonzero(entries == MEAN)
        rows = np.arange(len(reported))
        if len(modes):
            rows = counts.indices[counts.indptr[modes[0]] : counts.indptr[modes[0] + 1]]
        product = reported[rows[:, None], modes].prod(axis=1, dtype=float)
        parts.append((product[product > 0], rows[product > 0]))
    edges = np.cumsum([0, *(len(rows) for _, rows in parts)])
    weights, columns = map(np.concatenate, zip(*parts, strict=True))
    return scipy.sparse.csr_array((weights, columns, edges), shape=(len(asked), len(reported)))
