"""Jobs, and the journal events from which the unfinished ones are rebuilt after a crash.

An "intent" is synced before a job is sent, and "submitted" right after. A job is over once a
stored block carries its key, which happens in the same commit as its shots, or it is "closed".
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from photonqrc.acquisition.schedule import Request

Event = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(eq=False)
class Job:
    request: Request
    key: str = field(default_factory=lambda: f"photonqrc_{uuid.uuid4().hex}")
    sent: datetime = field(default_factory=now)
    #: None until the device is known to have the job.
    id: str | None = None
    #: The id of the job that was accepted last before this one was sent.
    after: str | None = None
    #: How many jobs before this one, for the same shots, gave none or too few.
    failures: int = 0
    top_ups: int = 0

    def event(self, kind: str, **details: Any) -> Event:
        return {"event": kind, "key": self.key, "time": now().isoformat(), **details}

    def intent(self) -> Event:
        blocks = {name: values.tolist() for name, values in vars(self.request).items()}
        return self.event("intent", after=self.after, **blocks)


def pending_jobs(events: Iterable[Event], stored_keys: Iterable[str]) -> list[Job]:
    """The jobs that may have been paid for and whose shots are not stored, oldest first."""
    jobs: dict[str, Job] = {}
    stored = set(stored_keys)
    for event in events:
        key = event["key"]
        if key in stored:
            continue
        if event["event"] == "intent":
            blocks = (np.array(event[name]) for name in ("circuit", "first_shot", "shots"))
            sent = datetime.fromisoformat(event["time"])
            jobs[key] = Job(Request(*blocks), key, sent, after=event.get("after"))
        elif event["event"] == "submitted":
            jobs[key].id = event["job_id"]
        elif event["event"] == "closed":
            jobs.pop(key, None)
    return list(jobs.values())
