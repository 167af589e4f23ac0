"""What a run holds, and where that came from."""

from typing import Any

import numpy as np

from photonqrc.acquisition.journal import pending_jobs
from photonqrc.model.encoding import outside_range
from photonqrc.run import RunLike, open_run


def run_info(run: RunLike, *, verify: bool = True) -> dict[str, Any]:
    """The facts of a run, as plain values. With `verify`, every stored chunk is checked first.

    `shots_total` counts data and probe circuits; a reference circuit's are `shots_reference`.
    """
    run = open_run(run)
    if verify:
        run.stored.verify()
    setup, record, blocks = run.setup, run.setup.record, run.stored.blocks
    examples, targets = setup.examples, setup.examples.targets
    held = np.zeros(len(setup.circuit_role), np.int64)
    np.add.at(held, blocks.circuit, blocks.shots)
    is_reference = setup.circuit_role == "reference"
    asked = record.shots_asked[-1] if record.shots_asked else None
    clipped = 0 if setup.encoder is None else outside_range(setup.encoder, examples.inputs).sum()
    return {
        "path": str(run.path),
        "device": record.profile.name,
        "driver": record.profile.driver,
        "modes": record.profile.modes,
        "simulated": record.simulated,
        "dry_run": record.dry_run,
        "encoding": setup.encoder and setup.encoder.kind,
        "inputs": len(examples),
        "inputs_held_out": int((~examples.is_train).sum()),
        "inputs_clipped": int(clipped),
        "probes": int((setup.circuit_role == "probe").sum()),
        "columns": list(examples.columns),
        "targets": [] if targets is None else list(targets.names),
        "task": targets and ("classification" if targets.are_labels else "regression"),
        "shots_asked": asked,
        "shots_fewest": int(held[~is_reference].min()),
        "shots_most": int(held[~is_reference].max()),
        "shots_total": sum(held[~is_reference].tolist()),
        "shots_reference": int(held[is_reference].sum()),
        "complete": asked is None or bool((held >= setup.shots_due(asked)).all()),
        "pending_jobs": [
            {
                "name": job.key,
                "id": job.id,
                "circuits": job.request.circuit.tolist(),
                "shots": int(job.request.shots.sum()),
                "sent": job.sent.isoformat(timespec="seconds"),
            }
            for job in pending_jobs(run.stored.journal(), blocks.batch)
        ],
        "seed": record.seed,
        "created": run.stored.records[0].written.isoformat(timespec="seconds"),
        "versions": record.versions,
        "provenance": record.provenance,
        "verified": verify,
    }
