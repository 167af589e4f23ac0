"""Fitting any encoding, and checking what it returns."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from photonqrc.arguments import regular_array
from photonqrc.arrays import Complexes, Floats
from photonqrc.blas import one_blas_thread
from photonqrc.errors import InputError
from photonqrc.model.abilities import as_sent, require_interferometer
from photonqrc.model.encodings.affine import AffineEncoding
from photonqrc.model.encodings.base import Context, Encoding, State
from photonqrc.model.encodings.choice import BUILT_IN, FunctionEncoding, NamedEncoding
from photonqrc.model.encodings.pulses import LOOP_DIMS, fit_pulses
from photonqrc.model.unitary import UnitaryLike, resolve_unitary
from photonqrc.seeds import stream
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.data import Examples
from photonqrc.spec.experiment import is_haar
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.setup import Encoder
from photonqrc.wording import counted

#: The arrays that are added to the state of a user's encoding, to tell it from others.
TEST_ROWS, RESPONSE = "test_rows", "response"
_ROWS_TESTED = 64
_ROWS_KEPT = 8


@dataclass(frozen=True, eq=False)
class FittedEncoding:
    named: NamedEncoding
    state: State

    @classmethod
    @one_blas_thread()
    def fit(
        cls,
        named: NamedEncoding,
        X: Floats,
        device: DeviceProfile,
        unitary: UnitaryLike,
        seed: int,
        input_range: tuple[float, float] | None = None,
        transfer: Complexes | None = None,
        window: int = 1,
    ) -> Self:
        """Imperfections play no part, so a chip and its twin get the same circuits."""
        is_transfer = transfer is not None
        if device.loops is not None and (is_transfer or not is_haar(unitary)):
            key = "transfer" if is_transfer else "unitary"
            raise InputError(
                f'The interferometer of device "{device.name}" is its delay loops. Leave {key} '
                "out, and set splitters and phases under [loops] in the profile."
            )
        if is_transfer and not is_haar(unitary):
            raise InputError("A transfer matrix takes the place of the unitary. Give one of them.")
        if isinstance(named.encoding, FunctionEncoding) and (is_transfer or not is_haar(unitary)):
            key = "transfer" if is_transfer else "unitary"
            raise InputError(
                f"An encoding that is a function sets the interferometer itself, so {key} would "
                f"have no effect. Leave it out, and return Circuits(..., {key}=U)."
            )
        if device.loops is None:
            require_interferometer(device, is_transfer)
            matrix = resolve_unitary(unitary, device, seed) if transfer is None else transfer
            context = Context(device.nominal(), matrix, seed, input_range, is_transfer, window)
            state = named.encoding.fit(X if named.kind in BUILT_IN else X.copy(), context)
        else:
            state = fit_pulses(named.encoding, X, window, device, seed, input_range)
        if named.kind not in BUILT_IN:
            state = _storable(state) | {TEST_ROWS: X[:_ROWS_KEPT].copy()}
        return cls(named, state)

    @property
    def encoding(self) -> Encoding:
        return self.named.encoding

    def with_state(self, state: State) -> Self:
        return replace(self, state=self.state | state)

    def circuits(self, X: Floats, device: DeviceProfile) -> Circuits:
        """A checked circuit for each row, as the device is sent it."""
        if self.named.kind in BUILT_IN and not device.stands_for_hardware:
            return self.encoding.encode(X, self.state)
        return as_sent(device, self.encode(X))

    def reference(self, circuits: Circuits, device: DeviceProfile) -> Circuits | None:
        """The encoding's reference circuit as it is sent, which is stored along with `circuits`."""
        if (reference := self.encoding.reference(self.state)) is None:
            return None
        sent = as_sent(device, reference)
        if len(sent) != 1 or sent.settings().keys() != circuits.settings().keys():
            raise InputError(
                f"The encoding's reference returned {reference}. Return one circuit, with the "
                f"settings that encode gives: {', '.join(circuits.settings())}."
            )
        return sent

    def encoder(self, X: Floats) -> Encoder:
        """What a run of the inputs `X` stores."""
        state = self.state
        if self.named.kind not in BUILT_IN:
            state = state | {RESPONSE: self._response(X)}
        known = LOOP_DIMS | self.encoding.dims
        dims = {
            name: known.get(name) or tuple(f"{name}_axis_{k}" for k in range(a.ndim))
            for name, a in state.items()
        }
        return Encoder(self.named.kind, state, dims)

    def encode(self, X: Floats) -> Circuits:
        """A circuit for each row, not yet checked against any device."""
        # The user's code gets a copy, so that the inputs are stored as they were given.
        circuits = self.encoding.encode(X.copy(), self.state)
        if not isinstance(circuits, Circuits):
            raise InputError(
                f"The encoding returned {type(circuits).__name__}. Return photonqrc.Circuits, such "
                "as Circuits(squeezing, unitary=U)."
            )
        if len(circuits) != len(X):
            raise InputError(
                f"The encoding returned {counted(len(circuits), 'circuit')} for {len(X):,} "
                "inputs. Return one for each row, with squeezing shaped (input, source)."
            )
        return circuits

    def encode_all(self, examples: Examples) -> Circuits:
        """`encode` for all inputs. A series goes in batches, since its windows may be huge."""
        if examples.series is None:
            return self.encode(examples.inputs)
        if isinstance(self.encoding, AffineEncoding):
            self.encoding.check_range(examples.batches())
        parts: list[Circuits] = []
        for rows in examples.batches():
            try:
                parts.append(self.encode(rows))
            except InputError as refusal:
                if not parts:
                    raise
                batch = f"In the batch whose row 0 is input {sum(map(len, parts)):,}"
                raise type(refusal)(f"{batch}: {refusal}") from None
        return Circuits.join(parts)

    def _response(self, X: Floats) -> Floats:
        """A few numbers that differ between encodings, since a run cannot store their code.

        They sum up the circuits of the first set of test rows that the encoding takes and treats
        row by row. If there is none, they sum up `X` and its circuits, and match no other run's.
        """
        uniform = stream(0, "test rows").random((_ROWS_TESTED, X.shape[1]))
        wide = (2 * uniform - 1) * np.geomspace(0.01, 1e5, _ROWS_TESTED)[:, None]
        for rows in (np.vstack([uniform, wide]), uniform, self.state[TEST_ROWS]):
            # The user's code need not expect these rows, so it may raise anything.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                whole = _summed(self.encode(rows))
                alone = [_summed(self.encode(rows[[k]]))[0] for k in (0, -1)]
                if np.allclose(whole[[0, -1]], alone, rtol=1e-9, atol=1e-9):
                    return np.arcsinh(whole)
        return np.arcsinh([_summed(self.encode(X)), X @ uniform[0]])


def _summed(circuits: Circuits) -> Floats:
    """(circuit,): all of a circuit's settings, in a sum with weights of no symmetry."""
    total = np.zeros(len(circuits))
    for name, values in circuits.settings().items():
        flat = values.reshape(len(circuits) if name in circuits.per_circuit() else 1, -1)
        weights = stream(0, "weights", name).normal(size=(flat.shape[1], 2)) @ [1, 1j]
        total += (flat @ weights).real
    return total


def _storable(state: object) -> State:
    if not isinstance(state, dict):
        raise InputError(f"The encoding's fit returned {state!r:.80}. Return a dict of arrays.")
    arrays = {name: regular_array(str(name), values).copy() for name, values in state.items()}
    for name, values in arrays.items():
        is_name = isinstance(name, str) and name.isascii() and name.isidentifier()
        if not is_name or not name.islower() or name in ("kind", TEST_ROWS, RESPONSE):
            raise InputError(
                f"The encoding's state has the key {name!r}. Use a lower-case name of letters, "
                f"digits and _, other than kind, {TEST_ROWS} and {RESPONSE}."
            )
        if values.dtype.kind not in "biufc" or not np.isfinite(values).all():
            raise InputError(
                f'The encoding\'s state "{name}" is {values!r:.80}. Give finite numbers.'
            )
    return arrays
