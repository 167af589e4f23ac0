"""Row 26: `plan` on 12 modes and 3,000 inputs, beside the first release.

PHOTONQRC_RELEASE names a clone of commit 7556193. Without it, one is made from this repository.
"""

import os
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from benchmarks.processes import printed, write_toml

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "7556193"
PLAN = "import sys, photonqrc; photonqrc.plan(sys.argv[1], progress=False)"


def processor_seconds(source: Path | str, folder: Path) -> float:
    """Of one process on one thread, after a small plan that compiles."""

    def used(experiment: str) -> float:
        command = sys.executable, "-c", PLAN, experiment
        printed(*command, folder=folder, PYTHONPATH=str(source), NUMBA_NUM_THREADS="1")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used("small.toml")
    return used("large.toml") - before


def large_plan() -> Row:
    chip = {"driver": "simulator", "modes": 12, "transmission": {"input": 0.7, "output": 0.6}}
    chip |= {"sources": {"schmidt_number": 1.15}, "detectors": {"dark_counts": 0.002}}
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_toml(folder / "chip.toml", chip)
        for size, inputs in (("small", 40), ("large", 3_000)):
            data = {
                "task": "polynomial",
                "inputs": 3,
                "train": inputs * 3 // 4,
                "test": inputs // 4,
            }
            experiment = {"device": "chip.toml", "shots": 30_000, "seed": 4, "data": data}
            write_toml(folder / f"{size}.toml", experiment)
        if (release := os.environ.get("PHOTONQRC_RELEASE")) is None:
            release = folder / "release"
            printed("git", "clone", "-q", ROOT, release)
            printed("git", "checkout", "-q", RELEASE, folder=release)
        seconds = [processor_seconds(source, folder) for source in (release, ROOT)]
    return Row("`plan` on 12 modes and 3,000 inputs", "The first release", *seconds, 4)


ROWS = {26: large_plan}
