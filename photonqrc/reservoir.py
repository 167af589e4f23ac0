"""A simulated reservoir in memory, which is also a scikit-learn transformer."""

import hashlib
import os
import secrets
import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats
from photonqrc.counts.screened import Screened, trusted
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.choice import FeatureChooser
from photonqrc.feature_sets.feedback import FEW_INPUTS, FeedbackMoments
from photonqrc.feature_sets.moments import Moments
from photonqrc.feature_sets.pattern_choice import pilot_inputs, pilot_shots
from photonqrc.model.encodings.choice import EncodingLike, encoding_keys, load_encoding, with_keys
from photonqrc.model.encodings.designed import with_design
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.model.encodings.pulses import loop_window
from photonqrc.model.sampling import check_cost, sample_counts
from photonqrc.model.unitary import UnitaryLike, resolve_transfer
from photonqrc.seeds import derive_seed, new_seed, stream
from photonqrc.simulation import require_simulator
from photonqrc.spec.base import in_lower_case
from photonqrc.spec.chip_rows import optics_rows
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.data import TIME_KEYS, Examples
from photonqrc.spec.design import Design
from photonqrc.spec.experiment import (
    MAX_SHOTS,
    Experiment,
    ExperimentLike,
    is_haar,
    load_experiment,
    reservoir_rows,
)
from photonqrc.spec.profile import DeviceLike, load_profile
from photonqrc.store.calibrations import twin_in_force
from photonqrc.summary import Summarised
from photonqrc.wording import counted

if TYPE_CHECKING:
    from photonqrc.run import Run

_DEFINING = ("device", "unitary", "transfer", "encoding", "design", "seed")
_NESTED = "encoding__"
# With the process id it names a process. The id alone recurs in containers and on other hosts.
_SESSION = secrets.token_hex(8)


class Reservoir(Summarised, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A device, a unitary and an encoding, as in an experiment file.

    `fit` learns the scaling of the inputs. `exact` and `sample` need no `fit`: they learn it from
    the first inputs that they see, and keep it. `transform` gives the features up to `max_order`
    from `shots` fresh shots per input, or exact ones where `shots` is None. With
    `features="covariances"` it and `exact` give the mean counts and their covariances. With
    "patterns" they give the frequencies of whole patterns: all that the chip gives or, where those
    are too many, the commonest for the inputs of `fit`. `n_features` keeps only so many columns.

    `encoding` is a table of keys, an `Encoding`, or a function from inputs to `Circuits`. A
    measured `transfer` matrix (detector, source) takes the place of the unitary. `design` is that
    of an experiment from `photonqrc.design`, and goes with that experiment's `encoding`.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> qrc.Reservoir("sim5", encoding={"max_db": 4}, seed=1).fit_transform(X).shape
    (200, 31)
    """

    encoding_: FittedEncoding
    #: The examples of the last run, if they are a series, which the next run may continue.
    _series: Examples | None

    def __init__(
        self,
        device: DeviceLike = "sim5",
        *,
        unitary: UnitaryLike = "haar",
        transfer: UnitaryLike | None = None,
        encoding: EncodingLike | None = None,
        design: Design | None = None,
        shots: int | None = 100_000,
        max_order: int | None = None,
        features: str = "moments",
        n_features: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.device = device
        self.unitary = unitary
        self.transfer = transfer
        self.encoding = encoding
        self.design = design
        self.shots = shots
        self.max_order = max_order
        self.features = features
        self.n_features = n_features
        self.seed = seed

    @classmethod
    def from_experiment(cls, experiment: ExperimentLike, **params: Any) -> Self:
        """The unfitted reservoir of an experiment, such as one from `photonqrc.design`.

        It takes all settings but `[data]`. `params` replace them. An experiment holds only its
        device's name, so give `device` again if that was a profile made in Python.

        >>> qrc.Reservoir.from_experiment("paper", shots=1000).encoding
        {'kind': 'squeezing', 'max_db': 2.6}
        """
        given = load_experiment(experiment)
        if given.reservoir is not None:
            raise InputError(
                f"This experiment takes its reservoir from the stored run {given.reservoir}, which "
                "a Reservoir cannot do. Use photonqrc.acquire."
            )
        return cls(**{k: getattr(given, k) for k in (*_DEFINING, "shots", "max_order")} | params)

    def __setattr__(self, name: str, value: Any) -> None:
        # Another unitary is another reservoir: `exact` must not go on with the old one.
        if name in _DEFINING:
            self.__dict__.pop("encoding_", None)
        # scikit-learn prints every parameter, and a profile hides the keys that a dict would show.
        is_table = name == "device" and isinstance(value, Mapping)
        if is_table and in_lower_case(value).keys() & {"options", "remote"}:
            value = load_profile(value)
        super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, each key of the encoding is one, as `encoding__KEY`.

        >>> qrc.Reservoir("sim5", encoding={"max_db": 4}).get_params()["encoding__max_db"]
        4
        """
        keys = encoding_keys(self.encoding) if deep else {}
        return dict(super().get_params(deep)) | {f"{_NESTED}{k}": v for k, v in keys.items()}

    def set_params(self, **params: Any) -> Self:
        """As scikit-learn's. `encoding__max_db` and the like set one key of the encoding.

        >>> qrc.Reservoir("sim5").set_params(encoding__max_db=4).encoding
        {'max_db': 4}
        """
        nested = [name for name in params if name.startswith(_NESTED)]
        keys = {name.removeprefix(_NESTED): params.pop(name) for name in nested}
        super().set_params(**params)
        if keys:
            self.encoding = with_keys(self.encoding, keys)
        return self

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Draw the unitary and fit the encoding to `X` (input, column).

        `y` is not used: a reservoir learns only the scaling of its inputs.

        >>> qrc.Reservoir("sim5", seed=1).fit(np.eye(3)).n_features_in_
        3
        """
        self._fit(validate_data(self, X, dtype=np.float64))
        order = max(1, int(self._feature_set().orders.max()))
        self.encoding_.encoding.check(self.encoding_.state, self.profile_, order)
        return self

    def circuits(self, X: ArrayLike) -> Circuits:
        """The circuit for each row of `X` (input, column).

        >>> qrc.Reservoir("sim5", encoding={"kind": "squeezing"}).circuits(np.eye(5)[:3])
        <Circuits: squeezing (3, 5), unitary (5, 5)>
        """
        is_fitted = self.__sklearn_is_fitted__()
        rows = self._checked(X, is_fitted)
        fitted = self.encoding_ if is_fitted else self._fit(rows)
        circuits = fitted.circuits(rows, self.profile_)
        if clipped := np.count_nonzero(fitted.encoding.clipped(rows, fitted.state)):
            warnings.warn(
                f"{clipped} of {len(rows)} inputs lie beyond the encoding's range, and were "
                "clipped to its edge.",
                ClippedInputsWarning,
                stacklevel=3,
            )
        return circuits

    def exact(self, X: ArrayLike, max_order: int | None = None) -> xr.DataArray:
        """The features that infinitely many shots would give, over (input, feature).

        `X` is (input, column), and `max_order` is the most detectors in one product of counts.

        >>> qrc.Reservoir("sim5", seed=1).exact(np.eye(5), max_order=1)["feature"].values.tolist()
        ['n0', 'n1', 'n2', 'n3', 'n4']
        """
        circuits = self.circuits(X)
        features = self._feature_set(max_order)
        return features.labelled(features.exact(self.profile_, circuits))

    def sample(self, X: ArrayLike, shots: int | None = None) -> Counts:
        """A histogram of `shots` fresh shots for each row of `X` (input, column).

        >>> qrc.Reservoir("sim5", seed=1).sample(np.eye(5), shots=1000).shots(0).shape
        (1000, 5)
        """
        each, circuits = self._shots(shots), self.circuits(X)
        return sample_counts(self.profile_, Batch.of(circuits, each, self._next_seed(X)))

    def run(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        shots: int | None = None,
        *,
        test: float | None = None,
        split: str | None = None,
        groups: ArrayLike | None = None,
        kind: str | None = None,
        window: int | None = None,
        horizon: int | None = None,
        **keys: Any,
    ) -> "Run":
        """A run in memory, which every analysis takes and `save` stores. Its shots are fresh.

        `test`, `split`, `kind`, `window`, `horizon` and further `keys` of a series are as in
        `[data]`, and `groups` has a value for each input. An unfitted reservoir is fitted to the
        training rows. A fitted one takes inputs for new ones, and holds them all out, if they have
        no `y` or if they continue the series of its last run.

        `X` is (input, column), `y` is (input,) or (input, target), and `shots` are per input.

        >>> X = np.random.default_rng(0).random((200, 5))
        >>> qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=100)
        <Run in memory: 200 inputs, 20,000 simulated shots of 5 modes>
        """
        # These take a while to import, and `transform` needs none of them.
        from photonqrc.acquisition.prepare import set_up
        from photonqrc.acquisition.resume import run_in_memory
        from photonqrc.data.arrays import Rows
        from photonqrc.data.examples import load_examples
        from photonqrc.devices.simulator import Simulator
        from photonqrc.run import Run

        is_fitted, each = self.__sklearn_is_fitted__(), self._shots(shots)
        profile = self.profile_ if is_fitted else load_profile(self.device)
        require_simulator(profile)
        seed = self.seed_ if is_fitted else self._seed()
        data = {"test": test, "split": split, "kind": kind, "window": window, "horizon": horizon}
        if stray := keys.keys() - {"columns", *TIME_KEYS}:
            raise TypeError(f"run() got an unexpected keyword argument {min(stray)!r}")
        data |= keys
        keys = {"device": profile.name, "shots": each, "seed": seed, "max_order": self.max_order}
        for key in ("unitary", "transfer"):
            given = getattr(self, key)
            keys[key] = given if isinstance(given, str | None) else "array"
        experiment = Experiment.parse(keys | {"data": data, "design": self.design}, "run")
        encoding = None if is_fitted else load_encoding(self.encoding, profile).encoding
        names = list(getattr(self, "feature_names_in_", ())) if is_fitted else []
        are_new = is_fitted and y is None and test is None
        earlier, rows = self._series if is_fitted else None, Rows(X, y, groups)
        with loop_window(experiment.data, profile, encoding) as windowed:
            experiment = experiment.changed(data=windowed)
            examples = load_examples(
                windowed, seed, columns=names or None, earlier=earlier, rows=rows, new=are_new
            )
        # A call that is refused must not leave its fit to the next one, so a copy is fitted.
        fitted = copy(self)
        if not is_fitted:
            fitted._fit(examples.rows(examples.is_train), seed, examples.window)
            fitted.n_features_in_ = len(examples.columns)
        setup = set_up(experiment, fitted.profile_, seed, examples, fitted.encoding_)
        assert setup.circuits is not None
        check_cost(profile, setup.circuits, each, in_memory=True)
        self.__dict__.update(fitted.__dict__)
        if not is_fitted:
            self.__dict__.pop("feature_names_in_", None)
            are_named = all(isinstance(name, str) for name in getattr(X, "columns", [0]))
            if are_named and examples.series is None:
                self.feature_names_in_ = np.array(examples.columns, object)
        setup = replace(setup, record=setup.record.changed(repeat=self._runs))
        self._runs += 1
        if examples.series is not None:
            self._series = examples
        return Run(run_in_memory(setup, Simulator(profile)))

    def transform(self, X: ArrayLike) -> Floats:
        """The features (input, feature) of `X` (input, column), from fresh shots at each call.

        >>> reservoir = qrc.Reservoir("sim5", shots=10**6, max_order=1, seed=1).fit(np.eye(5))
        >>> measured, exact = reservoir.transform(np.eye(5)), reservoir.exact(np.eye(5))
        >>> assert np.allclose(measured, exact, atol=0.01)
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self, "encoding_")
        features, circuits = self._feature_set(), self.circuits(X)
        if self.shots is None:
            return features.exact(self.profile_, circuits)
        each, seed = self._shots(None), self._next_seed(X)
        if len(circuits) <= FEW_INPUTS and type(features) is Moments:
            if (key := (each, features.order)) not in self._feedback:
                self._feedback[key] = FeedbackMoments(self.profile_, circuits[:1], *key)
            return self._feedback[key].means(circuits, seed)[:, : features.width]
        return features.means(trusted(sample_counts(self.profile_, Batch.of(circuits, each, seed))))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """The name of each column of `transform`. "n0*n1" is the mean product of two counts.

        >>> reservoir = qrc.Reservoir({"driver": "simulator", "modes": 2}).fit(np.eye(2))
        >>> reservoir.get_feature_names_out().tolist()
        ['n0', 'n1', 'n0*n1']
        """
        check_is_fitted(self, "encoding_")
        return np.array(self._feature_set().names, object)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """In place of scikit-learn's diagram, which a Pipeline still draws."""
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        is_fitted = self.__sklearn_is_fitted__()
        rows: dict[str, Any] = {}
        try:
            profile = self.profile_ if is_fitted else load_profile(self.device)
            rows["device"] = f"{profile.name}, {counted(profile.modes, 'mode')}"
            rows |= optics_rows(profile)
            rows |= reservoir_rows(self, rows["interferometer"] if profile.loops else "Haar-random")
            if is_fitted:
                rows["encoding"] = self.encoding_.encoding.describe(self.encoding_.state)
                rows["input columns"] = self.n_features_in_
                rows["features"] = f"{len(self.get_feature_names_out()):,} {self.features}"
        except InputError as mistake:
            rows["problem"] = str(mistake)
        rows["shots per input"] = "none: exact features" if self.shots is None else self.shots
        seed = self.seed_ if is_fitted else self.seed
        rows["seed"] = "drawn when it is fitted" if seed is None else str(seed)
        designed = self.design._summary()[1] if isinstance(self.design, Design) else ()
        return f"Reservoir, {'fitted' if is_fitted else 'not fitted'}", [*rows.items(), *designed]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoding_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None
        return tags

    def _fit(self, rows: Floats, seed: int | None = None, window: int = 1) -> FittedEncoding:
        transfer, profile = resolve_transfer(self.transfer, load_profile(self.device))
        profile = self.profile_ = twin_in_force(profile)
        self.seed_ = self._seed() if seed is None else seed
        self._call_seeds, self._runs = stream(self.seed_, "shots"), 0
        self._series, self._fitted_in = None, (_SESSION, os.getpid())
        self._pilot_rows = rows[pilot_inputs(len(rows))]
        self._feature_sets: dict[tuple[Any, ...], FeatureSet] = {}
        self._feedback: dict[tuple[int, int], FeedbackMoments] = {}
        named = load_encoding(self.encoding, profile)
        if self.design is not None and self.design.settings and not is_haar(self.unitary):
            raise InputError("The design sets the interferometer. Leave unitary out.")
        fitted = FittedEncoding.fit(
            named, rows, profile, self.unitary, self.seed_, transfer=transfer, window=window
        )
        self.encoding_ = with_design(fitted, self.design, profile)
        self.profile_ = profile.fed_by(self.encoding_.state.get("transfer"))
        return self.encoding_

    def _checked(self, X: Any, is_fitted: bool) -> Floats:
        """scikit-learn's check takes longer than an input's shots, so a plain array skips it."""
        is_plain = is_fitted and type(X) is np.ndarray and X.dtype == np.float64 and X.size
        fits = is_plain and X.shape[1:] == (self.n_features_in_,) and np.isfinite(X).all()
        if not fits or hasattr(self, "feature_names_in_"):
            X = validate_data(self, X, dtype=np.float64, reset=not is_fitted)
        return np.asarray(X)

    def _next_seed(self, X: ArrayLike) -> int:
        require_simulator(self.profile_)
        seed = int(self._call_seeds.bit_generator.random_raw()) >> 1
        if self._fitted_in == (_SESSION, os.getpid()):
            return seed
        # Every worker's copy has this same seed, and would give its inputs the others' noise.
        return derive_seed(seed, hashlib.sha256(np.asarray(X, float).tobytes()).hexdigest())

    def _seed(self) -> int:
        return new_seed() if self.seed is None else self.seed

    def _shots(self, shots: int | None) -> int:
        return whole_number("shots", self.shots if shots is None else shots, most=MAX_SHOTS)

    def _feature_set(self, max_order: int | None = None) -> FeatureSet:
        """It is kept until the next fit, since ranking patterns takes shots."""
        asked = self.features, self.max_order if max_order is None else max_order, self.n_features
        if asked not in self._feature_sets:
            chooser = FeatureChooser(self.profile_, tuple(range(self.profile_.modes)), self._pilot)
            self._feature_sets[asked] = chooser(*asked)
        return self._feature_sets[asked]

    def _pilot(self) -> Screened:
        circuits = self.encoding_.circuits(self._pilot_rows, self.profile_)
        return pilot_shots(self.profile_, circuits, self.seed_)


class ClippedInputsWarning(UserWarning):
    """Some inputs lay beyond the range that the encoding learnt from its training rows."""
