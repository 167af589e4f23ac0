"""What sets the NMSE of the paper's Fig. 3a, as medians: python -m benchmarks.paper_nmse"""

import numpy as np
import pandas as pd

import photonqrc as qrc
from photonqrc.arrays import Floats
from photonqrc.paper.tasks import POLYNOMIAL
from photonqrc.paper.trial import EXACT, Trial


def relative_squares(trial: Trial, method: str, shots: float, lowest: float = 0) -> Floats:
    """Of each test input, sorted, with x on [lowest, lowest + 1]."""
    labels, truth = (POLYNOMIAL.target(lowest + trial.inputs(part)) for part in ("train", "test"))
    readout = qrc.Readout(method).fit(trial.means("train", shots, 0), labels)
    return np.sort((readout.predict(trial.means("test", shots, 0)) / truth - 1) ** 2)


def measures(trial: Trial) -> dict[str, float]:
    exact = relative_squares(trial, "pinv", EXACT)
    return {
        "median relative error, exact": np.median(exact) ** 0.5,
        "share of the five worst inputs": exact[-5:].sum() / exact.sum(),
        "relative readout, 1e5 shots": relative_squares(trial, "relative", 1e5).mean(),
        "relative readout, exact": relative_squares(trial, "relative", EXACT).mean(),
        "x on [1, 2], 1e5 shots": relative_squares(trial, "pinv", 1e5, lowest=1).mean(),
    }


if __name__ == "__main__":
    print(pd.DataFrame(measures(Trial(seed)) for seed in range(1, 41)).median().to_string())
