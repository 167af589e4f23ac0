"""Errors whose message is meant for the user: the value, the cause and the fix."""


class PhotonQRCError(Exception):
    """The base of photonqrc's errors. The command line prints these without a traceback.

    >>> try:
    ...     qrc.open_run("missing.zarr")
    ... except qrc.PhotonQRCError as error:
    ...     print("missing.zarr" in str(error))
    True
    """


class InputError(PhotonQRCError, ValueError):
    """A file, argument or setting cannot be used as given.

    >>> qrc.Circuits([0.1, 0.2])
    Traceback (most recent call last):
    photonqrc.errors.InputError: Circuits need one of unitary, phases and transfer.
    """


class LimitError(InputError):
    """A request is past a stated limit of size, time or memory."""


class SeriesTooShort(InputError):
    """A series has too few steps for its window."""


class StoreError(PhotonQRCError):
    """A stored run is damaged, locked or cannot be written."""


class DeviceError(PhotonQRCError):
    """A device refused a request, or answered with something unusable.

    A driver raises this or one of its subclasses, which tell `acquire` what to do next.

    >>> all(issubclass(e, qrc.DeviceError) for e in (qrc.JobFailed, qrc.NoAnswer, qrc.Refused))
    True
    """
