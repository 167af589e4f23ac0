"""The example notebook, progress and consent, in a real Jupyter kernel on 127.0.0.1."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
GUARD = f"""
import sys, pytest
sys.path.insert(0, {str(ROOT)!r})
from tests.loopback import guard_sockets
guard_sockets(pytest.MonkeyPatch())
"""
ASK = """
from photonqrc.acquisition.consent import Declined
from photonqrc.devices.simulator import Simulator
from unittest import mock
import tempfile

with mock.patch.object(Simulator, "size_up", return_value=qrc.Description(simulated=True)):
    try:
        out = tempfile.mkdtemp(dir=".") + "/run"
        print(qrc.acquire(device="sim5", X=X[:8], shots=10, seed=1, out=out).shots_new)
    except Declined as refusal:
        print(refusal)
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor
from photonqrc.progress import progress_bar

with progress_bar("<b>Work", 4) as meter, ThreadPoolExecutor(1) as pool:
    pool.submit(meter, 3).result()
"""


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """The notebook with its outputs, and a client of the kernel that ran it."""
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.read(ROOT / "examples/design.ipynb", as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(GUARD))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        patch.delenv("MPLBACKEND", raising=False)
        manager.start_kernel(cwd=folder)
    client = manager.client()
    try:
        runner = NotebookClient(notebook, km=manager, timeout=900)
        runner.execute()
        runner.kc.stop_channels()
        client.start_channels()
        client.wait_for_ready(timeout=60)
        yield notebook, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def execute(client, code, **options):
    """All that the code sent to the notebook, as text."""
    sent = []
    reply = client.execute_interactive(code, output_hook=sent.append, timeout=900, **options)
    assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
    return [m["content"].get("text") or m["content"].get("data", {}).get("text/html") for m in sent]


def test_the_lesson_shows_tables_and_plots_and_no_warnings(lesson):
    outputs = [each for cell in lesson[0].cells for each in cell.get("outputs", [])]
    shown = [each.get("data", {}) for each in outputs]
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
    assert sum("image/png" in data for data in shown) == 4
    html = "".join(data.get("text/html", "") for data in shown)
    assert all(title in html for title in ("Device sim5-lossy", "Run in memory", ">Experiment<"))
    assert "<progress" not in html


def test_what_the_lesson_says_is_true(lesson):
    claims = """
r2 = [r["r2"].sel(split="test").item() for r in (random_result, designed_result, exact_result)]
assert r2[0] < 0.1 and min(r2[1:]) > 0.95, r2
assert (random_run.examples.is_train == designed_run.examples.is_train).all()
assert abs(prediction.values.ravel() - np.cos(2 * X_new.sum(axis=1))).max() < 0.25
assert qrc.Readout().fit(X, y).score(X, y) < 0.2
assert designed_result["baseline_r2"].sel(split="test").max() > 0.95
"""
    execute(lesson[1], claims)
    (saving,) = re.findall(r"```python\n(.*?)```", lesson[0].cells[-1].source, re.DOTALL)
    compile(saving, "the last cell", "exec")
    execute(lesson[1], "\n".join(saving.splitlines()[:2]))


def test_a_bar_is_drawn_from_any_thread_and_then_removed(lesson):
    bars = [each for each in execute(lesson[1], THREADS) if each is not None]
    assert '<progress value="3.0" max="4"></progress> &lt;b&gt;Work: 3 of 4' in bars[-2]
    assert bars[-1] == ""


@pytest.mark.parametrize(
    ("typed", "said"), [("y", "80"), ("", "Nothing was sent."), (None, "yes=True")]
)
def test_a_notebook_asks_before_chip_time_is_spent(lesson, typed, said):
    client, asked = lesson[1], []

    def answer(request):
        asked.append(request["content"]["prompt"])
        client.input(typed)

    sent = execute(client, ASK, allow_stdin=typed is not None, stdin_hook=answer)
    assert said in "".join(each for each in sent if each and "<progress" not in each)
    assert ["80 shots" in prompt for prompt in asked] == [True] * (typed is not None)
