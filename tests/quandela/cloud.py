"""Quandela's cloud on 127.0.0.1, after its OpenAPI description 2.8. It imports no photonqrc.

Each job runs on Perceval's simulator, from the payload alone. A shot is a pulse with any
detection, and an iteration ends at its `max_samples` or its `max_shots`.
"""

import json
import re
import threading
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import perceval as pcvl
from perceval.runtime import CommandFactory, PayloadUpdater, PlatformSpecs
from perceval.runtime.platform_specs import serialize_specs_backward_compatibility
from perceval.serialization import deserialize, serialize

TOKEN = "_T_Zq7-secret.+/Kx9token"
PLATFORM = "qpu:mock"
ROUTES = {
    "platform": "GET /api/platforms?/([^/]+)(?:/processor)?",
    "availability": "GET /api/jobs/availability",
    "create": "POST /api/job",
    "status": "GET /api/job/status/(.+)",
    "result": "GET /api/job/result/(.+)",
    "cancel": "POST /api/job/cancel/(.+)",
    "data": "GET /api/jobs/(.+)/data",
}


class Refusal(Exception):
    """Its arguments are the HTTP status and the text."""


class HangUp(Exception):
    """The connection closes with no answer."""


@dataclass
class Job:
    name: str
    payload: dict
    computation: object
    #: Those that a worker applies: its default ones, unless the payload that it reads has a list.
    mitigations: list
    status: str = "waiting"
    shots: int | None = None
    entries: list = field(default_factory=list)


class Cloud:
    def __init__(self, transmittance=0.4, detector=pcvl.Detector.threshold, **noise):
        self.noise = pcvl.NoiseModel(transmittance=transmittance, **noise)
        self.detector, self.state, self.kind = detector, "available", "qpu"
        self.name, self.commands, self.new_payloads = PLATFORM, ["sample_count", "samples"], True
        #: Added to the platform's specs.
        self.specs = {}
        self.perfs = {"Transmittance (%)": 100 * transmittance}
        self.most_in_queue, self.others_in_queue, self.shots_limit = 10, 0, 10**9
        #: Whether a job runs once its status has been asked for.
        self.working = True
        self.jobs, self.calls, self.longest_queue = {}, [], 0
        #: By route, what takes the place of the next calls. Each is given the real call.
        self.faults = defaultdict(deque)
        #: What is done to each of the next jobs after it has run.
        self.mishaps = deque()
        #: Changes the experiment of the iteration with this number, counted over all jobs.
        self.tamper, self.iterations_run = None, 0
        self._rng, self._lock = np.random.default_rng(1), threading.RLock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud, self.port = self, self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request, authorization, body):
        found = ((name, re.fullmatch(route, request.rstrip("/"))) for name, route in ROUTES.items())
        name, match = next(((n, m) for n, m in found if m), (None, None))
        self.calls.append(name)
        if name is None:
            raise Refusal(404, "Not found")
        if authorization != f"Bearer {TOKEN}":
            raise Refusal(401, f"Invalid or expired job token: {authorization}")

        def call():
            arguments = [body] if name == "create" else map(unquote, match.groups())
            with self._lock:
                return getattr(self, f"_{name}")(*arguments)

        return self.faults[name].popleft()(call) if self.faults[name] else call()

    @property
    def in_queue(self):
        return self.others_in_queue + sum(job.status == "waiting" for job in self.jobs.values())

    @property
    def billed(self):
        return sum(job.shots or 0 for job in self.jobs.values())

    def _platform(self, name):
        if name != self.name:
            raise Refusal(404, "Platform not found")
        specs = PlatformSpecs()
        specs.available_commands = self.commands
        if self.new_payloads:
            specs.commands = [getattr(CommandFactory, command) for command in self.commands]
        specs.constraints = {"max_mode_count": 8, "max_photon_count": 4, "max_sample_count": None}
        specs.parameters = {"use_photon_recycling": "enabled whenever it can be used"}
        if self.detector:
            specs.architecture = chip = pcvl.Experiment(8)
            for mode in range(8):
                chip.add(mode, self.detector())
            chip.with_input(pcvl.FockState([1, 0] * 4))
        specs.update(self.specs)
        specs = serialize_specs_backward_compatibility(specs)
        facts = {"name": name, "status": self.state, "type": self.kind}
        return facts | {"specs": specs, "perfs": self.perfs}

    def _availability(self):
        return {"max_jobs_in_queue": self.most_in_queue, "num_jobs_in_queue": self.in_queue}

    def _create(self, body):
        if not {"job_name", "payload"} <= body.keys():
            raise Refusal(422, "Missing data for required field")
        if len(body["job_name"]) > 50:
            raise Refusal(424, "value too long for type character varying(50)")
        payload = deserialize(body["payload"])
        if body["platform_name"] != self.name:
            raise Refusal(404, "Platform not found")
        if self.state == "decommissioned":
            raise Refusal(400, f"Create job disabled, Platform in {self.state} status")
        if self.in_queue >= self.most_in_queue:
            raise Refusal(400, f"Cannot create more than {self.most_in_queue} jobs")
        if not isinstance(payload["max_shots"], int) or payload["max_shots"] < 1:
            raise Refusal(400, "Invalid max_shots, should be a positive number")
        if payload["max_shots"] > self.shots_limit:
            raise Refusal(400, f"Max shots must less than or equal to {self.shots_limit}")
        if payload["command"] not in self.commands:
            raise Refusal(400, f"Command '{payload['command']}' is not available on platform")
        updated = PayloadUpdater.update_payload(payload, pcvl.SimulatedComputer("SLOS"))
        job_id = str(uuid.UUID(int=len(self.jobs) + 1, version=4))
        mitigations = updated.get("mitigations", self.specs.get("default_mitigations", []))
        self.jobs[job_id] = Job(body["job_name"], payload, updated["computation"], mitigations)
        self.longest_queue = max(self.longest_queue, self.in_queue)
        return {"job_id": job_id}

    def _job(self, job_id):
        if job_id not in self.jobs:
            raise Refusal(404, "Not found")
        return self.jobs[job_id]

    def _status(self, job_id):
        job = self._job(job_id)
        answer = {"status": job.status, "shots": job.shots, "status_message": None}
        if self.working and job.status == "waiting":
            self.run(job)
        return answer

    def _result(self, job_id):
        job = self._job(job_id)
        listed = serialize({"results_list": job.entries}, compress=len(self.jobs) % 2 == 0)
        results = json.dumps(listed) if job.entries else None
        return {"job_id": job_id, "results": results, "shots": job.shots}

    def _cancel(self, job_id):
        if (job := self._job(job_id)).status != "waiting":
            raise Refusal(400, "Can not cancel job")
        job.status, job.shots = "canceled", 0
        return {"message": "ok"}

    def _data(self, job_id):
        return {"job_id": job_id, "job_name": self._job(job_id).name}

    def run(self, job):
        for each, sent in zip(job.computation, job.computation.iterations, strict=True):
            job.entries.append(self._measure(each, job.payload["command"]) | {"iteration": sent})
        job.status = "completed"
        if self.mishaps:
            self.mishaps.popleft()(job)
        job.shots = sum(entry["nb_shots_used"] for entry in job.entries)

    def _measure(self, computation, command):
        sent, limits = computation.experiment, computation.parameters
        computer, fewest = pcvl.SimulatedComputer("SLOS"), sent.min_photons_filter
        computer.noise = self.noise
        experiment = pcvl.Experiment(pcvl.Unitary(sent.unitary_circuit().compute_unitary()))
        if self.tamper:
            self.tamper(self.iterations_run, experiment, computer)
        self.iterations_run += 1
        for mode, asked in enumerate(sent.detectors):
            experiment.add(mode, self.detector() if self.detector else asked)
        experiment.with_input(sent.input_state)
        experiment.min_detected_photons_filter(fewest if command == "probs" else 1)
        found = computer.probs(experiment, precision=1e-9)
        if command == "probs":
            return found | {"nb_shots_used": 0}
        table = sorted(found["results"].items(), key=lambda row: list(row[0]))
        states, chances = zip(*(row for row in table if row[0].n >= fewest), strict=True)
        passing, wanted = min(1, sum(chances)), limits["max_samples"]
        shots = wanted + int(self._rng.negative_binomial(wanted, passing))
        if shots > limits["max_shots"]:
            wanted = int(self._rng.hypergeometric(wanted - 1, shots - wanted, limits["max_shots"]))
            shots = limits["max_shots"]
        times = self._rng.multinomial(wanted, np.divide(chances, sum(chances))).tolist()
        counts = pcvl.BSCount({state: n for state, n in zip(states, times, strict=True) if n})
        if command == "samples":
            counts = pcvl.sample_count_to_samples(counts)
        share = passing * found["global_perf"]
        return {"results": counts, "global_perf": share, "nb_shots_used": shots}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        request, token = f"{self.command} {self.path}", self.headers.get("Authorization")
        try:
            status, answer = 200, self.server.cloud.answer(request, token, body)
        except Refusal as refusal:
            status, text, *more = refusal.args
            answer = {"error": text, "detail": {}, **dict(*more)}
        except HangUp:
            return
        content = json.dumps(answer).encode()
        self.send_response(status)
        if status == 307:
            self.send_header("Location", f"http://127.0.0.1:{self.server.cloud.port}/elsewhere")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
