"""Row 32: the pattern probabilities of single photons, beside Perceval's SLOS and MerLin.

MerLin pins its own PyTorch, so the peers get an environment of their own on first use.
`MERLIN_PYTHON` names the Python of one that already has `merlinquantum`.
"""

import os
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import unitary_group

import photonqrc as qrc
from benchmarks.harness import Row, best_time
from benchmarks.processes import printed

HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE.parent / ".venv-merlin"
#: The name of each peer, and how closely its precision lets it agree.
PEERS = {"perceval": ("Perceval `SLOS_V3`", 1e-13), "merlin": ("MerLin, single precision", 1e-6)}


def peers_python():
    if given := os.environ.get("MERLIN_PYTHON"):
        return given
    python = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not ENVIRONMENT.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    printed(python, "-m", "pip", "install", "-q", "merlinquantum")
    return python


def patterns(photons, modes, inputs, given):
    """Each input is a Haar `unitary`, or the `phases` of a whole mesh."""
    rng, ports = np.random.default_rng(modes), list(range(0, 2 * photons, 2))
    settings = rng.uniform(0, 2 * np.pi, (inputs, modes * (modes - 1)))
    if given == "unitary":
        settings = unitary_group.rvs(modes, size=inputs, random_state=rng)
    profile = {
        "driver": "simulator",
        "modes": modes,
        "sources": {"kind": "single-photon", "ports": ports},
        "detectors": {"min_photons": photons},
    }
    chip = qrc.load_profile(profile)

    def ours():
        return qrc.probabilities(chip, qrc.Circuits(**{given: settings}))

    with TemporaryDirectory() as folder:
        work, out = Path(folder, "work.npz"), Path(folder, "result.npz")
        np.savez(work, settings=settings, state=np.bincount(ports, minlength=modes))
        # -P keeps this folder's modules from hiding those of the peers.
        printed(peers_python(), "-P", HERE / "pattern_peers.py", work, out)
        with np.load(out) as file:
            theirs = dict(file)
    found, own = ours().values, best_time(ours) / inputs
    for peer, (_, tolerance) in PEERS.items():
        np.testing.assert_allclose(theirs[peer], found[: len(theirs[peer])], 0, tolerance)
    fastest = min(PEERS, key=lambda peer: theirs[f"{peer}_seconds"])
    source = "a unitary" if given == "unitary" else "mesh phases"
    name = f"All patterns of {photons} photons in {modes} modes, from {source}"
    return Row(name, PEERS[fastest][0], float(theirs[f"{fastest}_seconds"]), own, 2)


ROWS = {
    32: lambda: [
        patterns(*size, given)
        for given in ("unitary", "phases")
        for size in ((3, 12, 1000), (5, 20, 100))
    ]
}
