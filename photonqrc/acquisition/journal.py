"""Jobs, and the journal events from which the unfinished ones are rebuilt after a crash.

An "intent" is synced before a job is sent, and "submitted" right after. A job is over once a
stored block carries its key, which happens in the same commit as its shots, or it is "closed".
A job that was closed without the device saying that it had ended may still turn up.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from photonqrc.acquisition.schedule import Request
from photonqrc.devices.contract import Description

Event = dict[str, Any]

# The reasons for closing a job that may exist all the same. Stored runs hold these very words.
RESUBMITTED = "its fate is unknown, and the user chose to send it again"
ABANDONED = "the user gave it up"
NOT_RECEIVED = "the device never received it"
MAY_TURN_UP = (RESUBMITTED, ABANDONED, NOT_RECEIVED)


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
    #: The device's `repeat_guard` when the job was first sent.
    repeat_guard: str | None = None

    def may_repeat(self, device: Description) -> bool:
        """Whether sending it again cannot make a second job."""
        return self.repeat_guard is not None and self.repeat_guard == device.repeat_guard

    def event(self, kind: str, **details: Any) -> Event:
        return {"event": kind, "key": self.key, "time": now().isoformat(), **details}

    def intent(self) -> Event:
        blocks = {name: values.tolist() for name, values in self.request.columns().items()}
        return self.event(
            "intent", after=self.after, repeat_guard=self.repeat_guard, job_id=self.id, **blocks
        )

    @classmethod
    def from_intent(cls, event: Event) -> Self:
        names = (column.name for column in fields(Request))
        return cls(
            Request(**{name: np.array(event[name]) for name in names if name in event}),
            event["key"],
            datetime.fromisoformat(event["time"]),
            event.get("job_id"),
            event.get("after"),
            repeat_guard=event.get("repeat_guard"),
        )


def pending_jobs(events: Iterable[Event], stored_keys: Iterable[str]) -> list[Job]:
    """The jobs that may have been paid for and whose shots are not stored, oldest first."""
    stored = set(stored_keys)
    return _replay(event for event in events if event["key"] not in stored)[0]


def given_up_jobs(events: Iterable[Event]) -> list[Job]:
    """The jobs that are no longer waited for, and may yet give shots."""
    return _replay(events)[1]


def _replay(events: Iterable[Event]) -> tuple[list[Job], list[Job]]:
    """The jobs that are not closed, and those that are closed and may turn up."""
    live: dict[str, Event] = {}
    given_up: dict[str, Event] = {}
    for event in events:
        key = event["key"]
        if event["event"] == "intent":
            live[key] = event
        elif event["event"] == "submitted":
            live[key] = (live.get(key) or given_up.pop(key)) | {"job_id": event["job_id"]}
        elif event["event"] == "closed":
            intent = live.pop(key, None)
            if intent and event["reason"] in MAY_TURN_UP:
                given_up[key] = intent
    return [*map(Job.from_intent, live.values())], [*map(Job.from_intent, given_up.values())]
