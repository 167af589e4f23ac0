"""Row 29: the twin's fit of a mesh with every imperfection, its validation included."""

import time

from benchmarks.calibration import rough_mesh
from benchmarks.harness import Row
from tests.calibration import twin_measures
from tests.calibration.hidden_chips import probed


def fit(ports: int, limit: float) -> Row:
    chip = rough_mesh(ports)
    counts, circuits = probed(chip)
    start = time.process_time()
    record = twin_measures.fit(chip, counts, circuits)
    seconds = time.process_time() - start
    assert record.good, record.quality
    return Row(f"The twin's fit of a rough {ports}-port mesh", "The limit", limit, seconds, 1)


def meshes() -> list[Row]:
    fit(6, 10)  # It compiles.
    return [fit(6, 10), fit(16, 300)]


ROWS = {29: meshes}
