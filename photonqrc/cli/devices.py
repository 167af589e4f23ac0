"""`photonqrc devices`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from photonqrc.cli.common import Json, show
from photonqrc.wording import duration

if TYPE_CHECKING:
    from photonqrc.spec.profile import DeviceProfile


def devices(as_json: Json = False) -> None:
    """List the available device profiles, and the age of their calibration."""
    from photonqrc.errors import InputError
    from photonqrc.spec.chip_rows import chip_facts
    from photonqrc.spec.lookup import named_files
    from photonqrc.spec.profile import load_profile

    columns = ("name", "driver", "modes", "sources", "detectors", "file")
    listed: list[dict[str, Any]] = []
    rows: list[Any] = [(*columns, "calibration")]
    for name, path in sorted(named_files("devices").items()):
        try:
            chip = load_profile(path)
        except InputError as error:
            listed.append({"name": name, "error": str(error)})
            rows.append((name, str(error)))
            continue
        file = "built in" if path.is_absolute() else str(path)
        row = (name, *chip_facts(chip).values(), file)
        facts, words = _calibration(chip)
        rows.append((*row, words))
        listed.append(dict(zip(columns, row, strict=True)) | {"calibration": facts})
    show({"devices": listed}, rows, as_json)


def _calibration(chip: "DeviceProfile") -> tuple[dict[str, Any] | None, str]:
    """The latest good record, as JSON and in words."""
    from photonqrc.errors import StoreError
    from photonqrc.store.calibrations import latest_good, record_files, record_path, records_of

    try:
        records = records_of(chip)
    except StoreError as error:
        return {"error": str(error)}, str(error)
    record = latest_good(records)
    if record is None:
        reason = "every fit failed" if records else "its records belong to another chip"
        return None, f"none: {reason}" if record_files(chip) else "none"
    seconds = max((datetime.now(UTC) - record.measured).total_seconds(), 0)
    facts = {
        "record": str(record_path(record)),
        "measured": record.measured.isoformat(timespec="seconds"),
        "age_seconds": round(seconds),
        "simulated": record.simulated,
        "in_force": not chip.is_simulator,
        "later_fit_failed": not records[-1].good,
    }
    remarks = {
        "not used: a simulator follows its profile": not facts["in_force"],
        "from simulated shots": facts["in_force"] and record.simulated,
        "a later fit failed": facts["later_fit_failed"],
    }
    age = f"{duration(seconds)} old"
    return facts, ", ".join([age, *(words for words, holds in remarks.items() if holds)])
