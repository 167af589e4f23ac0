"""The readouts as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from photonqrc.analysis.readout.least_squares import LinearMap
from photonqrc.analysis.readout.methods import fit_readout
from photonqrc.arrays import Floats, Ints
from photonqrc.data.groups import equal_rows, joined, numbered
from photonqrc.errors import InputError


class _LinearReadout(BaseEstimator):  # type: ignore[misc]
    def __init__(self, method: str = "ridge") -> None:
        self.method = method

    def _keep(self, linear: LinearMap, X: ArrayLike) -> Self:
        self.coef_, self.intercept_ = linear.weights.T, linear.intercept
        self.features_ = _names(X)
        return self

    def _outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, _table(X), dtype=np.float64, reset=False)
        for trained, given in zip(self.features_, _names(X), strict=False):
            if trained != given:
                raise InputError(
                    f'The feature "{given}" is in the column that held "{trained}" in training. '
                    "Give the same features in the same order."
                )
        return np.asarray(features @ self.coef_.T + self.intercept_)


class Readout(MultiOutputMixin, RegressorMixin, _LinearReadout):  # type: ignore[misc]
    """ŷ = R @ coef_.T + intercept_, for features R over (input, feature).

    `method` is "ridge", "pinv" or "relative", as in `train`. `predict` gives a DataArray for a
    DataArray, and otherwise an array: over (input) or (input, target), as y was.

    "pinv" is plain least squares with no intercept, as in the paper.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> qrc.Readout().fit(X, 3 * X[:, 0] + 1).predict([[2, 0, 0, 0, 0]]).round(2)
    array([7.])
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the weights to features `X` (input, feature) and `y` (input,) or (input, target).

        Rows with equal `groups`, a label or the inputs for each row, are validated together.

        >>> qrc.Readout("pinv").fit([[0], [1], [2]], [0, 2, 4]).coef_.round(6)
        array([2.])
        """
        features, targets = validate_data(
            self, _table(X), y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        if targets.dtype.kind not in "biuf":
            raise InputError("Readout fits numbers. For labels, use ReadoutClassifier.")
        columns = np.asarray(targets, float).reshape(len(features), -1)
        readout = fit_readout(self.method, features, columns, groups=_groups(features, groups))
        self._keep(readout.fit.map, X)
        if targets.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The prediction for features `X` (input, feature), over (input) or (input, target).

        >>> qrc.Readout("pinv").fit([[0], [1], [2]], [0, 2, 4]).predict([[10]]).round(6)
        array([20.])
        """
        return _like(X, self._outputs(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # It divides by the targets, and gives up R² for a low relative error.
        tags.target_tags.positive_only = tags.regressor_tags.poor_score = self.method == "relative"
        return tags


class ReadoutClassifier(ClassifierMixin, _LinearReadout):  # type: ignore[misc]
    """The class with the highest score in R @ coef_.T + intercept_.

    "ridge" regresses on the classes' indicators and turns the result into a linear discriminant.
    "pinv" takes the indicators' plain least-squares fit.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> labels = np.where(X[:, 0] > 0.5, "high", "low")
    >>> assert qrc.ReadoutClassifier().fit(X[:150], labels[:150]).score(X[150:], labels[150:]) > 0.9
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the weights to features `X` (input, feature) and labels `y` (input,).

        Rows with equal `groups`, a label or the inputs for each row, are validated together.

        >>> qrc.ReadoutClassifier("pinv").fit([[1, 0], [0, 1]], ["a", "b"]).classes_.tolist()
        ['a', 'b']
        """
        features, labels = validate_data(self, _table(X), y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, index = np.unique(labels, return_inverse=True)
        together = _groups(features, groups)
        readout = fit_readout(self.method, features, index[:, None], groups=together)
        return self._keep(readout.fit.map, X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Each class's score for features `X` (input, feature), over (input, class).

        With two classes it is the second one's score minus the first one's, over (input).

        >>> readout = qrc.ReadoutClassifier("pinv").fit([[1, 0], [0, 1]], ["a", "b"])
        >>> readout.decision_function([[0.9, 0.1], [0.2, 0.8]]).round(6)
        array([-0.8,  0.6])
        """
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Any:
        """The label of each row of features `X` (input, feature).

        >>> readout = qrc.ReadoutClassifier("pinv").fit([[1, 0], [0, 1]], ["a", "b"])
        >>> readout.predict([[0.9, 0.1], [0.2, 0.8]]).tolist()
        ['a', 'b']
        """
        winners = self._outputs(X).argmax(axis=1)
        return _like(X, self.classes_[winners])


def _groups(features: Floats, given: ArrayLike | None) -> Ints:
    """Equal rows of features are a group in any case, as exact features of equal inputs are."""
    if given is None:
        return equal_rows(features)
    labels = np.asarray(given)
    if labels.ndim not in (1, 2) or len(labels) != len(features):
        raise InputError(
            f"groups has shape {labels.shape}, but needs a label, or a row of inputs, for each of "
            f"the {len(features):,} rows."
        )
    columns = [numbered(column) for column in labels.reshape(len(labels), -1).T]
    return joined(equal_rows(np.transpose(columns).astype(float)), equal_rows(features))


def _table(X: Any) -> Any:
    """The means of `run.features()`, or any table, with a dimension "feature" put last."""
    if isinstance(X, xr.Dataset) and "mean" in X:
        X = X["mean"]
    return X.transpose(..., "feature") if isinstance(X, xr.DataArray) and "feature" in X.dims else X


def _names(X: Any) -> list[str]:
    """scikit-learn checks the column names of a DataFrame itself, but not those of a DataArray."""
    table = _table(X)
    is_named = isinstance(table, xr.DataArray) and "feature" in table.coords
    return list(map(str, table["feature"].values.ravel())) if is_named else []


def _like(X: Any, values: NDArray[Any]) -> Any:
    table = _table(X)
    if not isinstance(table, xr.DataArray):
        return values
    rows = table.isel({table.dims[1]: 0}, drop=True)
    return xr.DataArray(values, rows.coords, (*rows.dims, "target")[: values.ndim])
