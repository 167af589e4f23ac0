"""Running an experiment, for real or as a dry run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.acquisition.given import given_experiment
from photonqrc.acquisition.prepare import prepare
from photonqrc.acquisition.resume import Choices, holds_something, local_place, resume_run
from photonqrc.cluster import Scheduler, connected
from photonqrc.devices.cluster import ClusterSimulator
from photonqrc.devices.contract import Device, open_device, require_settings
from photonqrc.devices.simulator import Simulator
from photonqrc.errors import InputError
from photonqrc.run import Run
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import ExperimentLike
from photonqrc.spec.lookup import default_place
from photonqrc.spec.profile import DeviceLike
from photonqrc.spec.setup import Setup
from photonqrc.store.calibrations import record_in_force
from photonqrc.store.reader import StoredRun

DRY_RUN_SUFFIX = ".dry-run.zarr"


class AcquiredRun(Run):
    """A run as `acquire` left it. `shots_new` is the number of shots that the call added."""

    def __init__(self, path: Path, shots_new: int) -> None:
        super().__init__(StoredRun(path))
        self.shots_new = shots_new


def acquire(
    experiment: ExperimentLike | None = None,
    out: str | Path | None = None,
    *,
    device: DeviceLike | None = None,
    shots: int | None = None,
    circuits: Circuits | None = None,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    dry_run: bool = False,
    yes: bool = False,
    detach: bool = False,
    same_chip: bool = False,
    resubmit_unknown: bool = False,
    found: Mapping[str, str] | None = None,
    watch: bool = True,
    exclude_modes: int | Sequence[int] = (),
    scheduler: "Scheduler | None" = None,
    progress: bool = True,
    **keys: Any,
) -> AcquiredRun:
    """Collect the shots of `experiment` that the run at `out` still lacks.

    `experiment` is a file, a name in `runs/`, or its settings. `device`, `shots` and further `keys`
    replace its own: `seed`, `encoding` or `unitary`, say, or `test`, `window` and `kind` of its
    data. `X` (input, column), `y` and `groups` are arrays or DataFrames that replace its table, and
    `circuits` are sent as they are.

    `out` defaults to the file's name with `.zarr`. On hardware it asks before it spends,
    unless `yes`; with `detach` it returns once the jobs are sent, and a later call collects them.
    A `dry_run` compiles the circuits offline and simulates them on the device's twin.
    `scheduler`, a Dask client or a scheduler's address, spreads simulation over its workers.

    Unless `watch` is off, it raises `RunStopped` where the count rates show a fault of the chip.
    The bad blocks are excluded, and the next call takes their shots again. `exclude_modes` are
    detectors that are known to be bad: the watch and all analyses leave them out.

    Where the profile's name or options have changed and the device gives no fingerprint,
    `same_chip` confirms that it is still the run's chip.
    Where it cannot be known whether an interrupted submission made a job, `found` gives that job's
    id by its name, or `resubmit_unknown` sends it again.

    Returns the stored `Run`, whose `shots_new` is the number of shots that this call took.

    >>> qrc.acquire("iris", "iris.zarr", shots=100).shots_new  # 150 inputs
    15000
    >>> qrc.acquire("iris", "iris.zarr", shots=120).shots_new  # only what is missing
    3000
    """
    settings, rows = given_experiment(experiment, device, shots, X, y, groups, circuits, keys=keys)
    path = _place(experiment, out, dry_run)
    earlier = StoredRun(path).setup if holds_something(path) else None
    setup = prepare(settings, device, earlier, rows)
    driver = open_device(setup.record.profile)
    assert setup.circuits is not None
    require_settings(driver, setup.circuits)
    if dry_run:
        setup, driver = _dry_run(setup, driver)
    dead = np.atleast_1d(np.array(exclude_modes, object)).tolist()
    choices = Choices(yes, detach, same_chip, resubmit_unknown, found or {}, progress, watch, dead)
    if scheduler is None:
        return AcquiredRun(path, resume_run(path, setup, driver, choices))
    if type(driver) is not Simulator:
        raise InputError(
            f'A cluster can only run simulations with driver = "simulator", and '
            f'"{driver.profile.name}" has driver = "{driver.profile.driver}".'
        )
    with connected(scheduler) as client:
        spread = ClusterSimulator(driver.profile, client)
        return AcquiredRun(path, resume_run(path, setup, spread, choices))


def _place(experiment: ExperimentLike | None, out: str | Path | None, dry_run: bool) -> Path:
    """Where the run goes. A dry run goes beside the place of a real one, never into it."""
    if out is not None:
        path = local_place(out)
        is_real = dry_run and holds_something(path) and not StoredRun(path).setup.record.dry_run
        return path.with_suffix(DRY_RUN_SUFFIX) if is_real else path
    return default_place(experiment, DRY_RUN_SUFFIX if dry_run else ".zarr")


def _dry_run(setup: Setup, chip: Device) -> tuple[Setup, Device]:
    """The circuits as the chip would receive them, and a simulator to take the chip's place."""
    assert setup.circuits is not None
    today = record_in_force(chip.profile)
    record = setup.record.changed(simulated=True, dry_run=True, calibration=today)
    circuits = chip.rehearse(setup.circuits)
    simulator = chip.simulator(record.twin) or Simulator(record.twin)
    return replace(setup, record=record, circuits=circuits), simulator
