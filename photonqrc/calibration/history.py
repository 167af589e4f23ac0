"""A device's calibration records, side by side in time."""

from datetime import UTC

import numpy as np
import xarray as xr

from photonqrc.errors import InputError
from photonqrc.spec.calibration import DARK, INPUT, OFFSETS, OUTPUT, SCALE, SCHMIDT
from photonqrc.spec.profile import DeviceLike, load_profile
from photonqrc.store.calibrations import device_folder, record_path, records_of

#: Each fitted key, with its name among the variables and the dimension that it runs along.
VARIABLES = {
    SCALE: ("squeezing_scale", "source"),
    SCHMIDT: ("schmidt_number", "source"),
    INPUT: ("input_transmission", "mode"),
    OUTPUT: ("output_transmission", "mode"),
    DARK: ("dark_counts", "mode"),
    OFFSETS: ("phase_offsets", "phase"),
}


def calibration_history(device: DeviceLike) -> xr.Dataset:
    """Every record of `device` over `record`, oldest first, with the time of its probes in UTC.

    Each fitted quantity is over (record, source, mode or phase), with its error in `*_stderr`.
    `transmission` is input times output. `good` is false for a failed fit.
    """
    profile = load_profile(device)
    records = records_of(profile)
    if not records:
        raise InputError(
            f'{device_folder(profile)} holds no record of device "{profile.name}". Make one with '
            "`photonqrc calibrate`."
        )
    history = xr.Dataset(attrs={"device": profile.name})
    for key in records[0].values:
        name, dim = VARIABLES[key]
        history[name] = ("record", dim), np.array([record.values[key] for record in records])
        history[f"{name}_stderr"] = ("record", dim), np.array([r.stderr[key] for r in records])
    overall = np.array([record.overall_transmission() for record in records])
    history["transmission"] = ("record", "mode"), overall[:, 0]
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
