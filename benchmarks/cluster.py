"""The speed-up of two Dask workers over one: python -m benchmarks.cluster"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import photonqrc as qrc
from tests.cluster.rig import cluster

DATA = {"task": "polynomial", "train": 500, "test": 100}
EXPERIMENT = {"device": "sim32", "shots": 100_000, "seed": 1, "data": DATA}


def seconds(workers: int) -> float:
    with TemporaryDirectory() as folder, cluster(Path(folder, "dask"), workers) as (client, _):
        qrc.acquire(EXPERIMENT, Path(folder, "warm"), shots=1000, scheduler=client, progress=False)
        start = time.perf_counter()
        qrc.acquire(EXPERIMENT, Path(folder, "timed"), scheduler=client, progress=False)
        return time.perf_counter() - start


if __name__ == "__main__":
    one, two = seconds(1), seconds(2)
    print(f"One worker {one:.1f} s, two workers {two:.1f} s: {one / two:.2f}×")
