"""Finding shot files, putting them in order, and opening each by its kind."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from photonqrc.data.files import reading
from photonqrc.data.shots.arrays import read_arrays
from photonqrc.data.shots.formats import KNOWN_SUFFIXES, SHOT_SUFFIXES, opener_of, unpacked
from photonqrc.data.shots.numbering import inputs_in_a_gap, with_missing
from photonqrc.data.shots.source import ShotFile, ShotOptions, check_one_order, natural_key
from photonqrc.data.shots.text import read_text
from photonqrc.errors import InputError, LimitError
from photonqrc.paths import user_path
from photonqrc.spec.parts import MAX_MODES

FilesLike = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_shot_files(
    files: FilesLike, keep_order: bool = False, leave_out: Iterable[Path] = (), tags: bool = False
) -> list[Path]:
    """The files named, in folders or matching wildcards, in natural order: 2 before 10.

    For `tags`, a folder with .ptu files counts as those.
    """
    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not all(isinstance(name, str | os.PathLike) for name in given):
        raise InputError("Give shot files by their paths. For an array, use Counts.from_shots.")
    unwanted = {path.resolve() for path in leave_out}
    paths = [path for name in given for path in _expanded(user_path(name), unwanted, tags)]
    places = {path: path.resolve() for path in paths}
    paths = [path for path in paths if places[path] not in unwanted]
    if not paths:
        raise InputError("No shot files were given.")
    place, times = Counter(places[path] for path in paths).most_common(1)[0]
    if times > 1:
        raise InputError(f"{place} is given {times} times. Give each file once.")
    if keep_order:
        return paths
    keys = {path: natural_key(_sort_name(path)) for path in paths}
    paths.sort(key=lambda path: (keys[path], path.suffix))
    for first, second in pairwise(paths):
        if keys[first][0] == keys[second][0]:
            raise InputError(
                f"{first} and {second} are named as the same input. Give one of them, as a "
                f"wildcard such as '*{first.suffix}' does, or list both with --keep-order."
            )
    fix = "List the files in the inputs' order, with --keep-order."
    check_one_order({_sort_name(path): str(path) for path in paths}, fix)
    return paths


def _expanded(path: Path, unwanted: set[Path], tags: bool) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = (p for p in path.iterdir() if p.is_file() and not p.name.startswith((".", "~$")))
        wanted = [p for p in inside if not unwanted or p.resolve() not in unwanted]
        found = _shot_files(wanted, (".ptu",) * tags)
        problem = f"holds no shot files ({', '.join(SHOT_SUFFIXES)}). Subfolders are not searched"
    else:
        # Windows' shells leave wildcards to the program.
        found = [p for p in map(Path, glob.glob(str(path), recursive=True)) if p.is_file()]  # noqa: PTH207
        problem = "matches no file" if glob.has_magic(str(path)) else "is not a file or folder"
    if not found:
        raise InputError(f"{path} {problem}.")
    return sorted(found, key=lambda p: natural_key(_sort_name(p)))


def _shot_files(inside: list[Path], preferred: tuple[str, ...]) -> list[Path]:
    """A folder's shot files, and any file that is numbered like them but has another suffix."""
    for suffixes in (preferred, SHOT_SUFFIXES, KNOWN_SUFFIXES):
        if found := [path for path in inside if path.suffix.lower() in suffixes]:
            break
    stems = {unpacked(path).stem for path in found}
    series = {re.sub(r"[0-9]+", "0", stem) for stem in stems}
    others = (path for path in inside if unpacked(path).stem not in stems)
    return found + [path for path in others if re.sub(r"[0-9]+", "0", path.stem) in series]


def _sort_name(path: Path) -> str:
    return unpacked(path).absolute().with_suffix("").as_posix()


def _open(path: Path, options: ShotOptions, files: int, most_modes: int) -> ShotFile:
    """Work out a file's layout, from its start alone."""
    with reading(path):
        opener = opener_of(path, options.encoding)
        shots = read_arrays(path, opener, options, files) if opener else read_text(path, options)
    if shots.modes > most_modes:
        raise LimitError(
            f"{path} has {shots.modes:,} modes, and the limit is {most_modes:,}. It needs a row "
            "per shot and a column per mode; for an array the other way round, say --axes "
            "mode,shot."
        )
    return shots


def open_shot_files(
    paths: list[Path], options: ShotOptions, most_modes: int = MAX_MODES
) -> list[ShotFile]:
    """The files of one run."""
    files = [_open(path, options, len(paths), most_modes) for path in paths]
    # A header such as 0,1 would be in every file, so one file without it shows that it is data.
    doubts = [file.doubt for file in files if file.headerless]
    if doubts and doubts[0] and all(doubts):
        raise doubts[0]
    _check_same_modes(files)
    return files


def with_missing_files(files: list[ShotFile], gaps: str | None) -> list[ShotFile]:
    """The files and, if `gaps` says so, one with no shots for each that their numbers skip."""
    named = {str(file.path): file for file in files}
    sizes = {len(file.places) for file in files}

    def missing(name: str) -> ShotFile:
        places = ("",) * inputs_in_a_gap(sizes, name)
        return ShotFile(Path(name), files[0].modes, places, lambda: iter(()))

    return [named.get(name) or missing(name) for name in with_missing(list(named), gaps)]


def _check_same_modes(files: list[ShotFile]) -> None:
    first = files[0]
    named = next((file for file in files if file.mode_names), first)
    for file in files:
        if file.modes != first.modes:
            raise InputError(
                f"{file.path} has {file.modes} modes, but {first.path} has {first.modes}. The "
                "shots of one run must have the same modes."
            )
        if file.mode_names != named.mode_names and set(file.mode_names) & set(named.mode_names):
            raise InputError(
                f"{file.path} has the columns {', '.join(file.mode_names)}, but {named.path} has "
                f"{', '.join(named.mode_names)}. List the modes' columns with --columns."
            )
