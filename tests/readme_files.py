"""The user's own files, as the README describes them."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris


def write_users_files(folder):
    iris = load_iris(as_frame=True)
    flowers = iris.data.assign(species=iris.target_names[iris.target])
    flowers.to_csv(folder / "flowers.csv", index=False)

    rng, hours = np.random.default_rng(0), np.arange(400)
    level = np.sin(2 * np.pi * hours / 12.42) + rng.normal(0, 0.05, len(hours))
    dates = pd.date_range("2025-03-01", periods=len(hours), freq="h")
    pd.DataFrame({"date": dates, "level": level}).to_csv(folder / "tide.csv", index=False)

    x, pulses = rng.random((20, 3)), 2_000
    pd.DataFrame(x, columns=list("abc")).assign(y=1 + x.sum(axis=1)).to_csv(
        folder / "settings.csv", index=False
    )
    sync = 100_000 * np.arange(len(x) * pulses)
    fired = rng.random((len(sync), 3)) < 0.05 + 0.2 * x.repeat(pulses, axis=0)
    times = {2 + k: rng.normal(sync[fired[:, k]] + 20_000 + 7_000 * k, 150) for k in range(3)}
    times = {1: sync, 8: sync[::pulses], **times}
    channel = np.repeat(list(times), [len(each) for each in times.values()])
    time = np.concatenate(list(times.values())).astype(np.int64)
    order = np.argsort(time, kind="stable")
    np.savez(folder / "tags.npz", channel=channel[order], time_ps=time[order])
