"""Timing whole processes, as a user waits for them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

COMMAND = Path(sys.executable).with_name("photonqrc")


class Usage(NamedTuple):
    seconds: float
    peak_megabytes: float


# A child starts with its parent's peak memory, so a small process stands in between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def printed(*command: Any, folder: Path | str = ".", **environment: str) -> str:
    settings = {"cwd": folder, "env": os.environ | environment}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def waited(*command: Any, folder: Path | str = ".", **environment: str) -> Usage:
    """The wall time and peak memory of one process."""
    output = printed(sys.executable, "-c", _METER, *command, folder=folder, **environment)
    seconds, peak = map(float, output.split())
    return Usage(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def write_toml(path: Path, settings: dict[str, Any]) -> None:
    def lines(prefix: str, table: dict[str, Any]) -> list[str]:
        return [
            line
            for key, value in table.items()
            for line in (
                lines(f"{prefix}{key}.", value)
                if isinstance(value, dict)
                else [f"{prefix}{key} = {json.dumps(value)}"]
            )
        ]

    path.write_text("\n".join(lines("", settings)))
