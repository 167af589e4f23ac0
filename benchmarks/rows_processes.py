"""What a user waits for: whole processes, threads, and growth with size. Times are wall times."""

import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import rows_sampling
from benchmarks.harness import Row, workload
from benchmarks.processes import COMMAND, Usage, printed, waited, write_toml

WALRUS_FIRST_CALLS = """
import numpy as np
from thewalrus.quantum import photon_number_expectation
from thewalrus.random import random_covariance
from thewalrus.samples import hafnian_sample_state
covariance = random_covariance(5, pure=True)
photon_number_expectation(np.zeros(10), covariance, [0, 1, 2])
hafnian_sample_state(covariance, 1)
"""

THREADS = """
import contextlib, time, numpy as np
from photonqrc.compiled import one_thread
from benchmarks.rows_processes import threaded_work
best, results = {{1: np.inf, 2: np.inf}}, {{}}
for threads in (1, 2) * 8:
    work = threaded_work({row})
    start = time.perf_counter()
    with one_thread() if threads == 1 else contextlib.nullcontext():
        results[threads] = work()
    best[threads] = min(best[threads], time.perf_counter() - start)
assert all(np.array_equal(*pair) for pair in zip(results[1], results[2]))
print(best[1], best[2])
"""


def stored_run() -> Row:
    profile, unitary, _ = workload(5, 1, lossy=True)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_toml(folder / "chip.toml", profile)
        np.save(folder / "unitary.npy", unitary)
        experiment = {"device": "chip.toml", "unitary": "unitary.npy", "shots": 100_000, "seed": 1}
        experiment |= {"encoding": {"max_r": 0.3}, "data": {"task": "polynomial"}}
        write_toml(folder / "e.toml", experiment)
        runs = [waited(COMMAND, "run", "e.toml", "--out", k, folder=folder) for k in "abcd"]
    peer = 1000 * rows_sampling.lossy().peer
    work = "`photonqrc run` of 1,000 inputs × 1e5 shots, stored"
    return Row(work, "Row 6's peer, sampling alone", peer, min(runs).seconds, 10)


def help_text() -> Row:
    ours = min(waited(COMMAND, "--help") for _ in range(10))
    numpy = min(waited(sys.executable, "-c", "import numpy") for _ in range(10))
    return Row("`photonqrc --help`", "3 × `import numpy`", 3 * numpy.seconds, ours.seconds, 1)


@cache
def _first_uses() -> tuple[float, float]:
    def cold(*command: object) -> float:
        with TemporaryDirectory() as folder:
            caches = dict.fromkeys(("NUMBA_CACHE_DIR", "MPLCONFIGDIR"), folder)
            return waited(*command, folder=folder, **caches).seconds

    return cold(sys.executable, "-c", WALRUS_FIRST_CALLS), cold(COMMAND, "demo")


def first_demo(target: float) -> Row:
    work = "The first `photonqrc demo`, compiling"
    return Row(work, "The Walrus's first two calls", *_first_uses(), target)


def threaded_work(row: int):
    """The work of a kernel row on a new reservoir, giving arrays that threads must not change."""
    import photonqrc as qrc

    (profile, unitary, x), max_r = {
        3: lambda: (workload(12, 2000, lossy=True), 0.3),
        7: lambda: (rows_sampling.x8_setting(), 1.0),
        11: lambda: (rows_sampling.many_modes_setting(32), 0.5),
    }[row]()
    encoding = {"max_r": max_r, "range": [0, 1]}
    reservoir = qrc.Reservoir(profile, unitary=unitary, seed=1, encoding=encoding).fit(x)
    if row == 3:
        return lambda: [reservoir.exact(x, 12).values]
    return lambda: [(counts := reservoir.sample(x)).pattern, counts.multiplicity]


def two_threads() -> list[Row]:
    rows = []
    for row in (3, 7, 11):
        times = printed(sys.executable, "-c", THREADS.format(row=row), NUMBA_NUM_THREADS="2")
        rows.append(Row(f"Row {row} on two threads", "One thread", *map(float, times.split()), 1.7))
    return rows


def _many_inputs(folder: Path, inputs: int) -> dict[str, Usage]:
    data = {"task": "polynomial", "train": inputs * 4 // 5, "test": inputs // 5}
    write_toml(folder / "e.toml", {"device": "sim5", "shots": 10_000, "seed": 1, "data": data})
    shots = np.random.default_rng(1).poisson(0.3, (inputs, 100, 5)).astype(np.uint8)
    np.save(folder / "shots.npy", shots)
    return {
        "run": waited(COMMAND, "run", "e.toml", "--out", "run", folder=folder),
        "import": waited(COMMAND, "import", "shots.npy", "--out", "imported", folder=folder),
    } | _analyses(folder)


def _many_shots(folder: Path, shots: int) -> dict[str, Usage]:
    rng, inputs = np.random.default_rng(1), 40
    (folder / "shots").mkdir()
    for number in range(inputs):
        counts = rng.poisson(0.1 + number / 100, (shots // inputs, 5)).astype(np.uint8)
        np.save(folder / "shots" / f"{number}.npy", counts)
    (folder / "x.csv").write_text("x,y\n" + "".join(f"{k / 7},{k + 0.5}\n" for k in range(inputs)))
    command = "import shots --out run --inputs x.csv --target y"
    return {"import": waited(COMMAND, *command.split(), folder=folder)} | _analyses(folder)


def _analyses(folder: Path) -> dict[str, Usage]:
    return {
        "features": waited(COMMAND, "features", "run", "--out", "f.csv", folder=folder),
        "train": waited(COMMAND, "train", "run", folder=folder),
    }


def growth() -> list[Row]:
    rows = []
    for what, measure, size in [("inputs", _many_inputs, 4), ("ordered shots", _many_shots, 7)]:
        usages = []
        for power in (size - 1, size, size + 1):  # The first only warms the caches.
            with TemporaryDirectory() as folder:
                usages.append(measure(Path(folder), 10**power))
        for command, small in usages[1].items():
            large = usages[2][command]
            peaks = f"{small.peak_megabytes:.0f} → {large.peak_megabytes:.0f} MB"
            work = f"`{command}`, 1e{size} → 1e{size + 1} {what}: {peaks}"
            rows.append(Row(work, "11 × the smaller", 11 * small.seconds, large.seconds, 1))
    return rows


ROWS = {
    17: stored_run,
    18: help_text,
    19: partial(first_demo, 1),
    20: two_threads,
    21: growth,
    25: partial(first_demo, 5),
}
