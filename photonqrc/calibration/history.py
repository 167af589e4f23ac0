"""A device's calibration records, side by side in time."""

from datetime import UTC

import numpy as np
import xarray as xr

from photonqrc.errors import InputError
from photonqrc.paths import from_here
from photonqrc.spec.calibration import DEAD_PULSES, PIXELS, Parameters
from photonqrc.spec.parts import NOMINAL, PARAMETERS
from photonqrc.spec.profile import DeviceLike, load_profile
from photonqrc.store.calibrations import record_folder, record_path, records_of


def calibration_history(device: DeviceLike) -> xr.Dataset:
    """Every record of `device` over `record`, oldest first, with the time of its probes in UTC.

    Each fitted quantity is over `record` and the chip's parts, with its error in `*_stderr`.
    `transmission` is input times output. `good` is false for a failed fit. A parameter that a
    record lacks has its nominal value, and no error.

    >>> chip = {"driver": "simulator", "modes": 2, "transmission": {"output": 0.6}}
    >>> record = qrc.calibrate(chip, shots=1_000_000)
    >>> qrc.calibration_history(chip)["good"].values
    array([ True])
    """
    profile = load_profile(device)
    records = records_of(profile)
    if not records:
        raise InputError(
            f'{from_here(record_folder(profile))} holds no record of device "{profile.name}". '
            "Make one with `photonqrc calibrate`."
        )
    history = xr.Dataset(attrs={"device": profile.name})
    for key in Parameters(profile).parts:
        declared, size = PARAMETERS[key], profile.size_of(key)
        name, dims = declared.variable or key.partition(".")[2], ("record", declared.per)
        values = [record.values.get(key, NOMINAL[key] * size) for record in records]
        errors = [record.stderr.get(key, (np.nan,) * size) for record in records]
        history[name] = dims, np.array(values), {"long_name": declared.label}
        history[name].attrs["nominal"] = NOMINAL[key][0]
        history[f"{name}_stderr"] = dims, np.array(errors)
    for key in (PIXELS, DEAD_PULSES):
        name = key.partition(".")[2]
        whole = [np.full(profile.modes, getattr(record, name) or 0) for record in records]
        history[name] = ("record", "mode"), np.array(whole), {"long_name": PARAMETERS[key].label}
        history[name].attrs["nominal"] = 0
    overall = np.array([record.overall_transmission() for record in records])
    history["transmission"] = ("record", "mode"), overall[:, 0]
    history["transmission"].attrs["long_name"] = "overall transmission"
    history["transmission_stderr"] = ("record", "mode"), overall[:, 1]
    for name in ("good", "simulated", "shots"):
        history[name] = "record", [getattr(record, name) for record in records]
    for name in ("mismatch", "precision"):
        history[name] = "record", [getattr(record.quality, name) for record in records]
    times = [record.measured.astimezone(UTC).replace(tzinfo=None) for record in records]
    return history.assign_coords(
        time=("record", np.array(times, "datetime64[ns]")),
        file=("record", [str(record_path(record)) for record in records]),
    )
