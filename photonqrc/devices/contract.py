"""What a device must do for the acquisition loop to drive it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, ClassVar

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts
from photonqrc.errors import DeviceError, InputError
from photonqrc.spec.circuits import INJECTED_LIGHT, Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

DRIVER_GROUP = "photonqrc.drivers"
#: A smaller block has the cap of this many shots, or chance alone would often cut it short.
_FEWEST_CAPPED = 20


class PassingFault(DeviceError):
    """A temporary fault: the request is over and failed, but may succeed if it is tried again.

    >>> qrc.PassingFault("The controller is busy.").retry_after  # set it to ask for a pause
    0.0
    """

    #: The seconds that the device asks us to wait before the next request.
    retry_after: float = 0.0


class NoAnswer(PassingFault):
    """The device's answer did not arrive, so it may yet act on the request.

    Raise it after a timeout. It is retried, but a job is first looked for with `find`.

    >>> issubclass(qrc.NoAnswer, qrc.PassingFault), issubclass(qrc.NoAnswer, qrc.Refused)
    (True, False)
    """


class Refused(DeviceError):
    """The device certainly did not act on the request, so no job exists. It is not tried again.

    >>> issubclass(qrc.Refused, qrc.PassingFault)
    False
    """


class TurnedAway(PassingFault, Refused):
    """The request never reached the device, or was refused for now.

    No job exists, so it is safe to try again.

    >>> issubclass(qrc.TurnedAway, qrc.Refused), issubclass(qrc.TurnedAway, qrc.PassingFault)
    (True, True)
    """


class QueueFull(TurnedAway):
    """The device takes no more jobs until one has ended. No job exists.

    The run waits for its own jobs, and then sends this one again.

    >>> issubclass(qrc.QueueFull, qrc.TurnedAway)
    True
    """


class JobFailed(DeviceError):
    """The job has ended and will never give shots.

    Raise it in `collect`. The job's shots are then asked for again in a new job.

    >>> issubclass(qrc.JobFailed, qrc.PassingFault)  # the old job is not tried again
    False
    """


class JobUnknown(DeviceError):
    """The device cannot say whether a job exists.

    Raise it in `find`. The user is then asked, so that no job is paid for twice.

    >>> from photonqrc.devices.contract import open_device
    >>> device = open_device(qrc.load_profile("sim5"))
    >>> qrc.Device.find(device, "job1")  # the default, for a driver with no `find`
    Traceback (most recent call last):
    photonqrc.devices.contract.JobUnknown: The driver "simulator" cannot look a job up ...
    """


@dataclass(frozen=True)
class Billing:
    """What a service bills for each shot that it returns, where that is not the shot itself.

    The driver must stop each block at the batch's `max_billed`, so that a run can promise the most
    that it costs.

    >>> qrc.Description(billing=qrc.Billing(expected=12.5, most=25)).billing.most
    25
    """

    expected: float
    most: float

    def caps(self, shots: Ints) -> Ints:
        """The most billed shots for blocks of these sizes.

        >>> qrc.Billing(expected=12.5, most=25).caps(np.array([100, 1000])).tolist()
        [2500, 25000]
        """
        most = self.most * np.maximum(shots, _FEWEST_CAPPED)
        return np.asarray(np.ceil(np.minimum(most, 1e18)), np.int64)


@dataclass(frozen=True)
class Description:
    """A device's limits and properties, as it reports them.

    A driver returns one from `describe`.

    >>> limits = qrc.Description(max_shots=50_000, jobs_in_flight=1)
    >>> limits.max_shots, limits.simulated
    (50000, False)
    """

    #: Whether its shots come from a model and not from light.
    simulated: bool = False
    #: Whether a job is free and gives the same shots when sent again. If not, the loop asks before
    #: it spends, and journals every job.
    repeatable: bool = False
    circuits_a_job: int = 1
    #: The most shots of one circuit in one job.
    max_shots: int = 100_000
    jobs_in_flight: int = 4
    #: How long to look for an unanswered submission before the user is asked what to do.
    settle_seconds: float = 0.0
    #: What tells this chip from another of the same name. A run takes the shots of only one.
    fingerprint: str | None = None
    #: Stored with the run, as JSON: a specification, a certificate. Never a secret.
    details: dict[str, Any] = field(default_factory=dict)
    #: Whether a key makes one job at most, however often, late or concurrently it is submitted,
    #: and by whichever process. Only then is an unanswered submission repeated without asking.
    idempotent: bool = False
    #: The id of the device's record of keys, where that record can be lost or replaced.
    ledger_id: str = ""
    #: For a service that bills other shots than it returns.
    billing: Billing | None = None
    #: Why it takes no jobs now, as a message. Jobs that it has are still collected.
    unavailable: str | None = None

    @property
    def repeat_guard(self) -> str | None:
        """A repeat is harmless if this is not None, and was the same for the first submission."""
        return self.ledger_id if self.idempotent else None


class Device(ABC):
    """A driver implements `submit` and `collect`. Making one must not touch the chip.

    >>> class Dark(qrc.Device):
    ...     def submit(self, key, batch):
    ...         self.shots = np.zeros((batch.shots[0], self.profile.modes), int)
    ...         return key
    ...
    ...     def collect(self, job_id):
    ...         return qrc.Counts.from_shots(self.shots)
    >>> device = Dark(qrc.load_profile("sim5"))
    >>> batch = qrc.Batch.of(qrc.Circuits(np.zeros(5), unitary=np.eye(5)), shots=10, seed=1)
    >>> device.collect(device.submit("job1", batch)).shots().shape
    (10, 5)
    """

    #: The settings of `Circuits` that it applies. Circuits with any other are never sent to it.
    settings: ClassVar[frozenset[str]] = INJECTED_LIGHT
    #: Whether a batch may have a unitary for each circuit. If not, such circuits go one per job.
    takes_unitary_per_circuit: ClassVar[bool] = False

    def __init__(self, profile: DeviceProfile) -> None:
        self.profile = profile

    @abstractmethod
    def submit(self, key: str, batch: Batch) -> str:
        """Start a job and return its id. `key` is unique: a letter, then letters, digits or `_`.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
        >>> type(device.submit("job1", qrc.Batch.of(circuits, shots=10, seed=1)))
        <class 'str'>
        """

    @abstractmethod
    def collect(self, job_id: str) -> Counts | None:
        """The job's counts, with circuits numbered as in its batch; None while it is unfinished.

        It may hold fewer shots than were asked for. Raises `JobFailed` if it will never finish.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
        >>> device.collect(device.submit("job1", qrc.Batch.of(circuits, 10, seed=1))).block_shots
        array([10])
        """

    def describe(self) -> Description:
        """The device's limits and properties, as a `Description`.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> device.describe().simulated
        True
        """
        return Description()

    def find(self, key: str) -> str | None:
        """The id of the job submitted under `key`, by any process; None if there is none so far.

        Raises `JobUnknown` where that cannot be told.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> qrc.Device.find(device, "job1")  # the default
        Traceback (most recent call last):
        photonqrc.devices.contract.JobUnknown: The driver "simulator" cannot look a job up ...
        """
        raise JobUnknown(f'The driver "{self.profile.driver}" cannot look a job up by its name.')

    def find_since(self, key: str, earlier_job: str | None) -> str | None:
        """As `find`, given the id of a job that was accepted before `key` was sent.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> device.find = {"job2": "id-2"}.get
        >>> device.find_since("job2", earlier_job="id-1")  # by default it calls `find`
        'id-2'
        """
        return self.find(key)

    def recent_jobs(self) -> Mapping[str, str | None]:
        """The key of each job that the device lists, by its id, to find a job that ran twice.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> device.recent_jobs()  # by default it lists none
        {}
        """
        return {}

    def key_of(self, job_id: str) -> str | None:
        """The key that a job was sent under, to check an id from the user; None if unknown.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> assert device.key_of("id-1") is None  # the default
        """
        return None

    def check(self, circuits: Circuits) -> None:  # noqa: B027 - most chips need only the profile
        """Refuse circuits that the profile allows but the chip does not, before any is sent.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> assert device.check(qrc.Circuits(np.zeros(5), unitary=np.eye(5))) is None  # accepted
        """

    def size_up(self, circuits: Circuits, shots: int) -> Description:
        """Refuse a run that cannot be done, or describe the device as it will be for this one.

        `shots` is the number for each of the `circuits`.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
        >>> assert device.size_up(circuits, shots=1000).max_shots >= 1000
        """
        self.check(circuits)
        return self.describe()

    def rehearse(self, circuits: Circuits) -> Circuits:
        """The circuits as the chip would receive them, worked out offline, for a dry run.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
        >>> assert device.rehearse(circuits) is circuits  # by default they are unchanged
        """
        return circuits

    def simulator(self, twin: DeviceProfile) -> "Device | None":
        """What takes the chip's place in a dry run, if not photonqrc's own simulator of `twin`.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> assert device.simulator(device.profile) is None  # the default
        """
        return None

    def has_room(self) -> bool:
        """Whether the queue, which other jobs may share, would take one more now.

        >>> from photonqrc.devices.contract import open_device
        >>> open_device(qrc.load_profile("sim5")).has_room()  # the default
        True
        """
        return True

    def billed(self, job_id: str) -> int | None:
        """The billed shots of a job that `collect` has just found ended; None if unknown.

        >>> from photonqrc.devices.contract import open_device
        >>> assert open_device(qrc.load_profile("sim5")).billed("id-1") is None  # the default
        """
        return None

    def cancel(self, job_id: str) -> None:
        """Ask for a job to be stopped. It may finish all the same.

        >>> from photonqrc.devices.contract import open_device
        >>> device = open_device(qrc.load_profile("sim5"))
        >>> qrc.Device.cancel(device, "id-1")  # the default
        Traceback (most recent call last):
        photonqrc.errors.DeviceError: The driver "simulator" cannot cancel jobs.
        """
        raise DeviceError(f'The driver "{self.profile.driver}" cannot cancel jobs.')


def require_settings(device: Device, circuits: Circuits) -> None:
    if stray := sorted(circuits.settings().keys() - device.settings):
        raise InputError(
            f'These circuits set {" and ".join(stray)}, which device "{device.profile.name}" '
            f"cannot take. Its driver takes: {', '.join(sorted(device.settings))}."
        )


def open_device(profile: DeviceProfile) -> Device:
    """The profile's driver, from the `photonqrc.drivers` entry points.

    >>> from photonqrc.devices.contract import open_device
    >>> device = open_device(qrc.load_profile("sim5"))
    >>> type(device).__name__
    'Simulator'
    """
    drivers = {entry.name.lower(): entry for entry in entry_points(group=DRIVER_GROUP)}
    if profile.driver not in drivers:
        raise InputError(
            f'Device "{profile.name}" has driver = "{profile.driver}", which is not installed. '
            f"The installed drivers are: {', '.join(sorted(drivers))}."
        )
    device: Device = drivers[profile.driver].load()(profile)
    return device
