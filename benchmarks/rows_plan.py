"""Row 26: `plan` on 12 modes and 3,000 inputs, beside the first release.

PHOTONQRC_RELEASE names a clone of commit 7556193. Without it, one is made from this repository.
"""

import json
import os
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Row
from benchmarks.processes import printed, write_toml

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "7556193"
PLAN = """
import json, sys, photonqrc
plan = photonqrc.plan(sys.argv[1], progress=False)
band = [plan[edge].values.tolist() for edge in ("curve_low", "curve_high")]
print(json.dumps([photonqrc.__file__, band]))
"""


def planned(source: Path | str, folder: Path) -> tuple[float, np.ndarray]:
    """Processor seconds on one thread, after a small plan that compiles, and the curve's band."""
    used, settings = [], {"PYTHONPATH": str(source), "NUMBA_NUM_THREADS": "1"}
    for experiment in ("small.toml", "large.toml"):
        output = printed(sys.executable, "-c", PLAN, experiment, folder=folder, **settings)
        used.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    module, band = json.loads(output)
    assert Path(module).is_relative_to(source), module
    return used[1] - used[0], np.array(band)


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
        seconds, bands = zip(*(planned(source, folder) for source in (release, ROOT)), strict=True)
    low, high = np.swapaxes(bands, 0, 1)
    assert (low.max(axis=0) <= high.min(axis=0)).all(), bands
    return Row("`plan` on 12 modes and 3,000 inputs", "The first release", *seconds, 4)


ROWS = {26: large_plan}
