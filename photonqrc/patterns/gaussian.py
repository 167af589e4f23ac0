"""Taylor coefficients of the generating function of Gaussian light.

With U = I − Z on the quadratures, G = det(I + UΣ)^(−½) exp(−½ μᵀ (I + UΣ)⁻¹ U μ). About a point,
with K = (I + ΣU)⁻¹ Σ and ν = (I + ΣU)⁻¹ μ,

    log G(z + y) = log G(z) + Σ_k [tr (YK)^k / 2k + ½ νᵀ (YK)^(k−1) Y ν].

Schmidt modes and dark counts add their logarithms.
"""

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.patterns.by_series import Terms, box_of


def gaussian_cost(terms: Terms, layers: int, own_channels: int) -> tuple[float, float]:
    """Roughly the seconds and the bytes for one circuit."""
    variables, box = terms.sizes()
    width = 2 * (variables + own_channels)
    points = 1 + np.diff(terms.point, axis=0).any(axis=1).sum()
    products = points * (2 * (terms.point.shape[1] + own_channels)) ** 3
    products += (box * (width + 2) ** 3).sum()
    pairs = ((terms.order + 1.0) * (terms.order + 2.0) / 2).prod(axis=1).sum()
    seconds = 1e-9 * layers * products + 3e-9 * pairs + 2e-6 * len(box)
    return float(seconds), float(8 * (box * (width**2 + width + 3)).max(initial=0))


@kernel
def gaussian_coefficients(
    covariance: Floats, mean: Floats, routes: Floats, dark: Floats, point: Floats, order: Patterns
) -> Floats:
    """(circuit, term), from Σ (circuit, Schmidt mode, q, q) and the first Schmidt mode's μ.

    `routes` (circuit, q, mode) says where the photons of a quadrature's channel are detected.
    """
    circuits, layers, size, _ = covariance.shape
    found = np.empty((circuits, len(point)))
    tilted = np.empty((layers, size, 2 * size + 1))
    for c in range(circuits):
        log_value = 0.0
        for t in range(len(point)):
            moved = t == 0
            for j in range(len(dark)):
                moved = moved or point[t, j] != point[t - 1, j]
            if moved:
                log_value = _tilt(covariance[c], mean[c], routes[c], dark, point[t], tilted)
            found[c, t] = np.exp(log_value) * _coefficient(tilted, routes[c], dark, order[t])
    return found


@kernel
def _tilt(
    covariance: Floats, mean: Floats, routes: Floats, dark: Floats, point: Floats, tilted: Floats
) -> float:
    """log G at the point. Each layer of `tilted` becomes [·, K, ν]. No pivot can vanish."""
    size, log_value = len(mean), 0.0
    u = np.zeros(size)
    for j in range(len(dark)):
        log_value -= dark[j] * (1 - point[j])
        for a in range(size):
            u[a] += routes[a, j] * (1 - point[j])
    for layer in range(len(covariance)):
        system = tilted[layer]
        for a in range(size):
            for b in range(size):
                system[a, b] = (a == b) + covariance[layer, a, b] * u[b]
                system[a, size + b] = covariance[layer, a, b]
            system[a, -1] = mean[a] * (layer == 0)
        for a in range(size):
            if u[a] == 0:
                continue
            pivot = system[a, a]
            log_value -= 0.5 * np.log(pivot)
            for b in range(a, 2 * size + 1):
                system[a, b] /= pivot
            for other in range(size):
                factor = system[other, a] * (other != a)
                for b in range(a, 2 * size + 1):
                    system[other, b] -= factor * system[a, b]
        for a in range(size):
            log_value -= 0.5 * mean[a] * u[a] * system[a, -1]
    return log_value


@kernel
def _coefficient(tilted: Floats, routes: Floats, dark: Floats, order: Patterns) -> float:
    """That of G(z + y) / G(z)."""
    modes, steps, powers = box_of(order)
    if len(modes) == 0:
        return 1.0
    size, box = len(routes), len(powers)
    used, width = np.empty(size, np.int64), 0
    for a in range(size):
        share = 0.0
        for mode in modes:
            share += routes[a, mode]
        used[width] = a
        width += share > 0
    # Each coefficient of the logarithm, times its degree.
    logs, degree = np.zeros(box), np.zeros(box, np.int64)
    for v in range(len(modes)):
        logs[steps[v]] = dark[modes[v]]
    # The coefficients of (KY)^k, and one of (YK)^(k−1) Y.
    chains, last = np.zeros((box, width, width)), np.empty((width, width))
    for a in range(width):
        chains[0, a, a] = 1.0
    for system in tilted:
        for index in range(1, box):
            last[:], chains[index], degree[index] = 0.0, 0.0, 0
            for v in range(len(modes)):
                degree[index] += powers[index, v]
                for a in range(width):
                    share = routes[used[a], modes[v]]
                    if powers[index, v] and share:
                        for b in range(width):
                            last[a, b] += share * chains[index - steps[v], a, b]
            for a in range(width):
                for b in range(width):
                    means = system[used[a], -1] * last[a, b] * system[used[b], -1]
                    logs[index] += 0.5 * degree[index] * means
                    entry = system[used[a], size + used[b]]
                    for k in range(width):
                        chains[index, a, k] += entry * last[b, k]
                logs[index] += 0.5 * chains[index, a, a]
    return _exponential(logs, degree, steps, powers)


@kernel
def _exponential(logs: Floats, degree: Ints, steps: Ints, powers: Ints) -> float:
    """The last coefficient of exp(L), from |α| G_α = Σ_β |β| L_β G_(α−β)."""
    series, digits = np.ones(len(logs)), np.zeros(powers.shape[1], np.int64)
    for index in range(1, len(logs)):
        total, part, v = 0.0, 0, 0
        while v < len(digits):
            if digits[v] == powers[index, v]:
                part -= digits[v] * steps[v]
                digits[v] = 0
                v += 1
            else:
                part += steps[v]
                digits[v] += 1
                total += logs[part] * series[index - part]
                v = 0
        series[index] = total / degree[index]
    return float(series[-1])
