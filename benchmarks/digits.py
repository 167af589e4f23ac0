"""Three photons in 12 modes classify digits: python -m benchmarks.digits [--tune | --design]

Each figure is the test accuracy in percent, as the mean and standard deviation over seeds. A seed
sets the split, the mesh and the shots. Everything is fitted to that seed's training rows.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.model_selection import cross_val_score

import photonqrc as qrc

VISIBILITIES = {"single photons": 0.92, "distinguishable photons": 0.0}
DEPTHS = {"1e3 shots": {"shots": 1_000}, "1e4 shots": {}, "exact": {"exact": True}}
SPANS = (0.6, 0.9, 1.3, 1.8)


def chip(visibility):
    return {
        "driver": "simulator",
        "modes": 12,
        "sources": {"kind": "single-photon", "ports": [1, 5, 9], "visibility": visibility},
        "transmission": {"output": 0.3},
        "detectors": {"kind": "click", "min_photons": 3},
    }


def candidates(device, seed, options):
    given = {"encoding": "phase", "data": {"task": "digits"}}
    given |= {"shots": 1_000, "seed": seed}
    if options.design:
        return [qrc.design(given, device=device, features="patterns", steps=30, progress=False)]
    if options.tune:
        return [given | {"encoding": {"kind": "phase", "span": span}} for span in SPANS]
    return [given]


def best_on_training_rows(runs, depth):
    def validated(run):
        rows = run.examples.is_train
        if "exact" in depth:
            features = run.exact(features="patterns").values[rows]
        else:
            features = run.features(features="patterns", **depth)["mean"].values[rows]
        labels = run.examples.targets.values[rows, 0]
        return cross_val_score(qrc.ReadoutClassifier(), features, labels, cv=3).mean()

    return max(runs, key=validated) if len(runs) > 1 else runs[0]


def accuracies(seed, options):
    """By (model, depth). The baselines have no shot noise."""
    found = {}
    for name, visibility in VISIBILITIES.items():
        with TemporaryDirectory() as folder:
            device = chip(visibility)
            runs = [
                qrc.acquire(
                    each, Path(folder, f"{k}.zarr"), device=device, shots=10_000, progress=False
                )
                for k, each in enumerate(candidates(device, seed, options))
            ]
            for title, depth in DEPTHS.items():
                run = best_on_training_rows(runs, depth)
                baselines = bool(visibility) and title == "exact"
                result = qrc.train(run, features="patterns", baselines=baselines, **depth)
                test = result.sel(split="test")
                found[name, title] = test.accuracy.item()
                if baselines:
                    found |= {(b, title): a for b, a in test.baseline_accuracy.to_series().items()}
    for title in DEPTHS:
        interfering, classical = (found[name, title] for name in VISIBILITIES)
        found["difference", title] = interfering - classical
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    ways = parser.add_mutually_exclusive_group()
    ways.add_argument("--tune", action="store_true", help="cross-validate the span of the phases")
    ways.add_argument("--design", action="store_true", help="design each reservoir first")
    options = parser.parse_args()
    table = 100 * pd.DataFrame([accuracies(seed + 1, options) for seed in range(options.seeds)])
    cells = {key: f"{each.mean():.1f} ± {each.std():.1f}" for key, each in table.items()}
    print(pd.Series(cells).unstack(sort=False).fillna("").to_string())


if __name__ == "__main__":
    main()
