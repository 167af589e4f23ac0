import json
import os
import re
import shutil
import socket
import subprocess

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.errors import StoreError
from photonqrc.report.capacity import capacity_section
from photonqrc.report.drawing import shots_label
from photonqrc.report.features import features_section
from tests.acquisition.runs import SMALL
from tests.report.results import run

HOSTILE = ["<script>console.error(1)</script>", r"$\frac{$", "<img src=missing.png>"]


@pytest.fixture(scope="module")
def labelled_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = np.random.default_rng(0).random((60, 2))
    lines = [f"{a},{b},{HOSTILE[int(3 * a)]}" for a, b in rows.tolist()]
    (folder / "table.csv").write_text("\n".join(["<b>a</b>,$b,<i>kind", *lines]))
    data = {"file": folder / "table.csv", "target": "<i>kind"}
    return qrc.write_report(qrc.acquire(SMALL | {"data": data}, folder / "a&b.zarr"))


def test_in_a_browser_text_stays_text_and_nothing_is_fetched(labelled_report, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    log = tmp_path / "network.json"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom enable-logging=stderr"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split())]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    command += [f"--user-data-dir={tmp_path}/profile", f"--log-net-log={log}"]

    def visit(page):
        shown = subprocess.run(
            [*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
        )
        events = (event.get("params", {}) for event in json.loads(log.read_text())["events"])
        # The browser's own requests have no origin behind them; a file's have the origin "null".
        asked = [event["url"] for event in events if event.get("initiator") in ("null", "file://")]
        return shown.stdout, re.findall(r".*CONSOLE.*", shown.stderr), asked

    document, console, requests = visit(labelled_report)
    assert (console, requests) == ([], [])
    assert "<th>&lt;script&gt;console.error(1)&lt;/script&gt;</th>" in document
    assert not re.search("<(script|b|i)>", document)

    control = tmp_path / "control.html"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        control.write_text(f"{HOSTILE[0]}<img src=http://127.0.0.1:{silent.getsockname()[1]}>")
        _, console, requests = visit(control)
    assert console
    assert requests


def test_a_classification_has_its_confusion_matrix(labelled_report):
    assert labelled_report.name == "a&b.html"
    page = labelled_report.read_text(encoding="utf-8")
    assert "The confusion matrix of the test inputs" in page
    assert "simulated shots" in page


def test_what_a_run_does_not_allow_is_said_in_its_place(tmp_path):
    np.save(tmp_path / "shots.npy", np.zeros((3, 10, 2), int))
    run = qrc.import_shots([tmp_path / "shots.npy"], tmp_path / "run.zarr")
    page = qrc.write_report(run).read_text(encoding="utf-8")
    assert "100.0% of shots are empty" in page
    assert "Processing capacity: not shown." in page


def test_a_damaged_run_gets_no_report(tmp_path):
    run = qrc.acquire(SMALL, tmp_path / "run.zarr")
    for chunk in (run.path / "pattern").rglob("0*"):
        if chunk.is_file():
            chunk.unlink()
    with pytest.raises(StoreError):
        qrc.write_report(run.path)
    assert not (tmp_path / "run.html").exists()


def test_shots_labels_never_round():
    shown = [shots_label(shots) for shots in (100, 100_000, 2_500_000, 96_600)]
    assert shown == ["100", "10⁵", "2.5×10⁶", "96,600"]


def test_a_large_run_gets_a_sample_of_inputs_and_a_shorter_memory_curve(monkeypatch):
    monkeypatch.setattr("photonqrc.report.features.VALUES_TABULATED", 1)
    monkeypatch.setattr("photonqrc.report.capacity.LARGE_TABLE", 1)
    assert "of 25 of the inputs" in features_section(run(), "moments").notes[0]
    axes = capacity_section(run(), "moments", judge_shots=False).plots[0][0].axes[0]
    shots, bits = axes.lines[1].get_data()
    assert shots.tolist() == [50, 500, 5000]
    assert bits[-1] == qrc.memory_capacity(run())["bits"]
