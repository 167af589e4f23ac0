"""A server that is not ours, with only what the protocol promises: no total and no name filter."""

import io
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from math import tau

import numpy as np
from flask import Flask, request
from werkzeug.serving import make_server

PAIRS = [(0, 1), (2, 3), (1, 2), (0, 1), (2, 3), (1, 2)]
LAYOUT = [
    "name template_4x2_X8\nversion 1.0\ntarget X8_01 (shots=1)\n\n# squeezers",
    *(f"S2gate({{squeezing_amplitude_{i}}}, 0.0) | [{i}, {i + 4}]" for i in range(4)),
    *(
        f"MZgate({{phase_{2 * k}}}, {{phase_{2 * k + 1}}}) | [{a + half}, {b + half}]"
        for half in (0, 4)
        for k, (a, b) in enumerate(PAIRS)
    ),
    *(f"Rgate({{final_phase_{i}}}) | [{i}]" for i in range(8)),
    "MeasureFock() | [0, 1, 2, 3, 4, 5, 6, 7]",
]


def x8_specification():
    """With the values of the X8 in Strawberry Fields' own tests."""
    layout = "\n".join(LAYOUT)
    allowed = {
        name: [0, 1] if "squeezing" in name else [0, [0, tau]]
        for name in re.findall(r"{(\w+)}", layout)
    }
    facts = {"target": "X8_01", "modes": 8, "compiler": []}
    return facts | {"layout": layout, "gate_parameters": allowed}


class Foreign:
    """Each job is complete at once. `cap` cuts its lists, and `dtype` is that of its results."""

    def __init__(self, cap=None, dtype=np.int64):
        self.cap, self.dtype, self.port = cap, dtype, None
        self.specification = x8_specification()
        self.jobs, self.shots = {}, {}

    def submit(self):
        job = f"job{len(self.jobs)}"
        size = int(re.search(r"shots=(\d+)", request.json["circuit"])[1])
        self.shots[job] = np.random.default_rng(len(self.jobs)).poisson(0.5, (size, 8))
        made = {"id": job, "status": "complete", "created_at": datetime.now(UTC).isoformat()}
        self.jobs[job] = request.json | made
        return self.jobs[job]

    def listing(self):
        wanted = request.args.get("status", "complete") == "complete"
        newest = [*reversed(self.jobs.values())] if wanted else []
        return {"data": newest[: request.args.get("size", 5, int)][: self.cap]}

    def result(self, job):
        packed = io.BytesIO()
        np.savez(packed, self.shots[job].astype(self.dtype))
        return packed.getvalue()

    @contextmanager
    def serving(self):
        app = Flask(__name__)
        for method, path, answer in (
            ("POST", "/auth/realms/platform/protocol/openid-connect/token", lambda: GRANT),
            ("GET", "/devices/X8_01/specifications", lambda: self.specification),
            ("GET", "/devices/X8_01/certificate", lambda: {}),
            ("POST", "/jobs", self.submit),
            ("GET", "/jobs", self.listing),
            ("GET", "/jobs/<job>", lambda job: self.jobs[job]),
            ("GET", "/jobs/<job>/result", self.result),
        ):
            app.add_url_rule(path, method + path, answer, methods=[method])
        app.before_request(_demand_token)
        http = make_server("127.0.0.1", 0, app)
        self.port = http.port
        threading.Thread(target=http.serve_forever, args=(0.05,)).start()
        try:
            yield self
        finally:
            http.shutdown()


GRANT = {"access_token": "an-access-token"}


def _demand_token():
    admitted = request.headers.get("Authorization") == f"Bearer {GRANT['access_token']}"
    return None if admitted or request.path.startswith("/auth") else ({}, 401)
