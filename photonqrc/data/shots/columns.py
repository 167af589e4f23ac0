"""What each column of a table of shots is. A column that fits no role is refused."""

import re
from dataclasses import dataclass
from itertools import pairwise

from photonqrc.data.shots.cells import PATTERN
from photonqrc.data.shots.source import (
    COUNT_NAMES,
    PATTERN_NAMES,
    TAG_OPTIONS_NEEDED,
    ShotOptions,
    natural_key,
)
from photonqrc.data.tables.grid import Rows, extent
from photonqrc.data.tables.header import name_key
from photonqrc.data.tables.numerals import counts_from, is_number
from photonqrc.data.tables.numeric import parse_cells
from photonqrc.data.tables.table import Table
from photonqrc.errors import InputError

_NUMBER = r"(#|id|idx|index|no\.?|nr\.?|num|number)"
_UNIT = r"([(\[/]?([pnuμm]?s|bins?|ticks?)[)\]]?)?"
_INDEX_NAMES = re.compile(
    rf"(unnamed:\d+(\.\d+)?)?|level0|row|{_NUMBER}|(shot|sample|pulse|event){_NUMBER}?"
)
_TIME_NAMES = re.compile(rf"(arrival)?time(stamp|tag)?s?{_UNIT}|date(time)?")
_TAG_NAMES = re.compile(rf".*time.*|(t|ts|tags?|ticks?){_UNIT}")
_REMARK_NAMES = re.compile(r"(remark|note|comment)s?")
_INPUT_NAMES = re.compile(rf"(input|circuit){_NUMBER}?")
_MODE_LABEL_NAMES = re.compile(rf"(mode|ch|chan|channel|det|detector|port|variable)s?{_NUMBER}?")
_MODE_NAMES = re.compile(r"(n|[mqd]|mode|ch|chan|channel|det|detector)[ _]?[0-9]+", re.I)
_NO_MODE_NAMES = re.compile(r"n?(total|sum).*|run|batch|trial|setting|label|class|target")
_NUMBERED = re.compile(r"(\D*)([0-9]+)(\D*)")
_FIX = (
    "List the modes' columns with --columns, and name a column of shots with --count, or one of "
    "inputs with --input-column."
)


@dataclass(frozen=True)
class Columns:
    #: The columns of modes 0, 1, …, or the one column that holds patterns or every mode's counts.
    modes: tuple[int, ...]
    count: int | None = None
    input: int | None = None
    #: Whether the names or the user said that `modes` are modes, as opposed to a guess.
    certain: bool = True
    holds_patterns: bool = False
    #: In a table with a row for each mode of each shot, the columns that say which.
    shot_and_mode: tuple[int, ...] = ()

    @property
    def read(self) -> tuple[int, ...]:
        return (*self.modes, *(c for c in (self.count, self.input) if c is not None))

    def notes(self, table: Table) -> list[str]:
        notes = []
        if skipped := sorted({*range(len(table.names))} - {*self.read, *self.shot_and_mode}):
            notes.append(f"did not read column {', '.join(label(table, k) for k in skipped)}")
        if self.count is not None:
            count = label(table, self.count)
            notes.append(f"read column {count} as each pattern's number of shots")
        names = [table.names[column] for column in self.modes]
        numbers = [match and int(match[2]) for match in map(_NUMBERED.fullmatch, names)]
        as_numbered = numbers == list(range(len(names))) and sorted(self.modes) == [*self.modes]
        if any(names) and not (as_numbered or self.holds_patterns or self.shot_and_mode):
            listed = ", ".join(label(table, k) for k in self.modes[:12]) + ", …" * (len(names) > 12)
            notes.append(f"modes 0 to {len(names) - 1} are the columns {listed}")
        return notes


def label(table: Table, column: int) -> str:
    """The column as an option would name it. A number is avoided if it is another's name."""
    number = str(column + 1)
    return f'"{table.name(column)}"' if table.names[column] or number in table.names else number


def lacks_index_name(names: list[str], rows: Rows) -> bool:
    """R's write.table and pandas' to_string leave the index out of the header."""
    keys, index = [*map(name_key, names)], [row[0] for row in rows]
    if not all(extent(row) == len(names) + 1 and row[0].isdecimal() for row in rows):
        return False
    roles = (_INDEX_NAMES, _TAG_NAMES, _INPUT_NAMES, _NO_MODE_NAMES, PATTERN_NAMES)
    return (
        ((counts_from(index, 0, 1) and len(rows) > 2) or len(set(index)) == len(rows) >= 20)
        and not any(role.fullmatch(keys[0]) for role in roles)
        and len({bool(_NUMBERED.fullmatch(key)) for key in keys[:2]}) == 1
    )


def assign_columns(table: Table, options: ShotOptions) -> Columns:
    """The roles of the columns, from the options, their names and the first rows."""
    source, keys = table.grid.source, [name_key(name) for name in table.names]
    count, inputs = (table.find(n) if n else None for n in (options.count, options.input_column))
    taken = table.find_all(options.named_columns)
    chosen, rest = taken[: len(options.columns or ())], sorted({*range(len(keys))} - {*taken})

    def take(kind: re.Pattern[str], most: int = len(keys)) -> list[int]:
        # An unnamed column is an index only at the left edge, where pandas and R put theirs.
        found = [k for k in rest if kind.fullmatch(keys[k]) and (keys[k] or (any(keys) and k == 0))]
        if len(found) > most:
            raise InputError(
                f"{source}: columns {label(table, found[0])} and {label(table, found[1])} seem to "
                f"have the same role. {_FIX}"
            )
        rest[:] = [k for k in rest if k not in found]
        return found

    if inputs is None:
        inputs = next(iter(take(_INPUT_NAMES, 1)), None)
    take(_REMARK_NAMES)
    if not chosen and len(patterns := [k for k in rest if _holds_patterns(table, k)]) == 1:
        chosen = patterns
        rest.remove(chosen[0])
    has_time = any(_TAG_NAMES.fullmatch(keys[k]) for k in rest)
    indices, times = take(_INDEX_NAMES), take(_TIME_NAMES)
    if not chosen and (mode_labels := take(_MODE_LABEL_NAMES, 1)):
        if has_time and not (indices and any(COUNT_NAMES.fullmatch(keys[k]) for k in rest)):
            raise InputError(
                f"{source} holds time tags: a row per detection, with its channel and its time. "
                f"{TAG_OPTIONS_NEEDED}."
            )
        photons = [*rest, *([] if count is None else [count])]
        if not indices or len(photons) != 1:
            raise InputError(
                f"{source}: column {label(table, mode_labels[0])} says which mode a row is about. "
                'Such a table needs a column "shot" and one of photon counts, with a row for every '
                "mode of every shot. If the column is itself a mode, list it in --columns."
            )
        return Columns((photons[0],), None, inputs, shot_and_mode=(indices[-1], mode_labels[0]))
    if count is None and len(rest) + len(chosen) > 1:
        count = next(iter(take(COUNT_NAMES, 1)), None)
    if chosen:
        if rest and not options.columns:
            raise InputError(f"{source}: column {label(table, rest[0])} has no known role. {_FIX}")
        is_text = len(chosen) == 1 and _holds_patterns(table, chosen[0])
        return Columns(tuple(chosen), count, inputs, holds_patterns=is_text)
    if not rest:
        raise InputError(f"{source} has no column that is a mode. {_FIX}")
    for column in indices:
        row_names = [] if options.axes else table.texts(column)
        if row_names and all(map(_MODE_NAMES.fullmatch, row_names)):
            raise InputError(
                f"{source}: column {label(table, column)} names each row like a mode. Say "
                "--axes mode,shot if a row is a mode, or --axes shot,mode if it is a shot."
            )
        is_named = keys[column].startswith(("shot", "pulse"))
        # Beside nothing but "count", the column may as well hold the patterns.
        if not _is_index(table, column, inputs) or (
            COUNT_NAMES.fullmatch(keys[rest[0]]) and not (is_named or times or rest[1:])
        ):
            raise InputError(
                f"{source}: column {label(table, column)} could be an index, or hold data. {_FIX}"
            )
    # value_counts leaves out the name 0, so its first column looks like pandas' index.
    is_counted = count is not None and keys[0] == "0" and len(table) > 1
    if is_counted and counts_from(table.texts(0), 0):
        raise InputError(f'{source}: column "0" could be mode 0, or an index. {_FIX}')
    modes, certain = _modes(table, rest)
    return Columns(modes, count, inputs, certain)


def _holds_patterns(table: Table, column: int) -> bool:
    if PATTERN_NAMES.fullmatch(name_key(table.names[column])):
        return True
    first = table.grid[:1].cells([column])[0]
    return any(PATTERN.fullmatch(str(cell)) and not is_number(str(cell)) for cell in first)


def _is_index(table: Table, column: int, inputs: int | None) -> bool:
    """An index tells the rows of an input apart, or starts again where tables were joined."""
    cells, *others = table.grid.cells([column] if inputs is None else [column, inputs])
    if len({*zip(cells, *others, strict=True)}) == len(cells) or not any(cells):
        return True
    numbers = parse_cells(cells, ".").tolist()
    return all(b == a + 1 or (b == numbers[0] and a > b + 1) for a, b in pairwise(numbers))


def _modes(table: Table, columns: list[int]) -> tuple[tuple[int, ...], bool]:
    """Numbered names such as n1, n0 give the modes' order; other names leave it as it is."""
    source, keys = table.grid.source, {k: name_key(table.names[k]) for k in columns}
    if not any(table.names):
        return tuple(columns), False
    matches = [_NUMBERED.fullmatch(key) for key in keys.values()]
    stems = [match and (match[1], match[3]) for match in matches]
    usual = max(set(stems), key=lambda stem: (stems.count(stem), stem or ()))
    for stem, (column, key) in zip(stems, keys.items(), strict=True):
        if not key:
            raise InputError(f"{source}: column {column + 1} has no name. {_FIX}")
        is_no_mode = _NO_MODE_NAMES.fullmatch(key) or PATTERN_NAMES.fullmatch(key)
        if stem != usual or (is_no_mode and len(keys) > 1):
            raise InputError(
                f"{source}: column {label(table, column)} is not named like the other modes. {_FIX}"
            )
    if len(set(keys.values())) < len(keys):
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    if usual is None:
        return tuple(columns), False
    return tuple(sorted(columns, key=lambda column: natural_key(keys[column]))), True
