"""The machine code on disk, and the threads that kernels start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import photonqrc
from photonqrc import compiled

CALLER = """
from photonqrc.compiled import kernel
from photonqrc.optics.callee import callee

@kernel
def caller():
    return callee()
"""
CALLEE = """
from photonqrc.compiled import kernel
from photonqrc.constant import CONSTANT

@kernel
def callee():
    return CONSTANT * {factor}
"""
CALL = """
from photonqrc.optics.caller import caller
print(caller(), sum(caller.dispatcher.stats.cache_hits.values()))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with two small kernels of which one calls the other."""
    package = tmp_path / "photonqrc"
    shutil.copytree(photonqrc.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "optics/caller.py").write_text(CALLER)
    (package / "optics/callee.py").write_text(CALLEE.format(factor=1))
    (package / "constant.py").write_text("CONSTANT = 1")
    return package


def printed(script, folder, **environment):
    kept = {key: value for key, value in os.environ.items() if "NUMBA_CACHE" not in key}
    environment = kept | {"PYTHONDONTWRITEBYTECODE": "1"} | environment
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_change_to_another_file_compiles_a_kernel_again(install):
    assert printed(CALL, install.parent) == ["1", "0"]
    assert printed(CALL, install.parent) == ["1", "1"]
    (install / "optics/callee.py").write_text(CALLEE.format(factor=20))
    assert printed(CALL, install.parent) == ["20", "0"]
    (install / "constant.py").write_text("CONSTANT = 300")
    assert printed(CALL, install.parent) == ["6000", "0"]


def test_a_constant_from_another_subpackage_is_not_kept_stale(install):
    callee = CALLEE.format(factor=1).replace("photonqrc.constant", "photonqrc.counts.constant")
    (install / "optics/callee.py").write_text(callee)
    script = "from photonqrc.optics.callee import callee; print(callee())"
    for value in ("1", "20"):
        (install / "counts/constant.py").write_text(f"CONSTANT = {value}")
        assert printed(script, install.parent) == [value]


def test_a_first_call_and_a_thread_that_compiles_do_not_wait_for_each_other(install):
    recursive = CALLEE.replace("callee()", "callee(n=1)").format(factor="callee(0) if n else 7")
    (install / "optics/callee.py").write_text(recursive)
    script = """
import faulthandler, threading, time
from numba.core.compiler_lock import global_compiler_lock
import photonqrc.machine_code
from photonqrc.optics.caller import callee, caller
faulthandler.dump_traceback_later(60, exit=True)
with global_compiler_lock:
    (other := threading.Thread(target=lambda: caller.dispatcher)).start()
    time.sleep(0.1)
    callee._numba_type_
other.join()
print(callee(1))
"""
    assert printed(script, install.parent) == ["7"]


def test_kernels_run_with_no_folder_to_write_to(install):
    # Permissions do not stop root, but a file in each folder's place does.
    for folder in [install, *(path for path in install.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    home = str(install / "__pycache__")
    script = CALL + "import photonqrc.acquisition.status, photonqrc.devices.simulator"
    assert printed(script, install.parent, HOME=home, XDG_CACHE_HOME=home) == ["1", "0"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_process_pool_works_after_threaded_work():
    script = """
import multiprocessing, numba
from concurrent.futures import ProcessPoolExecutor
from photonqrc.compiled import in_threads

def work(size):
    return sum(in_threads(lambda part: part.stop - part.start, size))

work(100)
with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    print(pool.submit(work, 100).result())
try:
    print(numba.threading_layer())
except ValueError:
    print("unstarted")
"""
    folder = Path(photonqrc.__path__[0]).parent
    assert printed(script, folder, NUMBA_NUM_THREADS="2") == ["100", "unstarted"]


def test_numba_waits_for_the_first_call_and_its_compiler_for_a_kernel_not_on_disk(install):
    script = """
import sys
import photonqrc.simulation
from photonqrc.optics.caller import caller
print("numba" in sys.modules, caller(), "numba.np.linalg" in sys.modules)
"""
    assert printed(script, install.parent) == ["False", "1", "True"]
    assert printed(script, install.parent) == ["False", "1", "False"]


@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 9, 20, 1001])
def test_slices_cover_the_work_in_order_with_the_longer_ones_first(size, monkeypatch):
    monkeypatch.setattr(compiled, "thread_count", lambda: 2)
    parts = compiled.in_threads(lambda part: range(size)[part], size)
    assert [k for part in parts for k in part] == list(range(size))
    assert list(map(len, parts)) == sorted(map(len, parts), reverse=True)
