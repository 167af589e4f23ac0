"""Finding shot files, putting them in order, and opening each by its kind."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from photonqrc.data.shots.arrays import open_hdf5, open_npy, open_npz, read_arrays
from photonqrc.data.shots.source import ShotFile, ShotOptions, check_one_order, natural_key
from photonqrc.data.shots.text import read_text
from photonqrc.errors import InputError, LimitError
from photonqrc.paths import user_path
from photonqrc.spec.profile import MAX_MODES

FilesLike = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_ARRAY_SUFFIXES = {
    ".npy": open_npy,
    ".npz": open_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".nc"), open_hdf5),
}
_SIGNATURES = {b"\x93NUM": open_npy, b"\x89HDF": open_hdf5}
_SUFFIXES = (*_ARRAY_SUFFIXES, ".csv", ".tsv", ".txt", ".dat", ".gz")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".mat", ".pkl", ".pickle", ".parquet", ".zip", ".json")


def find_shot_files(
    files: FilesLike, keep_order: bool = False, leave_out: Iterable[Path] = ()
) -> list[Path]:
    """The files named, in folders or matching wildcards, in natural order: 2 before 10."""
    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not all(isinstance(name, str | os.PathLike) for name in given):
        raise InputError("Give shot files by their paths. For an array, use Counts.from_shots.")
    unwanted = {path.resolve() for path in leave_out}
    paths = [path for name in given for path in _expanded(user_path(name))]
    places = {path: path.resolve() for path in paths}
    paths = [path for path in paths if places[path] not in unwanted]
    if not paths:
        raise InputError("No shot files were given.")
    place, times = Counter(places[path] for path in paths).most_common(1)[0]
    if times > 1:
        raise InputError(f"{place} is given {times} times. Give each file once.")
    if keep_order:
        return paths
    paths.sort(key=lambda path: (natural_key(_ranked_name(path)), path.suffix))
    fix = "List the files in the inputs' order, with --keep-order."
    check_one_order({_ranked_name(path): str(path) for path in paths}, fix)
    return paths


def _expanded(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = (p for p in path.iterdir() if p.suffix.lower() in _SUFFIXES)
        found = [p for p in inside if p.is_file() and not p.name.startswith((".", "~$"))]
        problem = f"holds no shot files ({', '.join(_SUFFIXES)}). Subfolders are not searched"
    else:
        # Windows' shells leave wildcards to the program.
        found = [p for p in map(Path, glob.glob(str(path), recursive=True)) if p.is_file()]  # noqa: PTH207
        problem = "matches no file" if glob.has_magic(str(path)) else "is no file or folder"
    if not found:
        raise InputError(f"{path} {problem}.")
    return sorted(found, key=lambda p: natural_key(_ranked_name(p)))


def _ranked_name(path: Path) -> str:
    return path.absolute().with_suffix("").as_posix()


def _open(path: Path, options: ShotOptions) -> ShotFile:
    """Work out a file's layout, from its start alone."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: shots in {suffix} files cannot be read. Save as .npy or CSV.")
    with reading(path):
        with path.open("rb") as file:
            opener = _SIGNATURES.get(file.read(4)) or _ARRAY_SUFFIXES.get(suffix)
        shots = read_arrays(path, opener, options) if opener else read_text(path, options)
    if shots.modes > MAX_MODES:
        raise LimitError(
            f"{path} has {shots.modes:,} modes, and the limit is {MAX_MODES:,}. It needs a row a "
            "shot and a column a mode; for an array the other way round, say --axes mode,shot."
        )
    return shots


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def open_shot_files(paths: list[Path], options: ShotOptions) -> list[ShotFile]:
    """The files of one run."""
    files = [_open(path, options) for path in paths]
    # A program that writes the header 0,1 does so in every file, and chance does not.
    doubts = [file.doubt for file in files if file.headerless]
    if doubts and doubts[0] and all(doubts):
        raise doubts[0]
    _check_same_modes(files)
    return files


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
