"""What `train` or a capacity measure would report of a run that has not been made."""

import numpy as np

from photonqrc.analysis.capacity.memory import most_inputs
from photonqrc.analysis.capacity.memory_bits import memory_of_features
from photonqrc.analysis.capacity.resolvable import resolved_eigentasks
from photonqrc.analysis.eigentasks import MAX_EIGENTASK_FEATURES, check_eigentask_size
from photonqrc.analysis.inputs import InputChoice, distinct_sample
from photonqrc.analysis.pilots import chooser_of, simulated_runs
from photonqrc.analysis.readout.eigentask_fit import ShotNoise
from photonqrc.analysis.readout.methods import for_exact_features
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.arrays import Floats
from photonqrc.data.targets import classes_of, with_kind
from photonqrc.errors import InputError
from photonqrc.seeds import derive_seed
from photonqrc.spec.setup import Setup

SCORES = ("r2", "nmse", "accuracy")
MEASURES = (*SCORES, "bits", "resolvable")
_BY_MEASURE = '--measure accuracy or r2, or with kind = "..." in [data]'


class Forecast:
    """One of `MEASURES` for simulated runs of a set-up. The same call gives the same answer."""

    def __init__(
        self,
        setup: Setup,
        measure: str,
        pilots: int,
        seed: int,
        *,
        method: str = "ridge",
        features: str = "moments",
        n_features: int | None = None,
        max_order: int | None = None,
    ) -> None:
        record, examples = setup.record, setup.examples
        if setup.circuits is None or record.experiment is None:
            raise ValueError("A forecast needs the set-up of an experiment.")
        self._measure, self._method = measure, method
        inputs = np.arange(len(examples))
        training = inputs[examples.is_train] if examples.is_train.any() else inputs
        choose = chooser_of(record, setup.circuits[training])
        used = choose(features, max_order, n_features)
        if self._measure in SCORES:
            self._task = _task(setup, self._measure)
        elif self._measure == "bits":
            everything = InputChoice(inputs, None, 0)
            inputs, _ = distinct_sample(setup, everything, most_inputs(used), 0)
        else:
            most = min(MAX_EIGENTASK_FEATURES, len(inputs) - 2)
            used = choose.within(features, max_order, n_features, most)[0]
        if self._measure == "resolvable" or self._method == "eigentask":
            check_eigentask_size(len(used))
        seed = derive_seed(seed, "plan", record.seed)
        self._pilot_runs = simulated_runs(record.twin, setup.circuits[inputs], used, pilots, seed)

    def at(self, shots: int, repeat: int) -> float:
        """The measure of one simulated run that acquires `shots` shots per input."""
        pilot_runs = self._pilot_runs
        if self._measure == "bits":
            halves = (pilot_runs.draw(shots // 2, repeat, part).means for part in (0, 1))
            return float(memory_of_features(next(halves), next(halves))["bits"])
        draw = pilot_runs.draw(shots, repeat)
        if self._measure == "resolvable":
            covariance = pilot_runs.shot_covariance(draw)
            return resolved_eigentasks(draw.means, covariance, shots).capacity(shots)
        noise = None
        if self._method == "eigentask":
            noise = ShotNoise(pilot_runs.shot_covariance(draw), shots)
        return self._score(draw.means, self._method, noise)

    def limit(self) -> float:
        """The measure with exact features."""
        exact = self._pilot_runs.exact
        if self._measure == "bits":
            return float(memory_of_features(exact)["bits"])
        if self._measure == "resolvable":
            noiseless = np.zeros((exact.shape[1],) * 2)
            return resolved_eigentasks(exact, noiseless, 1).capacity(np.inf)
        return self._score(exact, for_exact_features(self._method), None)

    def _score(self, features: Floats, method: str, noise: ShotNoise | None) -> float:
        score = float(self._task.fit_and_score(method, features, noise)[self._measure][1])
        if np.isnan(score):
            cause = "is 0 in a test row" if self._measure == "nmse" else "does not vary in the test"
            raise InputError(
                f"The target {cause}, so {self._measure} is undefined. Plan for another."
            )
        return score


def default_measure(setup: Setup) -> str:
    """The test score, or resolvable capacity for an experiment that has none."""
    targets = setup.examples.targets
    if targets is None or setup.examples.is_train.all():
        return "resolvable"
    targets = with_kind(targets, setup.record.stated("kind"), _BY_MEASURE)
    return "accuracy" if targets.are_labels else "r2"


def _task(setup: Setup, measure: str) -> LearningTask:
    examples = setup.examples
    if examples.targets is None or examples.is_train.all():
        raise InputError(
            f"To plan for {measure}, the experiment needs data.target and rows held out by "
            "data.test. Add them, or plan for bits or resolvable."
        )
    targets, kind = examples.targets, setup.record.stated("kind")
    if kind is None and classes_of(targets) is not None:
        # The measure says whether codes are classes.
        kind = "classification" if measure == "accuracy" else "regression"
    targets = with_kind(targets, kind, _BY_MEASURE)
    if targets.are_labels != (measure == "accuracy"):
        held, fix = ("labels", "accuracy") if measure != "accuracy" else ("numbers", "r2 or nmse")
        raise InputError(
            f"The experiment's target holds {held}, which have no {measure}. Use {fix}."
        )
    return LearningTask.of_setup(setup, targets, np.arange(len(examples)))
