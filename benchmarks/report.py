"""The time and peak memory of `report`, on a usual run and on wide, many-featured and long ones.

python -m benchmarks.report
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import photonqrc as qrc
from benchmarks.processes import COMMAND, waited


def simulated(out: Path, shots: int, **data: object) -> None:
    experiment = {"device": "sim5", "shots": shots, "seed": 1, "data": data}
    qrc.acquire(experiment, out, progress=False)


def imported(out: Path, inputs: int, shots: int, modes: int) -> None:
    """Poisson counts, whose rates follow three input columns."""
    rng = np.random.default_rng(0)
    X = rng.random((inputs, 3))
    rates = 0.1 * (X @ rng.random((3, modes))) ** 2
    counts = np.array([rng.poisson(each, (shots, modes)).astype(np.uint8) for each in rates])
    np.save(out.with_suffix(".npy"), counts)
    table = np.column_stack([X, 1 + X.prod(axis=1)])
    np.savetxt(out.with_suffix(".csv"), table, delimiter=",", header="a,b,c,y", comments="")
    files = {"inputs": out.with_suffix(".csv"), "target": "y"}
    qrc.import_shots([out.with_suffix(".npy")], out, progress=False, **files)


RUNS = {
    "400 inputs of 5 modes": lambda out: simulated(
        out, 100_000, task="polynomial", train=300, test=100
    ),
    "8 inputs of 1,000 modes (500,500 features)": lambda out: imported(out, 8, 1_000, 1_000),
    "300 inputs of 400 modes (80,200 features)": lambda out: imported(out, 300, 200, 400),
    "A series of 100,000 steps, with a window of 40": lambda out: simulated(
        out, 10_000, task="narma10", window=40, train=75_000, test=25_000
    ),
}

if __name__ == "__main__":
    print("| Run | Time | Peak memory |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        for number, (name, make) in enumerate(RUNS.items()):
            make(path := Path(folder, f"{number}.zarr"))
            # The first report may compile.
            seconds, peak = min(waited(COMMAND, "report", path) for _ in range(2))
            print(f"| {name} | {seconds:.1f} s | {peak:,.0f} MB |", flush=True)
    seconds, peak = min(waited(sys.executable, "-c", "import xarray") for _ in range(3))
    print(f'| `python -c "import xarray"` | {seconds:.2f} s | {peak:,.0f} MB |')
