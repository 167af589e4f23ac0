"""Each public function on jobs of several shapes: python -m benchmarks.functions [JOB ...]

Times are processor times, after a tiny job of the same chip that imports and compiles.
"""

import argparse
import cProfile
import inspect
import pstats
import sys
import time
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import photonqrc as qrc
from benchmarks.processes import write_toml

LOSSY = {"driver": "simulator", "transmission": {"input": 0.7, "output": 0.6}}
CLICKS = {"detectors": {"kind": "click", "dark_counts": 0.001}}
PHOTONS = {
    "sources": {"kind": "single-photon", "ports": [0, 3, 6], "visibility": 0.9},
    "detectors": {"kind": "click", "min_photons": 3},
}
#: The chip, the task, the inputs and the shots per input.
JOBS = {
    "small": (LOSSY | {"modes": 4}, "polynomial", 120, 3_000),
    "long": (LOSSY | {"modes": 6}, "polynomial", 20_000, 3_000),
    "wide": (LOSSY | CLICKS | {"modes": 28}, "polynomial", 600, 3_000),
    "series": (LOSSY | {"modes": 7}, "narma10", 4_000, 3_000),
    "photons": (LOSSY | PHOTONS | {"modes": 10}, "polynomial", 800, 3_000),
}
# Each line may use the names that an earlier one gives.
CALLS = """
chip = qrc.load_profile("chip.toml")
run = qrc.acquire("e.toml", "run", progress=False)
qrc.open_run("run")
qrc.run_info("run")
table = qrc.open_run("run").features()
qrc.open_run("run").features(shots=500)
qrc.open_run("run").exact()
counts = qrc.open_run("run").counts
qrc.estimate(counts)
qrc.sample(chip, run.setup.circuits, 1000)
qrc.exact(chip, run.setup.circuits)
qrc.probabilities(chip, run.setup.circuits[:100], [[0, 1, 1, 1] + [0] * (chip.modes - 4)])
reservoir = qrc.Reservoir(chip, shots=1000, seed=1).fit(X)
F = reservoir.transform(X)
reservoir.run(X, X[:, 0])
qrc.Readout().fit(F, X[:, 0])
qrc.ReadoutClassifier().fit(F, X[:, 0] > 0.5)
qrc.ExtremeLearningMachine(X, 100)(X)
result = qrc.train("run", progress=False)
qrc.train("run", method="eigentask", progress=False)
qrc.train("run", features="patterns", progress=False)
qrc.train("run", controls=True, progress=False)
qrc.save_readout(result, "model.json")
qrc.predict("model.json", "run")
qrc.plot(result)
qrc.score_curves("run")
qrc.memory_capacity("run")
qrc.memory_against_shots("run")
qrc.memory_of_features(F)
qrc.resolvable_capacity("run")
qrc.processing_capacity("run")
qrc.delay_capacity("run")
qrc.delay_capacity_of_features(F, X[:, 0])
qrc.write_report("run", "report.html", progress=False)
qrc.validate("run")
qrc.drift("run")
qrc.plan("e.toml", progress=False)
qrc.design("e.toml", steps=10, progress=False)
qrc.sweep("sweep.toml", "sweep", progress=False)
qrc.add_note("run", "A note.")
qrc.run_notes("run")
qrc.list_runs(".")
qrc.compare_runs(["run", run.save("copy").path])
qrc.export_run("run", "run.zip", progress=False)
qrc.cancel_jobs("run")
qrc.exclude("run", inputs=[1], why="A test.")
qrc.Counts.from_shots(shots)
qrc.import_shots("shots.npy", "imported", progress=False)
qrc.characterize("imported")
qrc.shots_from_tags(tags, sync=0, channels="1", window="2ns")
qrc.loop_transfer("loops-sim", 10 + len(X) // 40)
""".strip().splitlines()
#: `benchmarks.calibration` and `benchmarks.commands` time the first three, and a test the last.
ELSEWHERE = {"calibrate", "refit", "calibration_history", "reproduce", "check_driver"}


def prepared(chip, task, inputs, shots):
    """Write a job's files, and return the arrays that the calls use."""
    data = {"task": task, "train": inputs * 3 // 4, "test": inputs // 4}
    experiment = {"device": "chip.toml", "shots": shots, "seed": 9, "data": data}
    experiment |= {"reference_share": 0.02}
    write_toml(Path("chip.toml"), chip)
    write_toml(Path("e.toml"), experiment)
    write_toml(Path("sweep.toml"), experiment | {"shots": [100, 300]})
    rng = np.random.default_rng(9)
    pairs = rng.negative_binomial(0.5, 0.6, (50 * inputs, chip["modes"]))
    ordered = rng.binomial(2 * pairs, 0.3).astype(np.uint8)
    np.save("shots.npy", ordered)
    pulses = 100_000 * np.arange(len(ordered))
    times = np.r_[pulses, pulses[ordered[:, 0] > 0] + 7_000]
    order = np.argsort(times)
    tags = {"time_ps": times[order], "channel": (order >= len(pulses)).astype(int)}
    return {"qrc": qrc, "X": rng.random((inputs, 3)), "shots": ordered, "tags": tags}


def measured(job, profile_from=np.inf):
    """Each call's cell of the table."""
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        names = prepared(*job)
        for call in CALLS:
            profiler, start = cProfile.Profile(), time.process_time()
            try:
                (exec if profile_from == np.inf else profiler.runctx)(call, names, names)
            except qrc.PhotonQRCError as refusal:
                print(f"{call}: {refusal}"[:200], file=sys.stderr)
                yield "refused"
                continue
            if (seconds := time.process_time() - start) >= profile_from:
                print(call, file=sys.stderr)
                stats = pstats.Stats(profiler, stream=sys.stderr)
                stats.sort_stats("cumulative").print_stats("photonqrc", 16)
            yield f"{seconds:.2f} s" if seconds >= 0.1 else f"{1e3 * seconds:.0f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--profile", type=float, default=np.inf, help="calls of so many seconds")
    given = parser.parse_args()
    public = {name for name in qrc.__all__ if inspect.isfunction(getattr(qrc, name))}
    assert not (left := {n for n in public - ELSEWHERE if f"qrc.{n}(" not in str(CALLS)}), left
    jobs, columns = given.jobs or list(JOBS), []
    for name in jobs:
        list(measured((*JOBS[name][:2], 120, 1_000)))
        columns.append(list(measured(JOBS[name], given.profile)))
    print("| Call |", " | ".join(jobs), "|\n|---|" + "---|" * len(jobs))
    for call, *cells in zip(CALLS, *columns, strict=True):
        shown = call.split(" = ")[-1].replace(", progress=False", "")
        print(f"| `{shown}` |", " | ".join(cells), "|")
