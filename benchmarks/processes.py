"""Timing whole processes, as a user waits for them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

COMMAND = Path(sys.executable).with_name("photonqrc")


class Usage(NamedTuple):
    seconds: float
    peak_megabytes: float


def waited(*command: Any, folder: Path | str, **environment: str) -> Usage:
    """The wall time and peak memory of one process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(errors.decode())
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Usage(time.perf_counter() - start, megabytes)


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


def printed(*command: Any, **environment: str) -> str:
    return subprocess.check_output(command, env=os.environ | environment, text=True)
