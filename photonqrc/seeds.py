"""Independent random streams from one seed."""

import hashlib
import secrets

import numpy as np


def new_seed() -> int:
    """A random seed that is short enough to copy into a TOML file.

    >>> from photonqrc.seeds import new_seed
    >>> assert 0 <= new_seed() < 2**63
    """
    return secrets.randbits(32)


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A 63-bit seed for one purpose, unrelated to that of any other seed or purpose."""
    key = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little") >> 1


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """The generator for one purpose, such as `stream(seed, "unitary")`."""
    return np.random.default_rng(derive_seed(seed, *purpose))
