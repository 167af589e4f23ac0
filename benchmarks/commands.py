"""Each command on a small and a large job, compiling and not: python -m benchmarks.commands

`demo` is a row of `benchmarks.run`, `serve` is timed by `benchmarks.job_overhead`, and `reproduce`
has one size. `benchmarks.functions` does the same for Python, on more shapes of job.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.processes import COMMAND, waited, write_toml
from photonqrc.cli import app

COMMANDS = """
run e.toml --out run
import shots.npy --out imported
info run
features run --out f.csv
features run --out f.csv --exact
train run --out model.json
predict model.json run --out p.csv
capacity run
capacity run --measure resolvable
capacity run --measure ipc
report run
validate run
plan e.toml
design e.toml --out designed.toml
sweep sweep.toml --out sweep
note run Checked.
list
compare run imported --no-scores
export run --out run.zip
cancel run
exclude run --inputs 1 --why Shuttered.
characterize imported
calibrate chip.toml
devices
""".strip().splitlines()


def seconds(modes: int, inputs: int, imported_shots: int, cache: str) -> list[float]:
    chip = {"driver": "simulator", "modes": modes, "transmission": {"input": 0.7, "output": 0.6}}
    chip |= {"sources": {"schmidt_number": 1.15}, "detectors": {"dark_counts": 0.002}}
    data = {"task": "polynomial", "inputs": 3, "train": inputs * 3 // 4, "test": inputs // 4}
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_toml(folder / "chip.toml", chip)
        experiment = {"device": "chip.toml", "shots": 30_000, "seed": 4, "data": data}
        write_toml(folder / "e.toml", experiment)
        write_toml(folder / "sweep.toml", experiment | {"shots": [300, 3_000]})
        rng = np.random.default_rng(4)
        pairs = rng.negative_binomial(0.5, 0.6, (imported_shots, modes))
        np.save(folder / "shots.npy", rng.binomial(2 * pairs, 0.3).astype(np.uint8))
        return [
            waited(COMMAND, *line.split(), folder=folder, NUMBA_CACHE_DIR=cache).seconds
            for line in COMMANDS
        ]


if __name__ == "__main__":
    timed = {line.split()[0] for line in COMMANDS} | {"demo", "serve", "reproduce"}
    assert timed == app.COMMANDS.keys(), timed ^ app.COMMANDS.keys()
    with TemporaryDirectory() as cache:
        small, large = (4, 200, 100_000), (12, 3_000, 3_000_000)
        columns = [seconds(*size, cache) for size in (small, small, large)]
    print("| Command | Small, first use | Small | Large |\n|---|---|---|---|")
    for line, *times in zip(COMMANDS, *columns, strict=True):
        words = line.split()
        name = " ".join([words[0], *words[-2 if "--measure" in words else -1 :]])
        name = name if "--measure" in words or "--exact" in words else words[0]
        print(f"| `{name}` |", " | ".join(f"{each:.1f} s" for each in times), "|")
