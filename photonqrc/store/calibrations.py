"""Calibration records on disk: `calibration/DEVICE/*.json` in the working directory."""

import hashlib
import json
import re
import secrets
from datetime import UTC
from pathlib import Path
from typing import Any
from urllib.parse import quote

from photonqrc.errors import InputError, StoreError
from photonqrc.spec.calibration import RECORD_VERSION, CalibrationRecord
from photonqrc.spec.profile import DeviceProfile
from photonqrc.store.files import make_folders, replace, sync_folders, write_file, writing

FOLDER = Path("calibration")


def device_folder(profile: DeviceProfile) -> Path:
    """A name is the user's text, so it is escaped to stay one folder inside `FOLDER`."""
    return FOLDER / re.sub(r"^\.|\.$|^$", "%2E", quote(profile.name, safe=""))


def record_path(record: CalibrationRecord) -> Path:
    """The name holds a hash of the content, so no record ever takes another's place."""
    digest = _checksum(record.model_dump(mode="json"))[:8]
    name = f"{record.measured.astimezone(UTC):%Y-%m-%dT%H%M%SZ}-{digest}.json"
    return device_folder(record.profile) / name


def write_record(record: CalibrationRecord) -> Path:
    """The file appears whole or not at all."""
    path, content = record_path(record), record.model_dump(mode="json")
    text = json.dumps(content | {"sha256": _checksum(content)}, indent=1) + "\n"
    aside = path.with_name(f".{secrets.token_hex(8)}.partial")
    with writing(path):
        changed = make_folders(path.parent)
        try:
            write_file(aside, text.encode())
            replace(aside, path)
        finally:
            aside.unlink(missing_ok=True)
        sync_folders([*changed, path.parent])
    return path


def read_record(path: str | Path) -> CalibrationRecord:
    """The record in a file, checked against the hash that was written with it."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not valid JSON") from None
    if not isinstance(content, dict) or not isinstance(content.get("version"), int):
        raise _damaged(path, "it is not a calibration record")
    if content["version"] > RECORD_VERSION:
        raise StoreError(
            f"{path} is a calibration record of version {content['version']}, and this photonqrc "
            f"reads version {RECORD_VERSION}. Upgrade photonqrc."
        )
    if content.pop("sha256", None) != _checksum(content):
        raise _damaged(path, "its content has changed since it was written")
    try:
        return CalibrationRecord.parse(content, "its content is wrong")
    except InputError as error:
        raise _damaged(path, str(error)) from None


def record_files(profile: DeviceProfile) -> list[Path]:
    return sorted(device_folder(profile).glob("[!.]*.json"))


def records_of(profile: DeviceProfile) -> list[CalibrationRecord]:
    """Every record of this chip, failed ones too, by the time of their probes: oldest first."""
    records = [each for each in map(read_record, record_files(profile)) if each.describes(profile)]
    return sorted(records, key=lambda record: (record.measured, record.fitted))


def latest_good(records: list[CalibrationRecord]) -> CalibrationRecord | None:
    """A record from simulated shots counts only where none is from measured ones."""
    good = [record for record in records if record.good]
    preferred = [record for record in good if not record.simulated] or good
    return preferred[-1] if preferred else None


def record_in_force(profile: DeviceProfile) -> CalibrationRecord | None:
    """The record that makes the device's twin. A simulator has none: its profile is the truth."""
    return None if profile.driver == "simulator" else latest_good(records_of(profile))


def record_for(
    profile: DeviceProfile, simulated: bool, fingerprint: str | None
) -> CalibrationRecord | None:
    """`record_in_force` for the very chip that answered: one address may serve several in turn."""
    records = [] if profile.driver == "simulator" else records_of(profile)
    own = [r for r in records if (r.simulated, r.fingerprint) == (simulated, fingerprint)]
    return latest_good(own)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values and not of the bytes, so that line endings and indentation are free."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _damaged(path: str | Path, problem: str) -> StoreError:
    return StoreError(
        f"The calibration record {path} is damaged: {problem}. Restore it from a copy, or move it "
        "out of its folder and fit its probes again with `photonqrc calibrate --from RUN`."
    )
