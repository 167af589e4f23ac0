"""The encoding that a name, a table of keys, an object or a function stands for."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from photonqrc.arrays import Bools, Floats
from photonqrc.errors import InputError
from photonqrc.model.encodings.base import Encoding, State
from photonqrc.model.encodings.displacement import DisplacementEncoding
from photonqrc.model.encodings.phase import PhaseEncoding
from photonqrc.model.encodings.squeezing import SqueezingEncoding
from photonqrc.model.encodings.states import StatesEncoding
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import as_table_of_keys
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.setup import Setup
from photonqrc.wording import plain

ENCODING_GROUP = "photonqrc.encodings"
BUILT_IN: dict[str, type[Encoding]] = {
    "squeezing": SqueezingEncoding,
    "phase": PhaseEncoding,
    "displacement": DisplacementEncoding,
    "states": StatesEncoding,
}
#: The kind that a run records for a function or an object, which has no name to be found by.
FROM_PYTHON = "python"

EncodingLike: TypeAlias = str | Mapping[str, Any] | Encoding | Callable[..., Circuits]


class FunctionEncoding(Encoding):
    function: Callable[..., Any]

    def fit(self, X: Floats, context: Any) -> State:
        return {}

    def encode(self, X: Floats, state: State) -> Circuits:
        circuits: Circuits = self.function(X)
        return circuits


class NamedEncoding(NamedTuple):
    encoding: Encoding
    #: What a run records: `kind`, and the keys that were given. Of Python code, only its numbers.
    keys: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.keys["kind"])


def load_encoding(given: EncodingLike | None, device: DeviceProfile) -> NamedEncoding:
    """With no kind, it is the paper's encoding where the chip allows that, and else the phases."""
    if isinstance(given, Encoding) or callable(given):
        named = getattr(given, "func", given)
        name = getattr(named, "__name__", type(named).__name__)
        encoding = given if isinstance(given, Encoding) else _built(given, {}, name)
        keys = {key.lower(): plain(v) for key, v in encoding_keys(given).items() if _is_number(v)}
        return NamedEncoding(encoding, keys | {"kind": FROM_PYTHON, "name": name})
    keys = _given_keys(given)
    usual = "phase" if device.sources.squeezing_levels or device.single_photons else "squeezing"
    kind = str(keys.pop("kind", usual)).strip().lower()
    if device.single_photons and kind in BUILT_IN and kind != "phase":
        raise InputError(
            f'encoding.kind = "{kind}" sets the sources, but device "{device.name}" has single '
            'photons, which cannot be set. Put the inputs into the mesh, with kind = "phase".'
        )
    encoding = _built(code_of(kind), keys, kind)
    return NamedEncoding(encoding, {"kind": kind, **plain(keys)})


def code_of(kind: str) -> Any:
    """The class or the function that a kind stands for."""
    return BUILT_IN.get(kind) or _plug_in(kind)


def _built(code: Any, keys: Mapping[str, Any], name: str) -> Encoding:
    """The encoding that a class or a function gives with these keys."""
    if _is_class(code):
        return code.parse(keys, f'encoding "{name}"')
    try:
        inspect.signature(code, follow_wrapped=False).bind(None, **keys)
    except (TypeError, ValueError):
        function, given = getattr(code, "func", code), getattr(code, "keywords", {}) | dict(keys)
        raise InputError(
            f'encoding "{name}" takes {inspect.signature(function)}, but would be called with '
            f"({', '.join(['X', *(f'{key}={value!r:.40}' for key, value in given.items())])})."
        ) from None
    return FunctionEncoding(function=partial(code, **keys))


def _is_class(given: Any) -> TypeGuard[type[Encoding]]:
    return isinstance(given, type) and issubclass(given, Encoding)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


def _given_keys(given: Any) -> dict[str, Any]:
    keys = {} if given is None else as_table_of_keys(given)
    if not isinstance(keys, dict):
        raise InputError(
            f"encoding = {given!r:.80} should be a table of keys, an Encoding or a function."
        )
    return keys


def _plug_in(kind: str) -> Any:
    if kind == FROM_PYTHON:
        raise InputError(
            "The encoding was Python code, which a run does not store. Give it again, as "
            "encoding=... in photonqrc.acquire."
        )
    entries = {entry.name.lower(): entry for entry in entry_points(group=ENCODING_GROUP)}
    if kind not in entries:
        raise InputError(
            f'encoding.kind = "{kind}" is not installed. The installed kinds are: '
            f"{', '.join([*BUILT_IN, *sorted(entries)])}."
        )
    try:
        return entries[kind].load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f'encoding.kind = "{kind}" stands for {entries[kind].value}, which does not load: '
            f"{error}. Install its package again."
        ) from error


def encoding_keys(given: Any) -> dict[str, Any]:
    """The keys that `with_keys` is known to take, with their values. It never raises."""
    if isinstance(given, Encoding):
        return dict(given)
    if _is_class(given):
        return {key: f.default for key, f in given.model_fields.items() if not f.is_required()}
    if callable(given):
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(given).parameters.values()
            defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
            return defaults | dict(getattr(given, "keywords", {}))
    if given is not None and not isinstance(given, str | Mapping):
        return {}
    keys = {"kind": given} if isinstance(given, str) else dict(given or {})
    kinds = [kind for name, kind in BUILT_IN.items() if str(keys.get("kind", name)) == name]
    return dict.fromkeys(key for kind in kinds for key in kind.model_fields) | keys


def with_keys(given: EncodingLike | None, keys: Mapping[str, Any]) -> EncodingLike:
    """`given` with some keys replaced. Those of a function are its keyword arguments."""
    if isinstance(given, Encoding):
        return given.changed(**keys)
    if _is_class(given):
        return given.parse(keys, given.__name__)
    if callable(given):
        return partial(given, **keys)
    kept = _given_keys(given)
    # They are two ways to state one maximum.
    if any(keys.get(key) is not None for key in ("max_db", "max_r")):
        kept = {key: value for key, value in kept.items() if key not in ("max_db", "max_r")}
    return kept | dict(keys)


def stored_encoding(setup: Setup) -> type[Encoding]:
    """What analysis may know of a run's encoding. It never loads a user's code."""
    return BUILT_IN.get(setup.encoder.kind, Encoding) if setup.encoder else Encoding


def clipped_inputs(setup: Setup) -> Bools:
    state = setup.encoder.state if setup.encoder else {}
    encoding = stored_encoding(setup)
    return np.concatenate([encoding.clipped(rows, state) for rows in setup.examples.batches()])
