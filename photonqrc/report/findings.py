"""The sentences on a readout that open the report. No difference within the noise is a win."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from photonqrc.analysis.readout.paired import Verdict, blind_guess, compare_predictions
from photonqrc.analysis.readout.score_table import baselines_of, controls_in
from photonqrc.analysis.readout.target_choice import resolve_targets
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.wording import counted, printable

RIVALS = {
    # The paper can also be read as not centring the inputs, and that machine is far stronger.
    "elm": "an extreme learning machine without biases",
    "elm_bias": "an extreme learning machine with biases",
    "linear": "a linear fit",
    "last_value": "repeating the last value",
    "echo_state": "an echo state network",
    "coherent": "coherent light",
    "thermal": "thermal light",
    "distinguishable": "distinguishable photons",
    "no_interferometer": "coherent light with no interferometer",
    "network": "a trained network of the same size",
    "mean": "always predicting the training mean",
    "commonest": "always predicting the commonest label",
}
VERDICTS: dict[Verdict, str] = {
    "worse": "{} is worse than {}.",
    "within noise": "{} is not clearly different from {}.",
    "too few": "there are too few independent test inputs to rank {} against {}.",
    "better": "{} is better than {}.",
}
#: A label is reported as missed only if it has this many test inputs.
FEWEST_MISSED = 3
NAMES_LISTED = 4
#: A target with a lower R² is pointed out.
UNLEARNT = 0.05
#: Without exact features, the score is compared with that of this many times fewer shots.
FEWER_BY = 4


@dataclass(frozen=True)
class Judge:
    """Scores predictions of the inputs of one result, and ranks them."""

    task: LearningTask
    #: False where the score has no interval, because even the groups of test rows are too alike.
    can_rank: bool = True

    @classmethod
    def of(cls, run: Run, result: xr.Dataset) -> "Judge":
        task = LearningTask.of(run, resolve_targets(run, None, None, None), result["input"].values)
        interval = result.get("r2_interval")
        return cls(task, interval is None or bool(np.isfinite(interval.values[-1]).all()))

    @property
    def measure(self) -> str:
        return "accuracy" if self.task.truth.dtype.kind == "U" else "R²"

    def score(self, prediction: Any, split: int = 1) -> float:
        scores = self.task.scores(self._table(prediction))
        return float(scores["r2" if "r2" in scores else "accuracy"][split])

    def text(self, score: float) -> str:
        """With two digits of the error, so that 0.9994 is not shown as 1."""
        if self.measure == "accuracy":
            return f"{score:.{1 + (0.999 < score < 1)}%}"
        digits = min(max(2, 1 - math.floor(math.log10(max(1 - score, 1e-9)))), 6)
        shown = f"{score:.3g}" if score < -10 else f"{round(score, digits) + 0:.{digits}f}"
        return shown.replace("-", "−")

    def verdict(self, ours: Any, theirs: Any) -> Verdict:
        if not self.can_rank:
            return "too few"
        return compare_predictions(self.task, self._table(ours), self._table(theirs))

    def ranking(self, who: str, ours: Any, rivals: Mapping[str, tuple[Any, float]]) -> str:
        """A sentence for each verdict, from each rival's prediction and score."""
        named: dict[Verdict, list[str]] = {verdict: [] for verdict in VERDICTS}
        for name, (theirs, score) in sorted(rivals.items(), key=lambda each: -each[1][1]):
            if np.isfinite(score):
                named[self.verdict(ours, theirs)].append(f"{RIVALS[name]} ({self.text(score)})")
        found = enumerate((VERDICTS[v], listed(each)) for v, each in named.items() if each)
        sentences = (form.format("it" if k else who, names) for k, (form, names) in found)
        return " ".join(each[0].upper() + each[1:] for each in sentences)

    def _table(self, prediction: Any) -> NDArray[Any]:
        return np.asarray(prediction).reshape(self.task.truth.shape)


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shots_per_input(facts: Mapping[str, Any]) -> str:
    """From the attributes of a result of `train`."""
    median = "a median of " * (facts["shots_fewest"] < facts["shots"])
    kept = "post-selected " * ("post_selection" in facts)
    return f"{median}{counted(facts['shots'], kept + 'shot')} per input"


def find_score(section: Section, run: Run, result: xr.Dataset) -> None:
    """Of `train`: the score, and where it stands among guessing and the baselines."""
    judge, ours, facts = Judge.of(run, result), result["prediction"], result.attrs
    name = "accuracy" if "accuracy" in result else "r2"
    score, tested = judge.score(ours), int(judge.task.splits[1].sum())
    if not np.isfinite(score):
        reasons = {0: "no new input with shots is held out", 1: "only one input is held out"}
        why = reasons.get(tested, "a target does not vary over the test inputs")
        said = f"There is no test score, because {why}."
        if np.isfinite(own := judge.score(ours, split=0)):
            said += f" The training {judge.measure} of {judge.text(own)} says little of new inputs."
        section.find("Score", said, caution=True)
        _find_targets(section, judge, result)
        return
    low, high = result[f"{name}_interval"].values[1]
    interval = f" (95% interval {judge.text(low)} to {judge.text(high)})" if low <= high else ""
    targets = result.sizes.get("target", 1)
    rows = counted(tested, "held-out input" if judge.task.series is None else "held-out step")
    section.find(
        "Score",
        f"The reservoir's {judge.measure}{f', averaged over {targets} targets,' * (targets > 1)} "
        f"is {judge.text(score)}{interval} on {rows}, with {shots_per_input(facts)}.",
    )
    guess = blind_guess(judge.task)
    if judge.verdict(ours, guess) != "better":
        blind = {"mean" if name == "r2" else "commonest": (guess, judge.score(guess))}
        section.find("Score", judge.ranking("that", ours, blind), caution=True)
    elif name == "r2" and score <= 0:
        section.find("Score", "An R² of 0 or less is no better than a constant.", caution=True)
    _find_targets(section, judge, result)
    _find_missed_labels(section, result)
    for note in facts["notes"].splitlines():
        if "paper's relative error" not in note:
            section.find("Score", note)
    rivals = {
        key: (part["baseline_prediction"], float(part[f"baseline_{name}"][1]))
        for key, part in baselines_of(result)
    }
    if rivals:
        said = judge.ranking("the reservoir", ours, rivals)
    else:
        said = "There is no classical model to compare with: the run has no input values for one."
    section.find("Baselines", said)


def _find_targets(section: Section, judge: Judge, result: xr.Dataset) -> None:
    """A mean over the targets can hide one that was not learnt."""
    if result.sizes.get("target", 1) == 1:
        return
    scores = result["r2_by_target"].sel(split="test").to_series().dropna().sort_values()
    if len(scores):
        ends = [f"{judge.text(scores.iloc[k])} for {printable(scores.index[k])}" for k in (0, -1)]
        said = f"runs from {ends[0]} to {ends[1]}" if len(scores) > 1 else f"is {ends[0]}"
        section.find("Score", f"By target, the R² {said}.", caution=scores.iloc[0] < UNLEARNT)


def _find_missed_labels(section: Section, result: xr.Dataset) -> None:
    """A high accuracy can hide a rare label that is never found."""
    if "confusion" not in result:
        return
    matrix = result["confusion"].sel(split="test").values
    inputs = matrix.sum(axis=1)
    missed = np.flatnonzero((matrix.diagonal() == 0) & (inputs >= FEWEST_MISSED))
    if len(missed):
        names = [f'"{printable(label)}"' for label in result["true_label"].values[missed]]
        if len(names) > NAMES_LISTED:
            names[NAMES_LISTED - 1 :] = [f"{len(names) - NAMES_LISTED + 1:,} other labels"]
        said = f"It gets all {inputs[missed].sum():,} test inputs of {listed(names)} wrong."
        section.find("Score", said, caution=True)


def find_controls(
    section: Section, run: Run, result: xr.Dataset, fewer_shots: bool, twin_holds: bool
) -> None:
    """The controls are simulated, so on a real chip their fair rival is the twin's own light."""
    judge = Judge.of(run, result)
    rivals = {k: (p["prediction"], judge.score(p["prediction"])) for k, p in controls_in(result)}
    on_twin = "twin" in rivals
    ours, score = rivals.pop("twin", (result["prediction"], judge.score(result["prediction"])))
    if not np.isfinite(score):
        return
    who = "the simulated reservoir" if on_twin else "the reservoir"
    who += f" ({judge.text(score)})" * (on_twin or fewer_shots)
    section.find("Controls", judge.ranking(who, ours, rivals))
    if fewer_shots:
        section.find("Controls", f"To save time, this uses only {shots_per_input(result.attrs)}.")
    if not twin_holds:
        said = "The shots do not confirm the model of the chip, so this may not hold on the chip."
        section.find("Controls", said)


def find_gain_from_shots(
    section: Section, run: Run, result: xr.Dataset, curves: xr.Dataset, twin_holds: bool
) -> None:
    """From exact features if they describe the chip, and otherwise from fewer of the shots."""
    judge = Judge(Judge.of(run, curves).task, Judge.of(run, result).can_rank)
    now = result["prediction"].sel(input=curves["input"])
    if not np.isfinite(score := judge.score(now)):
        return
    measure, present = judge.measure, judge.text(score)
    fewer = curves["shots"].values[:-1]
    fewer = fewer[fewer <= curves["shots"].values[-1] / FEWER_BY]
    if score == 1:
        said = f"This test set cannot show a gain from more shots: its {measure} is {present}."
    elif twin_holds and "exact_widest_prediction" in curves:
        limit = curves["exact_widest_prediction"]
        answers: dict[Verdict, str] = {
            "better": "More shots would help",
            "worse": "More shots alone would not help this readout",
            "within noise": "This test set shows no clear gain from more shots",
            "too few": "The test set is too small to tell whether more shots would help",
        }
        best = judge.text(judge.score(limit))
        change = f"stay at {best}" if best == present else f"go from {present} to {best}"
        said = (
            f"{answers[judge.verdict(limit, now)]}: with unlimited shots (exact features), the "
            f"{measure} would {change}."
        )
    elif len(fewer):
        before = curves["widest_prediction"].sel(shots=fewer[-1])
        verdict = judge.verdict(now, before)
        answer = "It is not clear whether more shots would help"
        if verdict == "better":
            answer = "More shots may help, since the score was still rising"
        said = (
            f"{answer}: the {measure} is {judge.text(judge.score(before))} with "
            f"{counted(int(fewer[-1]), 'shot')} per input, and {present} with all of them."
        )
    else:
        said = "There are too few shots to tell how much more of them would help."
    if left_out := result.sizes["input"] - curves.sizes["input"]:
        said += f" This leaves out the {counted(left_out, 'input')} with the fewest shots."
    section.find("More shots", said)
