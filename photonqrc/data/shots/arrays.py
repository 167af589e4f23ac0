"""Shots in .npy, .npz and HDF5 files."""

import math
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from photonqrc.data.header import name_key
from photonqrc.data.shots.layout import ArrayLayout, Sliceable
from photonqrc.data.shots.npy import NpyArray
from photonqrc.data.shots.source import (
    COUNT_NAMES,
    PATTERN_NAMES,
    Piece,
    ShotFile,
    ShotOptions,
    check_one_order,
    damaged,
    natural_key,
)
from photonqrc.errors import InputError

Arrays = Mapping[str, Sliceable]
Opener = Callable[[Path], AbstractContextManager[Arrays]]

_SHOT_NAMES = re.compile(r"(photon)?(samples?|shots|counts|clicks|patterns?)")
NAMES_LISTED = 8


@contextmanager
def open_npy(path: Path) -> Iterator[Arrays]:
    with path.open("rb") as file:
        yield {"": NpyArray.read_header(file, path.stat().st_size, str(path))}


@contextmanager
def open_npz(path: Path) -> Iterator[Arrays]:
    try:
        with zipfile.ZipFile(path) as archive, ExitStack() as members:
            yield {
                member.filename.removesuffix(".npy"): NpyArray.read_header(
                    members.enter_context(archive.open(member)),
                    member.file_size,
                    f"{path}, {member.filename}",
                )
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise damaged(path, error) from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[Arrays]:
    import h5py

    with h5py.File(path, "r", locking="best-effort") as file:
        items: list[tuple[str, Sliceable]] = []
        try:
            file.visititems(lambda name, item: items.append((name, item)))
        except (RuntimeError, KeyError) as error:
            raise damaged(path, error) from None
        yield {name: item for name, item in items if isinstance(item, h5py.Dataset) and item.shape}


def read_arrays(path: Path, opener: Opener, options: ShotOptions) -> ShotFile:
    with opener(path) as arrays:
        chosen = _chosen(path, arrays, options)
        count_arrays = {_unnamed(n): n for n in arrays if COUNT_NAMES.fullmatch(_last_key(n))}
        times = {n: _times_of(path, n, arrays, count_arrays, options) for n in chosen}
        layouts = {}
        for name in chosen:
            source = f"{path}, {name}" if name else str(path)
            own = options.changed(count=None) if times[name] else options
            layouts[name] = ArrayLayout.of(arrays[name], source, own)
            for part in filter(None, (name, times[name])):
                _check_written(arrays[part], f"{path}, {part}")
        unread = sorted(arrays.keys() - layouts.keys() - set(times.values()), key=natural_key)
    first, *others = layouts.values()
    if other := next((layout for layout in others if layout.modes != first.modes), None):
        raise InputError(
            f"{other.source} has {other.modes} modes, but {first.source} has {first.modes}. "
            "Choose the arrays of shots with --dataset."
        )

    def pieces() -> Iterator[Piece]:
        with opener(path) as arrays:
            done = 0
            for name, layout in layouts.items():
                count = times[name]
                with _seekable(arrays[name], layout) as array:
                    for piece in layout.pieces(array, arrays[count] if count else None):
                        yield piece._replace(input=done + piece.input)
                done += layout.size("input")

    places = tuple(
        f"{name}[{k}]" if "input" in layout.axes else name
        for name, layout in layouts.items()
        for k in range(layout.size("input"))
    )
    notes = (f"did not read the arrays {_listed(unread)}",) if unread else ()
    return ShotFile(path, first.modes, places, pieces, notes=notes)


def _chosen(path: Path, arrays: Arrays, options: ShotOptions) -> list[str]:
    """The arrays of shots: the only one, a numbered series, or those that are named so."""
    names = sorted(arrays, key=natural_key)
    if names == [""]:
        return names
    held = _listed([f"{name} {tuple(arrays[name].shape)}" for name in names]) or "no arrays"
    if options.dataset is not None:
        chosen = []
        for wanted in (name.removeprefix("/") for name in options.dataset):
            found = [wanted] if wanted in arrays else [n for n in names if fnmatchcase(n, wanted)]
            if not found:
                raise InputError(f'{path} has no array "{wanted}". It holds {held}.')
            chosen += _in_one_order(path, found)
        return list(dict.fromkeys(chosen))
    tables = [n for n in names if len(arrays[n].shape) > 1 and arrays[n].dtype.kind in "biuf"]
    named = [name for name in tables if _SHOT_NAMES.fullmatch(_last_key(name))]
    for candidates in (tables or names, named):
        if len({re.sub(r"[0-9]+", "0", name) for name in candidates}) == 1:
            return _in_one_order(path, candidates)
    raise InputError(f"{path} holds {held}. Say which are shots, with --dataset NAME.")


def _in_one_order(path: Path, names: list[str]) -> list[str]:
    fix = "List the arrays in the inputs' order, with --dataset A,B."
    check_one_order({name: f"{path}, {name}" for name in names}, fix)
    return names


def _times_of(
    path: Path, name: str, arrays: Arrays, count_arrays: Mapping[str, str], options: ShotOptions
) -> str | None:
    """The array beside `name` that says how many shots gave each of its rows, if there is one."""
    group = name[: name.rfind("/") + 1]
    if options.count is not None:
        count = next((n for n in (group + options.count, options.count) if n in arrays), None)
        if count is not None and not _has_a_number_a_row(arrays[count], arrays[name]):
            raise InputError(f"{path}: {count} must hold one number for each row of {name}.")
        return count
    count = count_arrays.get(_unnamed(name))
    if count is None or not _has_a_number_a_row(arrays[count], arrays[name]):
        return None
    if PATTERN_NAMES.fullmatch(_last_key(name)):
        return count
    if options.dataset is None:
        raise InputError(
            f"{path}: {count} may say how many shots gave each row of {name}. If so, say "
            f"--count {count}; if each row is one shot, say --dataset {name}."
        )
    return None


def _has_a_number_a_row(times: Sliceable, table: Sliceable) -> bool:
    return len(table.shape) == 2 and times.shape == table.shape[:1] and times.dtype.kind in "iuf"


def _check_written(array: Sliceable, source: str) -> None:
    """HDF5 reads what was never written as zeros, which would pass for vacuum."""
    if isinstance(array, NpyArray) or array.size == 0:
        return
    if array.is_virtual or array.external:
        raise InputError(f"{source} keeps its values in other files. Import those files.")
    if array.chunks is None:
        whole = array.id.get_storage_size() > 0
    else:
        grid = (math.ceil(n / chunk) for n, chunk in zip(array.shape, array.chunks, strict=True))
        whole = array.id.get_num_chunks() >= math.prod(grid)
    if not whole:
        raise InputError(
            f"{source} has parts that were never written, and would be read as vacuum. Resize "
            "the dataset to the shots that were recorded."
        )


@contextmanager
def _seekable(array: Sliceable, layout: ArrayLayout) -> Iterator[Sliceable]:
    """An archive's member is read forwards only, so one in another order is unpacked first."""
    packed = isinstance(array, NpyArray) and isinstance(array.file, zipfile.ZipExtFile)
    if not packed or (not array.fortran_order and layout.is_in_reading_order):
        yield array
        return
    with tempfile.TemporaryFile() as unpacked:
        shutil.copyfileobj(array.file, unpacked)
        yield replace(array, file=unpacked, start=0)


def _last_key(name: str) -> str:
    """A name without its group and its number."""
    return name_key(name.rpartition("/")[2]).strip("0123456789")


def _unnamed(name: str) -> str:
    """A name's group and its number, which pair patterns_3 with counts_3."""
    group, _, last = name.rpartition("/")
    return f"{group}/{re.sub(r'[^0-9]', '', last)}"


def _listed(names: list[str]) -> str:
    more = len(names) - NAMES_LISTED
    return ", ".join(names[:NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")
