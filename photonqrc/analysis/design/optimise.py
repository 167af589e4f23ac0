"""Designing the reservoir of a set-up, from its training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from photonqrc.analysis.capacity.resolvable import resolved_eigentasks
from photonqrc.analysis.design.choice import blocks_to_vary
from photonqrc.analysis.design.models import goals_for, require_designable
from photonqrc.analysis.design.objective import Objective
from photonqrc.analysis.design.search import refit, search
from photonqrc.analysis.pilots import Draw, SimulatedRuns, chooser_of, simulated_runs
from photonqrc.analysis.readout.folds import Fold, validation_split
from photonqrc.analysis.readout.scores import distinct_labels
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.arrays import Floats, Ints
from photonqrc.blas import one_blas_thread
from photonqrc.counts.patterns import count_patterns
from photonqrc.data.targets import with_kind
from photonqrc.errors import InputError
from photonqrc.model.classical_light import Kind, classical_light
from photonqrc.model.encodings.base import State
from photonqrc.model.encodings.designed import completed
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.progress import progress_bar
from photonqrc.seeds import derive_seed, stream
from photonqrc.spec.data import Targets
from photonqrc.spec.design import DesignOptions
from photonqrc.spec.setup import Setup

FEWEST_ROWS = 10
#: Of more training rows, a random choice is used.
MOST_ROWS = 5_000
#: Of single photons, rows times patterns.
MOST_CHANCES = 20_000_000
#: Folds are added until this many rows are validated, or all of them. An accuracy is coarser.
ROWS_TO_VALIDATE = {"r2": 250, "accuracy": 500}
#: With labels, the loss goes on falling as easy rows move to their targets, and the accuracy does
#: not follow. So a step must gain more.
LEAST_GAIN = {"r2": 0.001, "accuracy": 0.15}


@dataclass(frozen=True, eq=False)
class Outcome:
    #: What replaces arrays of the encoding's state: nothing, if that did not validate better.
    arrays: State
    measure: str
    before: float
    after: float
    parameters: int
    history: Floats
    best_step: int
    #: The inputs that the design has seen.
    inputs: Ints


@one_blas_thread()
def optimise(
    setup: Setup,
    given: FittedEncoding,
    options: DesignOptions,
    light: Kind | None = None,
    progress: bool = False,
) -> Outcome:
    """Improve `given` on the set-up's twin, with its own light or with classical `light`."""
    twin, examples = setup.record.twin, setup.examples
    require_designable(twin)
    inputs = np.flatnonzero(examples.is_train)
    if len(inputs) < FEWEST_ROWS:
        raise InputError(f"A design needs {FEWEST_ROWS} training rows, and has {len(inputs)}.")
    most = MOST_ROWS
    if twin.single_photons:
        most = min(most, MOST_CHANCES // count_patterns(twin.modes, 0, twin.n_sources))
    inputs = np.sort(stream(options.seed, "design rows").permutation(inputs)[:most])
    task = LearningTask.of_setup(setup, _targets(setup, options), inputs)
    is_scored = options.goal == "score"
    blocks = blocks_to_vary(given, twin, examples, options.vary)
    X, folds = examples.rows(inputs), _folds(task)

    def simulate(arrays: State) -> tuple[SimulatedRuns, Draw]:
        """Features with real shot noise, of all orders, and on the twin as it is."""
        encoding = given.with_state(completed(given.state, arrays, twin))
        chip, circuits = twin, encoding.circuits(X, twin)
        # A control's readout takes the patterns that the chip's own light gives.
        choose = chooser_of(setup.record, circuits)
        used = choose(options.features)
        if not is_scored:
            used = choose.within(options.features, None, None, len(X) - 2)[0]
        if light is not None:
            chip, circuits = classical_light(twin, circuits, light)
        seed = derive_seed(options.seed, "design shots")
        runs = simulated_runs(chip, circuits, used, 1, seed, options.shots)
        return runs, runs.draw(options.shots, 0)

    def validated(each_fold: list[State]) -> float:
        if not is_scored:
            return _capacity(*simulate(each_fold[0]), options.shots)
        return _score(task, folds, [simulate(arrays)[1].means for arrays in each_fold])

    start, outputs = given.circuits(X, twin), _outputs(task) if is_scored else None
    features = chooser_of(setup.record, start)(options.features)
    goals = goals_for(twin, start, features, options.shots, outputs, light)
    before = validated([{}])
    rows = [(np.flatnonzero(fold.fit), np.flatnonzero(fold.validate)) for fold in folds]
    with progress_bar("Designing", 100, progress) as meter:
        advance, tries = _in_parts(meter, len(folds) * len(goals) + 1), []
        for goal in goals:
            objective = Objective(given.state, blocks, X, goal)
            found = search(objective, rows, options.steps, LEAST_GAIN[_measure(task)], advance)
            after = validated([objective.finished(x) for x in found.by_fold])
            tries.append((after, objective, found))
        (after, objective, found), arrays = max(tries, key=lambda each: each[0]), {}
        # The loss must fall too, since a score also moves by chance. Accuracies often tie.
        if found.best_step and (after > before or after == before < 1):
            arrays = objective.finished(refit(objective, found, np.arange(len(X)), advance))
    measure = "resolvable" if not is_scored else _measure(task)
    size = len(objective.start)
    scores = measure, before, after if arrays else before
    return Outcome(arrays, *scores, size, found.history, found.best_step, inputs)


def _in_parts(meter: Callable[[float], None], parts: int) -> Callable[[float], None]:
    return lambda share: meter(100 * share / parts)


def _targets(setup: Setup, options: DesignOptions) -> Targets:
    targets = setup.examples.targets
    if options.goal == "capacity":
        return Targets(np.zeros((len(setup.examples), 1)), ("none",))
    if targets is None:
        raise InputError(
            "A design for the score needs a target. Give data.target, or design for capacity."
        )
    return with_kind(targets, setup.record.stated("kind"), 'kind = "..." in [data]')


def _outputs(task: LearningTask) -> Floats:
    """What the readout regresses on, scaled so that its error is 1 − R²."""
    truth = task.truth
    are_labels = truth.dtype.kind == "U"
    y = (truth == distinct_labels(truth)).astype(float) if are_labels else truth
    if not np.ptp(y, axis=0).all():
        raise InputError("A target is the same in every training row, so nothing can be learnt.")
    variance = y.var(axis=0).sum() if are_labels else y.var(axis=0) * y.shape[1]
    return np.asarray((y - y.mean(axis=0)) / np.sqrt(variance))


def _folds(task: LearningTask) -> list[Fold]:
    folds: list[Fold] = []
    done = np.zeros(len(task.truth), bool)
    while done.sum() < ROWS_TO_VALIDATE[_measure(task)]:
        fold = validation_split(task, len(folds))
        if (done & fold.validate).any():  # The folds have come full circle.
            break
        folds.append(fold)
        done |= fold.validate
    return folds


def _measure(task: LearningTask) -> str:
    return "accuracy" if task.truth.dtype.kind == "U" else "r2"


def _score(task: LearningTask, folds: list[Fold], tables: list[Floats]) -> float:
    """The default readout's score over all validation rows. One table may serve every fold."""
    prediction = task.truth.copy()
    for number, fold in enumerate(folds):
        features = tables[number % len(tables)]
        readout = replace(task, is_train=fold.fit).fit("ridge", features)
        prediction[fold.validate] = readout(features[fold.validate])
    rows = np.any([fold.validate for fold in folds], axis=0)
    score = float(replace(task, is_train=rows).scores(prediction)[_measure(task)][0])
    if np.isnan(score):
        raise InputError("A target is the same in every validation row, so R² is undefined there.")
    return score


def _capacity(pilots: SimulatedRuns, draw: Draw, shots: int) -> float:
    if shots < 2:
        raise InputError("Shot noise cannot be measured from 1 shot per input. Use at least 2.")
    return resolved_eigentasks(draw.means, pilots.shot_covariance(draw), shots).capacity(shots)
