import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_brings_its_profiles_experiments_and_page(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path)
    files = [*ROOT.glob("devices/*.toml"), *ROOT.glob("runs/*.toml")]
    built_in = {f"photonqrc/builtin/{path.relative_to(ROOT).as_posix()}" for path in files}
    assert {name for name in names if "/builtin/" in name} == built_in
    assert {"photonqrc/report/page.html", "photonqrc/__init__.pyi"} <= names

    program = "from photonqrc.spec.lookup import *; print(locate('x8', 'devices', 'device'))"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert Path(found.strip()).samefile(tmp_path / "photonqrc/builtin/devices/x8.toml")
