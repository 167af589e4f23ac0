"""Perceval, which is an optional dependency."""

import sys

from photonqrc.errors import InputError

_excepthook = sys.excepthook
try:
    import perceval as pcvl
    from perceval.providers.quandela.rpc_handler import RPCHandler
    from perceval.providers.rpc_based_communication_layer import RPCBasedCommunicationLayer
    from perceval.runtime import Computation, ComputationIterator
    from perceval.serialization import OutputArchive, Serialization, deserialize, serialize
except ModuleNotFoundError as missing:
    raise InputError(
        f'driver = "perceval" needs Perceval ({missing}). Install it with: '
        "pip install 'photonqrc[perceval]'"
    ) from None
finally:
    # Perceval's import sends all uncaught exceptions of the process to its own log.
    sys.excepthook = _excepthook

__all__ = [
    "Computation",
    "ComputationIterator",
    "OutputArchive",
    "RPCBasedCommunicationLayer",
    "RPCHandler",
    "Serialization",
    "deserialize",
    "pcvl",
    "serialize",
]
