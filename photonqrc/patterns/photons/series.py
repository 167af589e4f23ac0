"""Taylor coefficients of the generating function of single photons.

    G(z) = perm(S ∘ (I − T† U T)) · ∏_a (1 − p_a (T† U T)_aa) · exp(−tr(D U)), with U = I − Z

S holds the photons' overlaps, p the chances of a second photon and D the dark counts. Glynn's
formula makes the permanent a sum of products of factors that are linear in z, as the next ones are.
"""

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.patterns.by_series import Terms, box_of
from photonqrc.patterns.photons.state import Photons


def series_cost(light: Photons, terms: Terms) -> tuple[float, float]:
    """Roughly the seconds and the bytes for one circuit."""
    variables, box = terms.sizes()
    n = light.sources
    each = 2.0 ** min(n - 1, 500) * n * (box + 1) * (variables + 1) + n * n * light.modes + 500
    return float(1.5e-9 * each.sum()), float((8 * box * (variables + 4)).max(initial=0))


def photon_coefficients(light: Photons, terms: Terms) -> Floats:
    """(circuit, term)"""
    overlaps = np.sqrt(np.outer(light.common, light.common))
    np.fill_diagonal(overlaps, 1)
    transfer, noise = np.ascontiguousarray(light.transfer), (light.second, light.dark_counts)
    return _coefficients(transfer, overlaps, *noise, terms.point, terms.order)


@kernel
def _coefficients(
    transfer: Complexes,
    overlaps: Floats,
    second: Floats,
    dark: Floats,
    point: Floats,
    order: Patterns,
) -> Floats:
    found, n = np.empty((len(transfer), len(point))), len(second)
    for t in range(len(point)):
        modes, steps, powers = box_of(order[t])
        # Each entry of the matrix: its value at the point, then its slope in each variable.
        matrix = np.empty((n, n, len(modes) + 1), np.complex128)
        factors = np.empty((n, len(modes) + 1), np.complex128)
        series, product = np.empty(len(powers), np.complex128), np.empty(len(powers), np.complex128)
        noise = np.empty(len(powers))
        for index in range(len(powers)):
            noise[index] = 1.0
            for v in range(len(modes)):
                for k in range(powers[index, v]):
                    noise[index] *= dark[modes[v]] / (k + 1)
        silence = 0.0
        for j in range(len(dark)):
            silence -= dark[j] * (1 - point[t, j])
        for c in range(len(transfer)):
            _fill(transfer[c], overlaps, point[t], modes, matrix)
            _permanent(matrix, steps, powers, factors, product, series)
            for a in range(n):
                if second[a]:
                    for v in range(len(modes) + 1):
                        factors[a, v] = second[a] * matrix[a, a, v] + (1 - second[a]) * (v == 0)
                    _times(series, factors, a, steps, powers)
            total = 0.0
            for index in range(len(powers)):
                total += series[index].real * noise[len(powers) - 1 - index]
            found[c, t] = total * np.exp(silence)
    return found


@kernel
def _fill(
    transfer: Complexes, overlaps: Floats, point: Floats, modes: Ints, matrix: Complexes
) -> None:
    for a in range(len(matrix)):
        for b in range(len(matrix)):
            seen = 0j
            for j in range(len(point)):
                seen += np.conj(transfer[j, a]) * transfer[j, b] * (1 - point[j])
            matrix[a, b, 0] = overlaps[a, b] * ((a == b) - seen)
            for v in range(len(modes)):
                slope = np.conj(transfer[modes[v], a]) * transfer[modes[v], b]
                matrix[a, b, v + 1] = overlaps[a, b] * slope


@kernel
def _permanent(
    matrix: Complexes,
    steps: Ints,
    powers: Ints,
    factors: Complexes,
    product: Complexes,
    series: Complexes,
) -> None:
    """Fill `series`. The signs of the columns follow a Gray code."""
    n, _, width = matrix.shape
    series[:], factors[:] = 0, 0
    for a in range(n):
        for b in range(n):
            for v in range(width):
                factors[a, v] += matrix[a, b, v]
    weight = 0.5 ** (n - 1)
    for step in range(1, (1 << (n - 1)) + 1):
        product[:] = 0
        product[0] = weight
        for a in range(n):
            _times(product, factors, a, steps, powers)
        for index in range(len(series)):
            series[index] += product[index]
        b, change = flipped(step)
        weight = -weight
        for a in range(n):
            for v in range(width):
                factors[a, v] += change * matrix[a, b, v]


@kernel
def flipped(step: int) -> tuple[int, float]:
    """Which sign a Gray code flips at this step, from all +1 at step 0, and by how much."""
    place = 0
    while not (step >> place) & 1:
        place += 1
    return place, 2.0 if (step >> (place + 1)) & 1 else -2.0


@kernel
def _times(series: Complexes, factors: Complexes, row: int, steps: Ints, powers: Ints) -> None:
    for index in range(len(series) - 1, -1, -1):
        total = series[index] * factors[row, 0]
        for v in range(powers.shape[1]):
            if powers[index, v]:
                total += series[index - steps[v]] * factors[row, v + 1]
        series[index] = total
