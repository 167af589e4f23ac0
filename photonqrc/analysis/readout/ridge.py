"""Ridge regression, with its penalty chosen by cross-validation."""

import numpy as np

from photonqrc.analysis.readout.folds import Dependence, Fold, validation_folds
from photonqrc.analysis.readout.least_squares import EPSILON, Fit, LinearMap, least_error
from photonqrc.arrays import Floats

#: Penalties in units of the largest eigenvalue of ZᵀZ. The strongest comes first and wins a tie.
PENALTIES = np.logspace(3, -16, 58)
#: Above this size the Gram matrix is used: several times faster than an SVD, at half the digits.
LARGEST_SVD = 128
#: A feature that varies by less than this share of its mean varies only by rounding.
ROUNDING = 1e-13
ROWS_IN_CACHE = 1_024


def fit_ridge(
    features: Floats,
    targets: Floats,
    importance: Floats | None = None,
    *,
    shared: bool = False,
    groups: Dependence = None,
) -> Fit:
    """Minimise Σ_i c_i (y_i − z_i·w − b)² + λ |w|², for standardised features z and importance c.

    `features` is (input, feature), `targets` is (input, target) and `importance` is (input,). Each
    target gets its own λ unless `shared`. With Z = U S Vᵀ, the fit is Ŷ = U S² / (S² + λ) Uᵀ Y, so
    one decomposition serves every λ. Rows with the same number in `groups` are left out together,
    and the windows of a series are validated in order.
    """
    rows = len(features)
    share = np.full(rows, 1 / rows) if importance is None else importance / importance.sum()
    center, level = share @ features, share @ targets
    root = np.sqrt(share)[:, None]
    standard = features - center
    standard *= root
    inverse_scale = _inverse_scale(features, standard, center)
    standard *= inverse_scale
    # Scaling magnifies what rounding left of the mean, which would pass for one more feature.
    standard -= root * (root.T @ standard)
    centred = (targets - level) * root

    left, variances, right = _decompose(standard)
    projected = left.T @ centred
    penalties = PENALTIES * (variances.max(initial=0) or 1.0)
    folds = validation_folds(groups, rows)
    kept = folds.alone if folds.together else slice(None)
    errors = _leave_one_out(left[kept], variances, centred[kept], projected, share[kept], penalties)
    for fold in folds.together:
        errors += _leave_fold_out(left * np.sqrt(variances), centred, root, fold, penalties)
    best = least_error(errors, shared)

    shrunk = projected / (variances[:, None] + penalties[best])
    weights = standard.T @ (left @ shrunk) if right is None else right @ shrunk
    weights *= inverse_scale[:, None]
    error = errors[best, np.arange(len(best))] / folds.share
    return Fit(LinearMap(weights, level - center @ weights), error, {"penalty": penalties[best]})


def _inverse_scale(features: Floats, centred: Floats, center: Floats) -> Floats:
    """√(share of rows in which a feature fired) / its standard deviation.

    Standardising alone would give a few chance events the weight of a well-measured feature. One
    that fired in a single row could fit that row but never be validated, so it gets 0.
    """
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    fired = np.count_nonzero(features, axis=0)
    varies = (spread > ROUNDING * np.abs(center)) & (fired > 1)
    return np.asarray(np.sqrt(fired / len(features)) / np.where(varies, spread, np.inf))


def _decompose(standard: Floats) -> tuple[Floats, Floats, Floats | None]:
    """U, S² and V S, to the numerical rank. V is left out where it would be as large as Z."""
    rows, width = standard.shape
    if min(rows, width) <= LARGEST_SVD and width <= 32 * LARGEST_SVD:
        left, values, right = np.linalg.svd(standard, full_matrices=False)
        rank = np.count_nonzero(values > values[0] * EPSILON * (rows + width))
        return left[:, :rank], values[:rank] ** 2, right[:rank].T * values[:rank]
    gram = standard @ standard.T if rows <= width else standard.T @ standard
    variances, vectors = np.linalg.eigh(gram)
    kept = variances > variances[-1] * EPSILON * len(gram)
    variances, vectors = variances[kept], vectors[:, kept]
    if rows <= width:
        return vectors, variances, None
    return standard @ (vectors / np.sqrt(variances)), variances, vectors * np.sqrt(variances)


def _leave_one_out(
    left: Floats,
    variances: Floats,
    centred: Floats,
    projected: Floats,
    share: Floats,
    penalties: Floats,
) -> Floats:
    """The error over (penalty, target): row i, left out, misses by (y_i − ŷ_i) / (1 − H_ii).

    Both are summed from what the penalty holds back and what lies outside the features' span, so
    that neither is a small difference of large numbers.
    """
    held_back = penalties / (variances[:, None] + penalties)
    errors = np.zeros((len(penalties), centred.shape[1]))
    for start in range(0, len(left), ROWS_IN_CACHE):
        rows = slice(start, start + ROWS_IN_CACHE)
        squares = left[rows] ** 2
        outside = 1 - share[rows] - squares.sum(axis=1)
        unexplained = centred[rows] - left[rows] @ projected
        spanned = outside < 1e-9
        outside[spanned], unexplained[spanned] = 0, 0
        freedom = np.maximum(outside[:, None] + squares @ held_back, 1e-100)
        for target in range(centred.shape[1]):
            missed = left[rows] @ (held_back * projected[:, [target]]) + unexplained[:, [target]]
            errors[:, target] += np.sum((missed / freedom) ** 2, axis=0)
    return errors


def _leave_fold_out(
    standard: Floats, centred: Floats, root: Floats, fold: Fold, penalties: Floats
) -> Floats:
    """The error over (penalty, target) in the fold's validation rows, of a fit to its others.

    Both tables have each row weighted by `root`, the square root of its share.
    """
    fit, validate = fold
    mean = root[fit].T / np.sum(root[fit] ** 2)
    standard, centred = (table - root * (mean @ table[fit]) for table in (standard, centred))
    if not standard.size:
        return np.tile(np.sum(centred[validate] ** 2, axis=0), (len(penalties), 1))
    left, variances, right = _decompose(standard[fit])
    held_out = standard[validate] @ (standard[fit].T @ left if right is None else right)
    projected, truth = left.T @ centred[fit], centred[validate]
    shrinking = 1 / (variances[:, None] + penalties)
    errors = np.empty((len(penalties), truth.shape[1]))
    for target in range(truth.shape[1]):
        missed = held_out @ (shrinking * projected[:, [target]])
        missed -= truth[:, [target]]
        errors[:, target] = np.einsum("ij,ij->j", missed, missed)
    return errors
