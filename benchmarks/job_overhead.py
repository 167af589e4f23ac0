"""What a job costs the client, beside a bare RemoteEngine, and its memory over many jobs.

    python -m benchmarks.job_overhead [time | memory]

Times are the client's CPU seconds, and those on the wall, which include waiting for the disk and
the server. The server is `photonqrc serve x8-sim`, in another process.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
import xcc

import photonqrc as qrc
from photonqrc.devices import xseries
from photonqrc.devices.strawberry.driver import StrawberryFieldsDevice
from photonqrc.devices.strawberry.library import import_strawberryfields
from photonqrc.devices.strawberry.programs import build_program

TIMED_JOBS, TIMED_SHOTS, REPEATS = 60, 100_000, 3
MEMORY_JOBS, MEMORY_SHOTS = 2_000, 10_000
MAX_RATIO = 2.0
#: Between the 200th job and the last. Keeping each result would add 290 MB.
MAX_GROWTH_MB = 30


@contextmanager
def server(folder: Path) -> Iterator[xcc.Connection]:
    token = secrets.token_hex(16)
    os.environ.update(
        XANADU_CLOUD_REFRESH_TOKEN=token, XANADU_CLOUD_HOST="127.0.0.1", XANADU_CLOUD_TLS="false"
    )
    command = [sys.executable, "-m", "photonqrc", "serve", "x8-sim", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stdout.readline().rpartition(":")[2])
            os.environ["XANADU_CLOUD_PORT"] = str(port)
            yield xcc.Connection(token, host="127.0.0.1", port=port, tls=False)
        finally:
            process.terminate()


def ours(folder: Path, inputs: int, shots: int) -> Any:
    """Everything: encoding, checks, the journal, compiling, polling, validating and storing."""
    data = {"task": "surface", "train": inputs - 1, "test": 1}
    experiment = {"device": "x8", "shots": shots, "encoding": {"kind": "phase"}, "data": data}
    return qrc.acquire(experiment, folder / f"{time.time_ns()}.zarr", yes=True, progress=False)


def bare(connection: xcc.Connection, run: Any) -> None:
    """The same programs and compiler. Each job is asked about once, when it has finished."""
    engine = import_strawberryfields().RemoteEngine("X8_01", connection=connection)
    engine.log.disabled = True
    parameters = xseries.parameters_of(run.profile, run.setup.circuits)
    jobs = [
        engine.run_async(
            build_program(run.profile, parameters, circuit, "bare"),
            compile_options={"compiler": "Xstrict"},
            shots=TIMED_SHOTS,
        )
        for circuit in range(len(run.examples))
    ]
    jobs[-1].wait()
    for job in jobs:
        job.clear()
        job.wait()
        job.get_result()


def clocks() -> np.ndarray:
    return np.array([time.process_time(), time.perf_counter()])


def measure_time(folder: Path, connection: xcc.Connection) -> bool:
    bare(connection, ours(folder, 4, TIMED_SHOTS))
    times = []
    for _ in range(REPEATS):
        start = clocks()
        run = ours(folder, TIMED_JOBS, TIMED_SHOTS)
        middle = clocks()
        bare(connection, run)
        times.append(((middle - start) / len(run.stored.blocks), (clocks() - middle) / TIMED_JOBS))
    our_job, bare_job = np.min(times, axis=0)
    for clock, mine, theirs in zip(("CPU", "wall"), our_job, bare_job, strict=True):
        print(
            f"A job of {TIMED_SHOTS:,} shots, {clock}: {mine * 1e3:.1f} ms, and {theirs * 1e3:.1f} "
            f"ms with a bare RemoteEngine. Ratio {mine / theirs:.2f}; target under {MAX_RATIO:g}."
        )
    return bool((our_job < MAX_RATIO * bare_job).all())


def measure_memory(folder: Path) -> bool:
    megabytes, clock, submit = [], [], StrawberryFieldsDevice.submit

    def watched(*arguments: Any) -> str:
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
        clock.append(time.process_time())
        return submit(*arguments)

    with mock.patch.object(StrawberryFieldsDevice, "submit", watched):
        ours(folder, MEMORY_JOBS, MEMORY_SHOTS)
    for jobs in range(200, MEMORY_JOBS + 1, 200):
        each = (clock[jobs - 1] - clock[jobs - 101]) * 10
        print(f"After {jobs:5,} jobs: {megabytes[jobs - 1]:.0f} MB, {each:.0f} ms a job")
    return max(megabytes[200:]) - megabytes[199] < MAX_GROWTH_MB


def main(parts: list[str]) -> int:
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as connection:
        met = [measure_time(Path(name), connection)] if "time" in parts else []
        met += [measure_memory(Path(name))] if "memory" in parts else []
    return 0 if met and all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["time", "memory"]))
