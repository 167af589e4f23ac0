"""The README of an exported run, for a reader who has never used photonqrc."""

from importlib.metadata import version

from photonqrc.acquisition.status import run_info, summary_rows
from photonqrc.run import Run
from photonqrc.store.archive import CHECKSUMS
from photonqrc.wording import printable

DESCRIPTION = "README.txt"

_TEXT = """\
{opening}Photon counts from a boson sampler, with the settings that they were taken at.
Exported by photonqrc {version}.

{facts}

This archive is a Zarr 3 group. Every variable has a `description` attribute. With xarray and zarr:

    import json, numpy as np, xarray as xr, zarr

    run = xr.open_zarr(zarr.storage.ZipStore("ARCHIVE.zip", mode="r"))
    record = json.loads(run.record.values[-1])    # device, experiment, notes
    calibration = json.loads(run.record.values[0]).get("calibration")
    bad = np.zeros(run.sizes["block"], bool)
    for exclusion in record.get("exclusions", []):
        if not exclusion["undone"]:
            for first, last in exclusion["blocks"] or []:
                bad[first : last + 1] = True
    rows = np.repeat((run.block_circuit.values == 0) & ~bad, run.block_rows.values)
    counts, shots = run.pattern.values[rows], run.multiplicity.values[rows]    # of input 0

Each row of `pattern` is the count in every detector, and `multiplicity` is the number of shots
that gave it. Excluded shots are still stored. An exclusion with no `blocks` drops the detector
`mode` from all shots, and the record's `view`, if it has one, selects among the rest.
Post-selected shots may have `block_pulses`: the pulses behind each block's shots, -1 if unknown.

With photonqrc, which obeys the exclusions and also sets impossible shots aside:

    photonqrc info ARCHIVE.zip      (checks every file)
    photonqrc report ARCHIVE.zip

Once it is unpacked, `sha256sum -c {checksums}` checks every file too.
Addresses, paths, user names, the driver's options and the journal of jobs were left out,
apart from the jobs' billed shots.
"""


def describe(run: Run, description: str) -> str:
    facts = summary_rows(run_info(run, verify=False), whole=True)
    rows = [(title, printable(value)) for title, value in facts if title != "run"]
    width = max(len(title) for title, _ in rows)
    opening = "\n".join(map(printable, description.strip().expandtabs().splitlines()))
    return _TEXT.format(
        opening=opening and f"{opening}\n\n",
        version=version("photonqrc"),
        facts="\n".join(f"    {title:<{width}}  {value}" for title, value in rows),
        checksums=CHECKSUMS,
    )
