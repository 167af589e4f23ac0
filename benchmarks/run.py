"""Time photonqrc beside its peers, and print the table of docs/speed.md.

    python3 -m benchmarks.run [ROW ...]

It makes its own virtual environment, with the peers in it, on first use. Each row is saved when it
is done, and the table holds the latest result of every row.
"""

import argparse
import compileall
import importlib
import json
import os
import subprocess
import sys
import time
import traceback
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE.parent / ".venv-benchmarks"
PEERS = ("piquasso", "thewalrus", "strawberryfields", "psutil", "jax")
ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
HEADER = ["#", "Work", "Beside", "Its time", "Ours", "Ratio", "Target", "Met"]


def install_and_measure() -> int:
    python = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not ENVIRONMENT.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-e", HERE.parent, *PEERS], check=True)
    command = [python, "-m", "benchmarks.run", "--installed", *sys.argv[1:]]
    return subprocess.run(command, cwd=HERE.parent).returncode


def measure(chosen: list[int], results: Path, resume: bool) -> int:
    os.environ.update(ONE_THREAD)  # Before NumPy is imported.
    # An installed wheel has its bytecode, as the peers do. An editable install may not.
    compileall.compile_dir(HERE.parent / "photonqrc", quiet=1)
    rows = {}
    for file in sorted(HERE.glob("rows_*.py")):
        rows |= importlib.import_module(f"benchmarks.{file.stem}").ROWS
    saved = json.loads(results.read_text()) if results.exists() else {}
    for number in chosen or sorted(rows):
        if resume and str(number) in saved:
            continue
        start = time.perf_counter()
        try:
            found = rows[number]()
        except Exception:  # The other rows are still worth their time.
            traceback.print_exc()
            saved.pop(str(number), None)
        else:
            lines = [cells(number, row) for row in (found if isinstance(found, list) else [found])]
            saved[str(number)] = lines
            print(*map(markdown, lines), sep="\n", file=sys.stderr)
        results.write_text(json.dumps(saved))
        print(f"Row {number} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    table = [line for number in sorted(rows) for line in saved.get(str(number), [])]
    print(*map(markdown, [HEADER, ["---"] * len(HEADER), *table]), sep="\n")
    if missing := [number for number in chosen or sorted(rows) if str(number) not in saved]:
        print("Rows that failed:", *missing, file=sys.stderr)
    return int(bool(missing) or any(line[-1] == "NO" for line in table))


def cells(number: int, row) -> list[str]:
    ratio = row.peer / row.ours
    verdict = [times(ratio), times(row.target), "yes" if ratio >= row.target else "NO"]
    if (row.target or ratio) < 1:
        verdict[0] = f"{times(1 / ratio)} as long"
    if not row.target:
        verdict[1:] = "", ""
    elif row.target < 1:
        verdict[1] = f"at most {times(1 / row.target)}"
    return [str(number), row.work, row.peer_name, seconds(row.peer), seconds(row.ours), *verdict]


def markdown(line: list[str]) -> str:
    return f"| {' | '.join(line)} |"


def seconds(value: float) -> str:
    unit, scale = ("s", 1) if value >= 0.1 else ("ms", 1e3) if value >= 1e-4 else ("µs", 1e6)
    return f"{value * scale:.3g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.3g}×"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, metavar="ROW")
    parser.add_argument("--installed", action="store_true", help="this Python has the peers")
    parser.add_argument("--resume", action="store_true", help="skip the rows that are saved")
    parser.add_argument("--results", type=Path, default=HERE / "results.json", metavar="FILE")
    given = parser.parse_args()
    if not given.installed:
        sys.exit(install_and_measure())
    sys.exit(measure(given.rows, given.results, given.resume))
