"""The encoding whose inputs are quantum states: columns of (kind, mean photons) for each mode."""

from dataclasses import replace

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.errors import InputError
from photonqrc.model.abilities import require_injection
from photonqrc.model.encodings.affine import DIMS, affine_state, circuits_at
from photonqrc.model.encodings.base import Context, Encoding, State
from photonqrc.model.encodings.projection import one_to_one
from photonqrc.spec.circuits import STATE_KINDS, Circuits

MAX_PHOTONS = 20


class StatesEncoding(Encoding):
    dims = DIMS
    takes_states = True

    def fit(self, X: Floats, context: Context) -> State:
        require_injection(context.device)
        state = affine_state(context, one_to_one(X, (0, 1), "auto"))
        some_ports = context.device.n_sources < context.device.modes
        return state | ({"ports": np.array(context.device.ports)} if some_ports else {})

    def encode(self, X: Floats, state: State) -> Circuits:
        dark = circuits_at(state, np.zeros((len(X), len(state["low"]))))
        modes = len(state["transfer" if "transfer" in state else "unitary"])
        return _injected(dark, X, state.get("ports", np.arange(modes)), modes)

    @classmethod
    def describe(cls, state: State) -> str:
        return "injected states, with the squeezers off"


def _injected(dark: Circuits, inputs: Floats, ports: Ints, modes: int) -> Circuits:
    """`dark`, whose squeezers are off, with states at its first ports and vacuum at the rest."""
    if inputs.shape[1] % 2 or inputs.shape[1] > 2 * len(ports):
        raise InputError(
            f"Injected states need the columns state0, photons0, state1, photons1, … for at most "
            f"{len(ports)} modes, but the inputs have {inputs.shape[1]} columns."
        )
    kinds, photons = inputs[:, 0::2], inputs[:, 1::2]

    def refuse(wrong: Bools, cause: str) -> None:
        if wrong.any():
            row, mode = np.argwhere(wrong)[0]
            raise InputError(
                f"Input {row} has state{mode} = {kinds[row, mode]:g} and photons{mode} = "
                f"{photons[row, mode]:g}, but {cause}."
            )

    codes = ", ".join(f"{code} ({kind})" for code, kind in enumerate(STATE_KINDS))
    refuse(~np.isin(kinds, range(len(STATE_KINDS))), f"a state is one of {codes}")
    refuse((photons < 0) | (photons > MAX_PHOTONS), f"photons go from 0 to {MAX_PHOTONS}")
    refuse((kinds == STATE_KINDS.index("vacuum")) & (photons != 0), "vacuum has no photons")
    refuse(
        (kinds == STATE_KINDS.index("fock")) & (photons % 1 != 0),
        "a Fock state needs a whole number of photons",
    )
    placed = np.zeros((2, len(inputs), modes))
    placed[:, :, ports[: kinds.shape[1]]] = kinds, photons
    return replace(dark, state_kind=placed[0].astype(np.int64), state_photons=placed[1])
