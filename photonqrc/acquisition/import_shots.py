"""Making a run of shots that were recorded elsewhere."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.acquisition.prepare import prepare
from photonqrc.arguments import whole_number
from photonqrc.counts.table import MAX_COUNT, Counts
from photonqrc.data.files import reading
from photonqrc.data.shots import examples as imported
from photonqrc.data.shots.copies import CopyCheck
from photonqrc.data.shots.files import (
    FilesLike,
    find_shot_files,
    open_shot_files,
    with_missing_files,
)
from photonqrc.data.shots.source import Piece, ShotFile
from photonqrc.data.shots.steps import MAX_TRAIN_BINS, Cutting, StepOptions, Steps
from photonqrc.data.tags.options import TagOptions, split_options
from photonqrc.errors import InputError, LimitError
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.run import Run, open_run
from photonqrc.spec.data import MAX_ROWS, Data
from photonqrc.spec.experiment import (
    MAX_SHOTS,
    Experiment,
    ExperimentLike,
    load_experiment,
)
from photonqrc.spec.parts import MAX_MODES
from photonqrc.spec.profile import DeviceProfile, load_profile
from photonqrc.spec.setup import Setup, imported_setup
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import RunWriter, building_run

BATCH_BYTES = 2**21
BATCH_BLOCKS = 20_000


def import_shots(
    files: FilesLike,
    out: str | Path,
    experiment: ExperimentLike | None = None,
    *,
    inputs: str | Path | None = None,
    target: str | Sequence[str] | None = None,
    kind: str | None = None,
    test: float | None = None,
    split: str | None = None,
    group: str | None = None,
    seed: int | None = None,
    table: Mapping[str, Any] | None = None,
    keep_order: bool = False,
    bins: int | None = None,
    trains: str | None = None,
    independent: bool = False,
    min_photons: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Store shot files as a new run at `out`, which appears only if every shot is valid.

    `files` are paths, folders or wildcards. They count in natural order, or as given with
    `keep_order`, and each holds one input or several. Inputs, targets and the split come from
    `experiment`, or from the table `inputs` with its column `target`. `table` holds further keys
    for that table, such as `sheet` or `columns`. `test` is the share held out, drawn with `seed`.
    `split` is "ordered" or "random", and `group` is a column whose equal rows stay on one side.
    The `options` are `columns`, `count`, `input_column`, `header`, `separator`, `decimal`,
    `encoding`, `dataset`, `axes`, `gaps`, `padding` and `allow_copies`, for shot files whose
    layout is ambiguous. With `channels` and `window` the files hold time tags, and take the
    options of `shots_from_tags`.

    With `bins`, a shot is a train of time bins, one for each step of a series, and each step gets
    its last `bins`. `trains` says whether several files or arrays are the "same" train or
    "consecutive" ones. With `independent`, each shot serves one step and not all of them.

    `min_photons` says that the shots were post-selected on at least that total count, as an
    experiment's device does with `detectors.min_photons`. Their yield is then unknown. Time tags
    hold every pulse, so they are post-selected here, and their yield is counted.

    >>> np.save("shots.npy", np.random.default_rng(0).poisson(0.2, (3, 1000, 4)))
    >>> run = qrc.import_shots("shots.npy", "lab.zarr")  # (input, shot, mode)
    >>> run.shots(0).shape
    (1000, 4)
    """
    keys = {"target": target, "kind": kind, "test": test, "split": split, "group": group}
    others = {"inputs": inputs, "table": table or None, "seed": seed, "min-photons": min_photons}
    given = [name for name, value in (others | keys).items() if value is not None]
    if experiment is not None and given:
        raise InputError(
            f"--{given[0]} cannot be combined with --experiment, which already sets it."
        )
    if inputs is None and {"target", "kind", "group", "table"} & set(given):
        raise InputError(
            "--target, --kind, --group and --table describe a table. Name it with --inputs FILE."
        )
    seed = seed or 0
    design = None if experiment is None else load_experiment(experiment)
    settings = {"file": user_path(inputs or ""), **keys, **(table or {})}
    data = Data.parse(settings, "import") if design is None else design.data

    reading_options, tags = split_options(options, "import")
    steps_asked = {"bins": bins, "trains": trains, "independent": independent}
    step_options = StepOptions.parse(steps_asked, "import")
    if bins is not None and (tags or data.split == "random"):
        raise InputError(
            "--bins cuts shots of time bins into the steps of a series. It takes no time tags, and "
            "no random split, which would leak since the steps overlap."
        )
    paths = find_shot_files(files, keep_order, [data.file] if data.file else [], bool(tags))
    states = [_size_and_mtime(path) for path in paths]
    if tags:
        from photonqrc.data.tags.convert import Recording  # Its kernels load Numba.

        recording = Recording(paths, reading_options, tags)
    widest = MAX_MODES if bins is None else MAX_TRAIN_BINS
    sources = recording.shot_files() if tags else open_shot_files(paths, reading_options, widest)
    matched = keep_order or (len(paths) > 1 and imported.names_files(data))
    sources = with_missing_files(sources, reading_options.gaps or ("ignore" if matched else None))
    total = sum(len(source.places) for source in sources)
    if not 0 < total <= MAX_ROWS:
        raise LimitError(f"The files hold {total:,} inputs; a run takes 1 to {MAX_ROWS:,}.")
    steps = None
    if cutting := Cutting.of(step_options, sources[0].modes, total):
        if design is not None:
            setup = _setup_of_experiment(design, sources, None, cutting.bins)
        else:
            examples = cutting.examples(None if inputs is None else data, data.test, seed)
            setup = imported_setup(examples, cutting.bins, seed)
        steps = cutting.into(setup.examples)
    elif design is not None:
        setup = _setup_of_experiment(design, sources, total)
        sources = imported.in_table_order(data, sources)
    else:
        if inputs is None:
            examples = imported.bare_examples(total, data.test, seed, data.split)
        else:
            examples = imported.tabled_examples(data, seed, imported.file_of_each_input(sources))
        setup = imported_setup(examples, sources[0].modes, seed)

    provenance: dict[str, Any] = {"files": list(_described(sources, set(paths)))}
    provenance["notes"] = [*_notes(sources, provenance["files"]), *setup.examples.notes]
    provenance |= {key: value for key in ("kind", "split") if (value := getattr(data, key))}
    names = [_name(Path(path.name)) for path in imported.file_of_each_input(sources)]
    if steps:
        names = _with_steps(provenance, steps, names)
    record = setup.record.changed(shots_asked=(), simulated=False, provenance=provenance)
    if tags:
        record = record.changed(profile=_with_pixels(record.profile, tags))
    if min_photons is not None:
        fewest = whole_number("min_photons", min_photons, 0, MAX_COUNT)
        detectors = record.profile.detectors.changed(min_photons=fewest)
        record = record.changed(profile=record.profile.changed(detectors=detectors))
    with building_run(out, replace(setup, record=record)) as writer:
        compared = len(paths) > 1 and not reading_options.allow_copies
        with closing(_blocks(sources, compared, progress)) as pieces:
            _write(writer, steps.cut(pieces) if steps else pieces, names, bool(tags))
        if tags:
            recording.summary.check()
            provenance["notes"] += recording.summary.notes()
            provenance["time_tags"] = recording.summary.facts()
            writer.revise(record.changed(provenance=provenance))
        if not len(writer.blocks):
            why = " ".join(["", *provenance["notes"]]) if tags else ""
            raise InputError(f"{paths[0]} holds no shots, and nor does any other file given.{why}")
        # Analysis sets a few impossible counts aside, but many mean that the device is wrong.
        may_exceed = record.profile.detectors.ceiling and not (tags and all(tags.pixels))
        if may_exceed and (refusal := Run(writer.stored()).screened().set_aside.refusal):
            raise InputError(refusal)
        for path, state in zip(paths, states, strict=True):
            if _size_and_mtime(path) != state:
                raise InputError(f"{path} changed while it was read. Import it once it is done.")
    return open_run(out)


def _size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _with_steps(provenance: dict[str, Any], steps: Steps, trains: list[str]) -> list[str]:
    """Record the cut, with files numbered by steps and not by trains. Returns each step's file."""
    for file in provenance["files"]:
        first = steps.inputs_of(file["first_input"]).start
        end = steps.inputs_of(file["first_input"] + file["inputs"] - 1).stop
        file |= {"first_input": first, "inputs": end - first}
    provenance["notes"] += steps.notes()
    provenance["steps"] = steps.facts()
    return [trains[stretch] for stretch in steps.ends // steps.cutting.length]


def _setup_of_experiment(
    experiment: Experiment, sources: list[ShotFile], inputs: int | None, bins: int | None = None
) -> Setup:
    """For shots of so many `inputs`, or for trains that are cut into steps of `bins`."""
    loops = load_profile(experiment.device).loops
    if bins is not None and (loops is None or loops.shape[1] > 1):
        raise InputError(
            f'Device "{experiment.device}" does not model steps that are cut from a train. That '
            "takes [loops] whose settings are the same in every time bin. Use --inputs FILE."
        )
    is_given = experiment.gives_interferometer or (loops is not None and loops.is_fixed)
    random_unitary = not is_given and experiment.reservoir is None
    if experiment.seed is None and (random_unitary or experiment.data.task is not None):
        raise InputError(
            "The experiment has no seed, so its unitary or its inputs would be drawn afresh, and "
            "would not be those of these shots. Give it the seed that they were taken with, or "
            "give their unitary and inputs as files."
        )
    setup = prepare(experiment)
    profile = setup.record.profile
    if profile.modes != (modes := bins or sources[0].modes):
        fix = f"Cut trains of time bins into steps with --bins {profile.modes}"
        raise InputError(
            f"{sources[0].path} {'gives steps of' if bins else 'has'} {modes} modes, but the "
            f'experiment\'s device "{profile.name}" has {profile.modes}. '
            f"{fix if loops else 'Name the device that took the shots'}."
        )
    inputs = inputs or len(setup.examples)
    if len(setup.examples) != inputs:
        raise InputError(
            f"The files hold {inputs:,} inputs, but the experiment has {len(setup.examples):,}, "
            "held-out ones included. Give shots for each input, in the experiment's order."
        )
    return replace(
        setup,
        circuit_role=setup.circuit_role[:inputs],
        circuit_weight=setup.circuit_weight[:inputs],
        circuits=None if setup.circuits is None else setup.circuits[:inputs],
    )


def _with_pixels(profile: DeviceProfile, tags: TagOptions) -> DeviceProfile:
    """The profile, with the detectors that the tags were counted as."""
    stated = np.broadcast_to(profile.detectors.pixels, profile.modes)
    for mode in np.flatnonzero((stated > 0) & (stated != tags.pixels)):
        counted = f"{tags.pixels[mode]}" if tags.pixels[mode] else "none, with --repeats count"
        raise InputError(
            f'The device "{profile.name}" has {stated[mode]} pixels in mode {mode}, but --channels '
            f"gives it {counted}. Join a mode's channels with +, as in 3+4."
        )
    return profile.changed(detectors=profile.detectors.changed(pixels=tags.pixels))


def _name(path: Path) -> str:
    """The path as given, in valid Unicode."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def _described(sources: list[ShotFile], present: set[Path]) -> Iterator[dict[str, Any]]:
    done = 0
    for source in sources:
        digest, size = "", 0
        if source.path in present:
            with reading(source.path), source.path.open("rb") as file:
                digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        yield {
            "name": _name(source.path),
            "sha256": digest,
            "bytes": size,
            "first_input": done,
            "inputs": len(source.places),
            # Which part of the file the first and the last input came from.
            "places": list(dict.fromkeys(filter(None, source.places[:1] + source.places[-1:]))),
        }
        done += len(source.places)


def _notes(sources: list[ShotFile], files: list[dict[str, Any]]) -> Iterator[str]:
    """Each of the readers' decisions once, with the files that it holds for."""
    names, first_with = defaultdict(list), dict[str, str]()
    for source, file in zip(sources, files, strict=True):
        for note in source.notes:
            names[note].append(file["name"])
        if not file["sha256"]:
            names["missing, so kept as an input with no shots"].append(file["name"])
        elif (copy_of := first_with.setdefault(file["sha256"], file["name"])) != file["name"]:
            names[f"the same bytes as {copy_of}"].append(file["name"])
    for note, (first, *others) in names.items():
        yield f"{first}{f' and {len(others):,} more' if others else ''}: {note}."


def _blocks(
    sources: list[ShotFile], compared: bool, progress: bool
) -> Generator[Piece, None, None]:
    """Every piece that has shots, numbered by the run's inputs."""
    copies, done = CopyCheck(), 0
    with progress_bar("Importing", len(sources), progress) as advance:
        for source in sources:
            with reading(source.path):
                for number, pattern, repeats in source.pieces():
                    if repeats is not None:
                        pattern, repeats = pattern[repeats > 0], repeats[repeats > 0]
                    if len(pattern):
                        piece = Piece(done + number, pattern, repeats)
                        if compared:
                            copies.add(piece, source.path)
                        yield piece
            done += len(source.places)
            advance(1)


def _write(writer: RunWriter, pieces: Iterator[Piece], names: list[str], every_pulse: bool) -> None:
    """Each batch is compressed and synced while the pieces of the next are read."""
    modes, inputs = writer.setup.record.profile.modes, len(writer.setup.examples)
    now, fewest = datetime.now(UTC), writer.setup.record.profile.detectors.min_photons

    with writer.appending() as append, ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(lambda: None)
        for batch in _batches(pieces, names, modes):
            stamps = [JobStamp("import", names[piece.input], now, now) for piece in batch]
            counts = _joined(batch, inputs)
            if fewest:
                counts = _post_selected(counts, fewest, names, every_pulse)
            under_way.result()
            under_way = pool.submit(append, counts, stamps)
        under_way.result()


def _post_selected(counts: Counts, fewest: int, names: list[str], every_pulse: bool) -> Counts:
    totals = counts.pattern.sum(axis=1)
    if every_pulse:
        kept = counts.with_rows(np.flatnonzero(totals >= fewest))
        return replace(kept, block_pulses=counts.block_shots.astype(float))
    if totals[row := totals.argmin()] < fewest:
        name = names[counts.block_circuit[np.searchsorted(counts.block_edges, row, "right") - 1]]
        raise InputError(
            f"{name} has a shot with a total count of {totals[row]}, so it was not post-selected "
            f"on min_photons = {fewest}. Give the number that it was post-selected on. If it holds "
            f"every pulse, import it without one, and use run.select(photons=({fewest}, None))."
        )
    return counts


def _batches(pieces: Iterator[Piece], names: list[str], modes: int) -> Iterator[list[Piece]]:
    shots, rows = np.zeros(len(names)), 0
    waiting: list[Piece] = []
    for piece in pieces:
        number, pattern, repeats = piece
        shots[number] += len(pattern) if repeats is None else repeats.sum(dtype=float)
        if shots[number] > MAX_SHOTS:
            raise LimitError(f"{names[number]} has over {MAX_SHOTS:,} shots per input, the limit.")
        waiting.append(piece)
        rows += len(pattern)
        if rows * (2 * modes + 8) >= BATCH_BYTES or len(waiting) >= BATCH_BLOCKS:
            yield waiting
            waiting, rows = [], 0
    if waiting:
        yield waiting


def _joined(pieces: list[Piece], inputs: int) -> Counts:
    rows = [len(piece.pattern) for piece in pieces]
    repeats = [np.broadcast_to(np.int64(1), len(p)) if t is None else t for _, p, t in pieces]
    return Counts(
        np.concatenate([piece.pattern for piece in pieces]) if pieces[1:] else pieces[0].pattern,
        np.concatenate(repeats) if pieces[1:] else repeats[0],
        np.cumsum([0, *rows]),
        np.array([piece.input for piece in pieces]),
        np.array([piece.multiplicity is None for piece in pieces]),
        inputs,
    )
