"""Three photons in 12 modes classify digits: python -m benchmarks.digits

Each figure is the test accuracy in percent, as the mean and standard deviation over seeds. A seed
sets the split, the mesh and the shots. Everything is fitted to that seed's training rows.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import photonqrc as qrc

VISIBILITIES = {"single photons": 0.92, "distinguishable photons": 0.0}
DEPTHS = {"1e3 shots": {"shots": 1_000}, "1e4 shots": {}, "exact": {"exact": True}}


def chip(visibility):
    return {
        "driver": "simulator",
        "modes": 12,
        "sources": {"kind": "single-photon", "ports": [1, 5, 9], "visibility": visibility},
        "transmission": {"output": 0.3},
        "detectors": {"kind": "click", "min_photons": 3},
    }


def accuracies(seed, design):
    """By (model, depth). The baselines have no shot noise."""
    given = {"device": "chip", "encoding": "phase", "data": {"task": "digits"}}
    given |= {"shots": 10_000, "seed": seed}
    found = {}
    for name, visibility in VISIBILITIES.items():
        experiment, device = given, {"device": chip(visibility), "progress": False}
        if design:
            experiment = qrc.design(given, shots=1_000, features="patterns", steps=30, **device)
        with TemporaryDirectory() as folder:
            run = qrc.acquire(experiment, Path(folder, "digits.zarr"), shots=10_000, **device)
            for depth, options in DEPTHS.items():
                baselines = bool(visibility) and depth == "exact"
                result = qrc.train(run, features="patterns", baselines=baselines, **options)
                test = result.sel(split="test")
                found[name, depth] = test.accuracy.item()
                if baselines:
                    found |= {(b, depth): a for b, a in test.baseline_accuracy.to_series().items()}
    for depth in DEPTHS:
        quantum, classical = (found[name, depth] for name in VISIBILITIES)
        found["difference", depth] = quantum - classical
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--design", action="store_true", help="design each reservoir first")
    options = parser.parse_args()
    seeds = range(1, options.seeds + 1)
    table = 100 * pd.DataFrame([accuracies(seed, options.design) for seed in seeds])
    cells = {key: f"{each.mean():.1f} ± {each.std():.1f}" for key, each in table.items()}
    print(pd.Series(cells).unstack(sort=False).fillna("").to_string())


if __name__ == "__main__":
    main()
