import pytest

from photonqrc.store import chunks, draft
from photonqrc.store.writer import RunWriter, create_run
from tests.store.samples import append, make_counts, make_setup


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of 16 patterns, 8 multiplicities and 4 blocks, so that small runs span many."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(draft, "BLOCK_CHUNK_ROWS", 4)


@pytest.fixture
def first_counts():
    return make_counts([0, 1, 3, 2, 0], [10, 20, 0, 7, 5], ordered=[0, 1, 0, 1, 0])


@pytest.fixture
def run(tmp_path, small_chunks, first_counts):
    """A run of 5 blocks and 42 rows, with one event in its journal."""
    path = tmp_path / "run.zarr"
    create_run(path, make_setup())
    with RunWriter(path) as writer:
        writer.log({"event": "intent"})
        append(writer, first_counts)
    return path
