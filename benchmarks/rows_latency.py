"""Small jobs, where the fixed costs decide. The two sides take turns, and the least time counts."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

import numpy as np

import photonqrc as qrc
from benchmarks.harness import Row, best_time, workload
from benchmarks.processes import COMMAND, waited

EXPERIMENT = {
    "device": "sim5",
    "shots": 100_000,
    "seed": 1,
    "data": {"task": "polynomial", "train": 300, "test": 100},
}


def over_xarray(limits: dict[str, float], repeats: int) -> list[Row]:
    commands = {name: (COMMAND, name, "run") for name in limits}
    commands["xarray"] = sys.executable, "-c", "import xarray"
    with TemporaryDirectory() as folder:
        qrc.acquire(EXPERIMENT, Path(folder, "run"), progress=False)
        rounds = [
            [waited(*command, folder=folder).seconds for command in commands.values()]
            for _ in range(repeats)
        ]
    *ours, xarray = np.min(rounds, axis=0)
    return [
        Row(
            f"`photonqrc {name}` on 400 inputs of 5 modes", "`import xarray`", xarray, own, 1 / most
        )
        for (name, most), own in zip(limits.items(), ours, strict=True)
    ]


def one_input(
    chip: str, modes: int = 5, lossy: bool = True, target: float = 0, kind: str = "", **keys: dict
) -> Row:
    profile, unitary, x = workload(modes, 1000 if target else 200, lossy)
    encoding = {"kind": kind} if kind else None
    unitary = "haar" if kind == "phase" or keys else unitary
    reservoir = qrc.Reservoir(profile | keys, unitary=unitary, encoding=encoding, seed=1).fit(x)

    def alone() -> list[np.ndarray]:
        return [reservoir.transform(row) for row in x[:, None]]

    exact = reservoir.exact(x, 1).values
    assert (abs(np.vstack(alone())[:, :modes] - exact) < 0.03 * np.sqrt(exact + 1e-3)).all()
    times = best_time(lambda: reservoir.transform(x)) / len(x), best_time(alone) / len(x)
    work = f"`transform` of one input at 1e5 shots, {modes} modes, {chip}"
    return Row(work, "One input of a batch", *times, target)


def single_inputs() -> list[Row]:
    """The target is for the default encoding on five modes. The rest show how far that carries."""
    photons = {"kind": "single-photon", "ports": [0, 2, 4]}
    return [
        one_input("lossless", lossy=False, target=1 / 2.5),
        one_input("lossy", target=1 / 2.5),
        one_input("lossy", 10),
        one_input("lossy, phase encoding", kind="phase"),
        one_input("lossy, displacement encoding", kind="displacement"),
        one_input("three single photons", 6, lossy=False, sources=photons),
    ]


def top_ups(shots: int = 10_000) -> Row:
    """Each top-up is timed on copies of the run. The disk's times vary, so the median counts."""

    def top_up(run: Path, number: int) -> float:
        start = time.perf_counter()
        qrc.acquire(EXPERIMENT, run, shots=(1 + number) * shots, progress=False)
        return time.perf_counter() - start

    with TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(60):
            if number == 3:
                copytree(folder / "60", folder / "3")
            top_up(folder / "60", number)
        rounds = [
            [top_up(copytree(folder / str(n), folder / f"{n}-{k}"), n) for n in (3, 60)]
            for k in range(9)
        ]
    times = map(statistics.median, zip(*rounds, strict=True))
    return Row("The 60th top-up of 400 inputs by 1e4 shots", "The 3rd", *times, 1 / 1.5)


ROWS = {
    22: partial(over_xarray, {"info": 1.5, "train": 2, "capacity": 2}, repeats=7),
    23: partial(over_xarray, {"report": 5}, repeats=5),
    24: single_inputs,
    27: top_ups,
}
