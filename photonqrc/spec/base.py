"""What all settings share: frozen models, read from TOML, with errors that name the key."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from photonqrc.errors import InputError

MAX_SETTINGS_BYTES = 10_000_000


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


AnyCase = BeforeValidator(_lower)
OneOrMany = BeforeValidator(_as_list)
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]


def in_lower_case(table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping | BaseModel):
        raise InputError(f"{table!r:.80} should be a table of keys and values.")
    values: dict[str, Any] = {}
    for key, value in dict(table).items():
        if _lower(key) in values:
            raise InputError(f'the key "{_lower(key)}" is given twice')
        values[_lower(key)] = value
    return values


class Frozen(BaseModel):
    """An immutable model that takes its keys in any letter case and refuses unknown ones."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,  # A driver's options may hold a password.
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        spelt = {name.lower(): name for name in cls.model_fields}
        values = {spelt.get(key, key): value for key, value in in_lower_case(given).items()}
        for name in values.keys() - cls.model_fields.keys():
            close = difflib.get_close_matches(str(name), cls.model_fields, n=1)
            known = ", ".join(cls.model_fields)
            hint = f'Did you mean "{close[0]}"?' if close else f"The keys here are: {known}."
            raise ValueError(f'unknown key "{name}". {hint}')
        return values

    @classmethod
    def parse(cls, values: Any, source: str | Path) -> Self:
        """Settings from a dict of `values`. An `InputError` names `source` and the key at fault.

        >>> qrc.Experiment.parse({"device": "sim5", "shots": 0}, "mine.toml")
        Traceback (most recent call last):
        photonqrc.errors.InputError: mine.toml: shots = 0: should be greater than or equal to 1
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (f"{source}: {_describe(problem)}" for problem in error.errors())
            raise InputError("\n".join(problems)) from None

    def changed(self, **values: Any) -> Self:
        """A checked copy with some values replaced.

        >>> qrc.Experiment(device="sim5", shots=100).changed(shots=1000).shots
        1000
        """
        return self.parse(dict(self) | values, type(self).__name__)


class FromFile(Frozen):
    """Settings that remember the file which they were read from. It is no part of their value."""

    _file: Path | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        """The file that the settings were read from; None if they were given in Python.

        >>> qrc.load_profile("sim5").file.name
        'sim5.toml'
        """
        return self._file

    def kept_in(self, file: Path | None) -> Self:
        copy = self.model_copy()
        copy._file = file and file.absolute()
        return copy

    def changed(self, **values: Any) -> Self:
        """A checked copy with some values replaced. A table, such as `detectors`, is replaced
        whole.

        >>> qrc.load_profile("sim5").changed(modes=8, detectors={"kind": "click"}).modes
        8
        """
        return super().changed(**values).kept_in(self._file)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)


def _describe(problem: ErrorDetails) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "missing":
        return f"{key} is required"
    if problem["type"] == "model_type" and key:
        return f"{key} should be a table: a line [{key}], with its keys on the lines below"
    if isinstance(problem["input"], Mapping | BaseModel):
        return f"[{key}] {message}" if key else message
    # A key may hold a secret by mistake, but only unknown keys can, and those are not echoed.
    return f"{key} = {problem['input']!r:.80}: {message}"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise InputError(
                f"{path} is over {MAX_SETTINGS_BYTES:,} bytes, too large for settings."
            )
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
