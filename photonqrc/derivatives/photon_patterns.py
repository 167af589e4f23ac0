"""The chance of each pattern of single photons, and its gradient for the transfer matrix.

With T over (mode, source), loss included, and the overlaps S of the sources' photons,

    ⟨Π zⱼ^nⱼ⟩ = perm(A₀ + Σ zⱼ Aⱼ),   Aⱼ[a, b] = S[a, b] T*[j, a] T[j, b],   A₀ = 1 − Σ Aⱼ.

The permanent is expanded row by row. Each set of columns holds a polynomial in z, whose
coefficients are numbered as `all_patterns` lists them. The gradient runs the same sums backward.
"""

from functools import lru_cache

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.patterns import all_patterns, count_patterns

CIRCUITS_WORTH_ONE_THREAD = 100


class PhotonPatterns:
    """`chances` is (circuit, pattern), over `all_patterns(modes, 0, sources)`.

    `transfer` is (circuit, mode, source), and `visibility` is (source,).

    >>> splitter = np.array([[[1, 1], [1, -1]]]) / np.sqrt(2)
    >>> PhotonPatterns(splitter, np.ones(2)).chances[0, 3:].round(6) + 0  # |2,0> |1,1> |0,2>
    array([0.5, 0. , 0.5])
    """

    def __init__(self, transfer: Complexes, visibility: Floats) -> None:
        circuits, modes, photons = transfer.shape
        self._transfer, self._tables = transfer, _tables(modes, photons)
        self._overlaps = np.outer(visibility, visibility) ** 0.25
        np.fill_diagonal(self._overlaps, 1)
        by_source = transfer.swapaxes(1, 2)
        #: (circuit, a, b, 1 + mode): A₀, and then each Aⱼ.
        self._entries = np.empty((circuits, photons, photons, 1 + modes), complex)
        lit = self._entries[..., 1:]
        np.multiply(by_source.conj()[:, :, None], by_source[:, None], out=lit)
        lit *= self._overlaps[..., None]
        self._entries[..., 0] = np.eye(photons) - lit.sum(axis=3)
        self.chances: Floats = np.empty((circuits, self._tables[1][-1]))
        self._expand(self.chances, self._entries[:0])

    def gradient(self, weights: Floats) -> Complexes:
        """(circuit, mode, source): ∂/∂Re T + i ∂/∂Im T of Σ weights · chances."""
        slopes = np.zeros_like(self._entries)
        self._expand(np.ascontiguousarray(weights, float), slopes)
        d_lit = (slopes[..., 1:] - slopes[..., :1]) * self._overlaps[..., None]
        # The chances are real, so the slope for T is the conjugate of that for T*.
        return np.asarray(2 * np.einsum("cabj,cjb->cja", d_lit, self._transfer))

    def _expand(self, values: Floats, slopes: Complexes) -> None:
        def expand(part: slice) -> None:
            _permanents(self._entries[part], *self._tables, values[part], slopes[part])

        in_threads(expand, len(values), CIRCUITS_WORTH_ONE_THREAD)


@lru_cache(maxsize=2)
def _tables(modes: int, photons: int) -> tuple[Ints, Ints, Ints]:
    """(pattern, 1 + mode): its number with a photon lost, or with one more in a mode. Then the
    number of patterns up to each total, and the size of each set of columns.
    """
    patterns = all_patterns(modes, 0, photons)
    ends = np.array([count_patterns(modes, 0, total) for total in range(photons + 1)])
    number = {pattern.tobytes(): k for k, pattern in enumerate(patterns)}
    steps = np.eye(1 + modes, modes, -1, dtype=patterns.dtype)
    grown = [[number[new.tobytes()] for new in old + steps] for old in patterns[: ends[-2]]]
    return np.array(grown, np.uint32), ends, np.array([s.bit_count() for s in range(2**photons)])


@kernel
def _permanents(
    entries: Complexes, grown: Ints, ends: Ints, sizes: Ints, values: Floats, slopes: Complexes
) -> None:
    """With no `slopes`, write the chances to `values`. Otherwise those are the weights."""
    photons, full = entries.shape[1], len(sizes) - 1
    forward = np.zeros((full + 1, ends[-1]), np.complex128)
    backward = np.zeros((full + 1, ends[-1]), np.complex128)
    for circuit in range(len(entries)):
        for columns in range(full + 1):
            for pattern in range(ends[sizes[columns]]):
                forward[columns, pattern] = backward[columns, pattern] = 0
        forward[0, 0] = 1
        for columns in range(full):
            row = sizes[columns]
            # The gradient does not need the last row's sums, which are most of the work.
            for column in range(0 if len(slopes) and row == photons - 1 else photons):
                if not columns >> column & 1:
                    entry, after = entries[circuit, row, column], forward[columns | 1 << column]
                    for pattern in range(ends[row]):
                        before = forward[columns, pattern]
                        for step in range(len(entry)):
                            after[grown[pattern, step]] += before * entry[step]
        for pattern in range(ends[-1]):
            if len(slopes):
                backward[full, pattern] = values[circuit, pattern]
            else:
                values[circuit, pattern] = forward[full, pattern].real
        for columns in range(full - 1 if len(slopes) else -1, -1, -1):
            row = sizes[columns]
            for column in range(photons):
                if not columns >> column & 1:
                    entry, after = entries[circuit, row, column], backward[columns | 1 << column]
                    slope = slopes[circuit, row, column]
                    for pattern in range(ends[row]):
                        before, total = forward[columns, pattern], 0j
                        for step in range(len(entry)):
                            weight = after[grown[pattern, step]]
                            slope[step] += weight * before
                            total += weight * entry[step]
                        backward[columns, pattern] += total
