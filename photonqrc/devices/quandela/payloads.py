"""Perceval's writer of payloads, in time that grows only with their size."""

from typing import Any

from photonqrc.devices.quandela.library import (
    OutputArchive,
    RPCBasedCommunicationLayer,
    Serialization,
)


class _Positions(dict[int, int]):
    """In place of the list of ids that Perceval's archive searches for each number of a job."""

    def append(self, identity: int) -> None:
        self[identity] = len(self)

    def index(self, identity: int) -> int:
        return self[identity]


class Layer(RPCBasedCommunicationLayer):  # type: ignore[misc]
    @staticmethod
    def _serialize(value: Any) -> str:
        archive = OutputArchive()
        archive.ids = _Positions()
        Serialization.serialize(value, archive)
        return str(archive.to_text())
