"""A large import is stored in larger chunks, which every reader follows."""

import numpy as np
import xarray as xr

import photonqrc as qrc
from photonqrc.acquisition import import_shots


def test_larger_chunks_hold_the_same_shots(tmp_path, monkeypatch):
    shots = np.random.default_rng(0).poisson(0.3, (300_000, 8)).astype(np.uint8)
    np.save(tmp_path / "shots.npy", shots)
    monkeypatch.setattr(import_shots, "LARGE_FILE_BYTES", shots.size)
    run = qrc.import_shots(tmp_path / "shots.npy", tmp_path / "run", progress=False)
    run.verify()
    assert len(list((tmp_path / "run/pattern/c").iterdir())) == 2
    np.testing.assert_array_equal(run.shots(0), shots)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "run")["pattern"], shots)
