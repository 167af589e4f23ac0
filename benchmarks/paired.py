"""How often the report's paired test ranks two predictions: python -m benchmarks.paired"""

from collections import Counter

import numpy as np

from photonqrc.analysis.readout.paired import compare_predictions
from photonqrc.analysis.readout.task import LearningTask

TRIALS = 1_000
#: The rival's errors. Ours are normal, with a variance of 1.
RIVALS = {
    "the same": lambda rng, shape: rng.normal(size=shape),
    "twice the squared error": lambda rng, shape: rng.normal(size=shape) * np.sqrt(2),
    "Student's t, of the same variance": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
}

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for inputs in (30, 100, 1_000):
        rows, truth = np.arange(inputs), np.linspace(0, 1, inputs)[:, None]
        task = LearningTask(truth, rows < 0, None, rows, rows)
        for name, errors in RIVALS.items():
            pairs = (
                (rng.normal(size=truth.shape), errors(rng, truth.shape)) for _ in range(TRIALS)
            )
            found = Counter(compare_predictions(task, truth + a, truth + b) for a, b in pairs)
            print(f"{inputs} inputs, {name}:", *(f"{k} {n / TRIALS:.1%}" for k, n in found.items()))
