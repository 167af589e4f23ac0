"""What each column of a table of shots is: a mode, a count, an input, or nothing to read."""

import re
from dataclasses import dataclass

from photonqrc.data.header import name_key
from photonqrc.data.shots.source import COUNT_NAMES, PATTERN_NAMES, ShotOptions, natural_key
from photonqrc.errors import InputError

_INDEX_NAMES = re.compile(
    r"(unnamed:\d+(\.\d+)?)?|index|idx|level0|id|row|#|no\.?|time(stamp)?|date(time)?"
    r"|(remark|note|comment)s?"
    r"|(shot|sample|pulse|event)(#|id|index|no\.?|number)?"
)
_INPUT_NAMES = re.compile(r"(input|circuit)(id|index|no\.?|number)?")
_NO_MODE_NAMES = re.compile(r"n?(total|sum).*|run|batch|trial|setting|label|class|target")
_NUMBERED = re.compile(r"(\D*)([0-9]+)(\D*)")


@dataclass(frozen=True)
class Columns:
    #: Empty where the header gives none.
    names: tuple[str, ...]
    #: The columns of modes 0, 1, …, or the one column that holds whole patterns as text.
    modes: tuple[int, ...]
    count: int | None = None
    input: int | None = None
    #: Whether the names or the user said that `modes` are modes, as opposed to a guess.
    certain: bool = True

    def label(self, column: int) -> str:
        return f'"{self.names[column]}"' if self.names[column] else str(column + 1)

    @property
    def read(self) -> tuple[int, ...]:
        return (*self.modes, *(c for c in (self.count, self.input) if c is not None))

    @property
    def holds_patterns(self) -> bool:
        key = name_key(self.names[self.modes[0]])
        return len(self.modes) == 1 and bool(PATTERN_NAMES.fullmatch(key))

    def notes(self) -> list[str]:
        notes = []
        if skipped := sorted(set(range(len(self.names))) - set(self.read)):
            notes.append(f"did not read column {', '.join(map(self.label, skipped))}")
        if self.count is not None:
            notes.append(f"read column {self.label(self.count)} as each pattern's number of shots")
        names = [self.names[column] for column in self.modes]
        numbers = [match and int(match[2]) for match in map(_NUMBERED.fullmatch, names)]
        as_numbered = numbers == list(range(len(names))) and sorted(self.modes) == [*self.modes]
        if any(names) and not as_numbered and not self.holds_patterns:
            listed = ", ".join(map(self.label, self.modes[:12])) + ", …" * (len(names) > 12)
            notes.append(f"modes 0 to {len(names) - 1} are the columns {listed}")
        return notes


def assign_columns(names: list[str], source: str, options: ShotOptions) -> Columns:
    keys = [name_key(name) for name in names]
    chosen = [_find(name, keys, source) for name in options.columns or ()]
    count = None if options.count is None else _find(options.count, keys, source)
    if len({*chosen, count}) <= len(chosen):
        raise InputError(f"{source}: a column is chosen twice. Name each one once.")
    rest = [k for k in range(len(keys)) if k not in chosen and k != count]
    if not any(names):
        return Columns(tuple(names), _some(chosen or rest, source), count, certain=bool(chosen))

    def only(kind: re.Pattern[str]) -> int | None:
        found = [k for k in rest if kind.fullmatch(keys[k])]
        if len(found) > 1:
            raise InputError(
                f'{source}: columns "{names[found[0]]}" and "{names[found[1]]}" claim the same '
                "role. Rename or delete one."
            )
        return found[0] if found else None

    input_column = only(_INPUT_NAMES)
    rest = [k for k in rest if k != input_column]
    # An unnamed column is an index only at the left edge, where pandas and R put theirs.
    rest = [k for k in rest if not _INDEX_NAMES.fullmatch(keys[k]) or (not keys[k] and k > 0)]
    if count is None and len(rest) + len(chosen) > 1:
        count = only(COUNT_NAMES)
    if chosen:
        return Columns(tuple(names), tuple(chosen), count, input_column)
    modes, certain = _modes(_some([k for k in rest if k != count], source), names, source)
    return Columns(tuple(names), modes, count, input_column, certain)


def _some(modes: list[int], source: str) -> tuple[int, ...]:
    if not modes:
        raise InputError(f"{source} has no column that is a mode. Name them with --columns.")
    return tuple(modes)


def _modes(columns: tuple[int, ...], names: list[str], source: str) -> tuple[tuple[int, ...], bool]:
    """Numbered names such as n1, n0 give the modes' order; other names leave it as it is."""
    keys = {column: name_key(names[column]) for column in columns}
    matches = [_NUMBERED.fullmatch(key) for key in keys.values()]
    stems = [match and (match[1], match[3]) for match in matches]
    usual = max(set(stems), key=lambda stem: (stems.count(stem), stem or ()))
    fix = "List the modes' columns with --columns, and name a column of shots with --count."
    for place, (column, key) in enumerate(keys.items()):
        if not key:
            raise InputError(f"{source}: column {column + 1} has no name. {fix}")
        is_no_mode = _NO_MODE_NAMES.fullmatch(key) or PATTERN_NAMES.fullmatch(key)
        if stems[place] != usual or (is_no_mode and len(keys) > 1):
            raise InputError(
                f'{source}: column "{names[column]}" is not named like the other modes. {fix}'
            )
    if len(set(keys.values())) < len(keys):
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    if usual is None:
        return columns, False
    return tuple(sorted(columns, key=lambda column: natural_key(keys[column]))), True


def _find(name: str, keys: list[str], source: str) -> int:
    """The column with this name or, failing that, with this number from 1."""
    if keys.count(name_key(name)) == 1:
        return keys.index(name_key(name))
    if name.isdecimal() and 1 <= int(name) <= len(keys):
        return int(name) - 1
    raise InputError(
        f'{source} has no single column "{name}". Give a name from its header, or a number from '
        f"1 to {len(keys)}."
    )
