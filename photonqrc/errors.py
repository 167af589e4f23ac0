"""Errors whose message is meant for the user: the value, the cause and the fix."""


class PhotonQRCError(Exception):
    """Any refusal that the command line prints without a traceback."""


class InputError(PhotonQRCError, ValueError):
    """A file, argument or setting cannot be used as given."""


class LimitError(InputError):
    """A request is past a stated limit of size, time or memory."""


class StoreError(PhotonQRCError):
    """A stored run is damaged, locked or cannot be written."""


class DeviceError(PhotonQRCError):
    """A device refused a request, or answered with something unusable."""
