"""`photonqrc devices`."""

from typing import Any

from photonqrc.cli.common import Json, show


def devices(as_json: Json = False) -> None:
    """List the device profiles at hand."""
    from photonqrc.errors import InputError
    from photonqrc.spec.lookup import named_files
    from photonqrc.spec.profile import load_profile

    columns = ("name", "driver", "modes", "sources", "detectors", "file")
    listed: list[dict[str, Any]] = []
    rows: list[Any] = [columns]
    for name, path in sorted(named_files("devices").items()):
        try:
            chip = load_profile(path)
        except InputError as error:
            listed.append({"name": name, "error": str(error)})
            rows.append((name, str(error)))
            continue
        file = "built in" if path.is_absolute() else str(path)
        rows.append((name, chip.driver, chip.modes, chip.sources.kind, chip.detectors.kind, file))
        listed.append(dict(zip(columns, rows[-1], strict=True)))
    show({"devices": listed}, rows, as_json)
