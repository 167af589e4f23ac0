"""Comparing a run with the server's own record of what it was sent and what it gave."""

import io
import re
from collections import Counter

import numpy as np

import photonqrc as qrc
from photonqrc.acquisition.status import run_info
from tests.hardware.rig import call, jobs_on


def assert_nothing_lost_or_doubled(path, port, shots, wasted=0):
    """`wasted` is how many jobs gave no shots, through a fault or a cancellation."""
    run, jobs = qrc.open_run(path), jobs_on(port)
    facts, blocks = run_info(run), run.stored.blocks
    assert facts["complete"]
    assert facts["pending_jobs"] == []
    assert run.shots_stored.tolist() == [shots] * len(run.examples)

    assert max(Counter(job["name"] for job in jobs).values()) == 1
    assert len(set(blocks.job_id)) == len(blocks) == len(jobs) - wasted
    for circuit, phases in enumerate(run.setup.circuits.phases):
        mine = blocks.circuit == circuit
        given = []
        for job, size in zip(blocks.job_id[mine], blocks.shots[mine], strict=True):
            text = call(port, "GET", f"/jobs/{job}/circuit").json()["circuit"]
            sent = re.findall(r"MZgate\((.*), (.*)\)", text)
            assert set(np.array(sent, float).ravel()) == set(phases)
            npz = call(port, "GET", f"/jobs/{job}/result").content
            given.append(np.load(io.BytesIO(npz))["arr_0"][:size])
        stored = [counts.pattern for counts in run.stored.select([circuit]).batches()]
        assert np.array_equal(np.concatenate(stored), np.concatenate(given))
