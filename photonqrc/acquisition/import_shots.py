"""Making a run of shots that were recorded elsewhere."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.acquisition.import_blocks import Offered, write_pieces
from photonqrc.acquisition.prepare import prepare
from photonqrc.arguments import whole_number
from photonqrc.counts.table import MAX_COUNT
from photonqrc.data.files import reading
from photonqrc.data.shots import examples as imported
from photonqrc.data.shots.copies import CopyCheck
from photonqrc.data.shots.files import (
    FilesLike,
    find_shot_files,
    open_shot_files,
    with_missing_files,
)
from photonqrc.data.shots.pulses import COLUMN, is_own_table, pulses_of_inputs, shots_of_inputs
from photonqrc.data.shots.source import TAG_OPTIONS_NEEDED, Piece, ShotFile
from photonqrc.data.shots.steps import MAX_TRAIN_BINS, Cutting, StepOptions, Steps
from photonqrc.data.tags.options import TagOptions, split_options
from photonqrc.errors import InputError, LimitError
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.run import Run, open_run
from photonqrc.spec.data import MAX_ROWS, Data, TableOptions
from photonqrc.spec.experiment import (
    Experiment,
    ExperimentLike,
    load_experiment,
)
from photonqrc.spec.parts import MAX_MODES
from photonqrc.spec.profile import DeviceProfile, load_profile
from photonqrc.spec.setup import Setup, imported_setup
from photonqrc.store.writer import building_run

#: Files of this size in all are stored in larger chunks.
LARGE_FILE_BYTES = 2**25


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
    pulses: ArrayLike | str | Path | None = None,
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
    experiment's device does with `detectors.min_photons`. `pulses` gives their yield: it is the
    number of pulses of every input, a number for each, or a table with a column "pulses". Time tags
    hold every pulse, so they are post-selected here, and `pulses` is as in `shots_from_tags`.
    With `bins`, each step is post-selected here too, on its own time bins.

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
    if tags and pulses is not None:
        tags, pulses = split_options(options | {"pulses": pulses}, "import")[1], None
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
            own = imported.file_of_each_input(sources), [COLUMN] * is_own_table(pulses, data)
            examples = imported.tabled_examples(data, seed, *own)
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
        least = whole_number("min_photons", min_photons, 0, MAX_COUNT)
        detectors = record.profile.detectors.changed(min_photons=least)
        record = record.changed(profile=record.profile.changed(detectors=detectors))
    fewest, offered = record.profile.detectors.min_photons, None
    if steps and pulses is not None:
        raise InputError(
            "With --bins, the yield of each step is counted from the trains in the files. Leave "
            "out --pulses."
        )
    if steps and fewest:
        provenance["notes"].append(
            f"A step keeps the trains with a total count of {fewest} or more in its own time bins. "
            "Its yield is a share of the trains in the files."
        )
        record = record.changed(provenance=provenance)
    if pulses is not None:
        marks = TableOptions().changed(decimal=reading_options.decimal or data.decimal)
        offered = _offered(pulses, fewest, data, marks, sources, set(paths), names)
    large = sum(file["bytes"] for file in provenance["files"]) >= LARGE_FILE_BYTES
    with building_run(out, replace(setup, record=record), large) as writer:
        compared = len(paths) > 1 and not reading_options.allow_copies
        with closing(_blocks(sources, compared, progress)) as pieces:
            cut = steps.cut(pieces) if steps else pieces
            write_pieces(writer, cut, names, bool(tags or steps), offered)
        if tags:
            recording.summary.check()
            provenance["notes"] += recording.summary.notes()
            if fewest:
                missed = writer.blocks.pulses.sum() - writer.blocks.shots.sum()
                provenance["notes"].append(
                    f"Pulses with a total count below min_photons = {fewest} are counted for the "
                    f"yield, and not stored: {missed:,.0f}."
                )
            provenance["time_tags"] = recording.summary.facts()
            writer.revise(record.changed(provenance=provenance))
        if not writer.blocks.shots.any():
            why = " ".join(["", *provenance["notes"]]) if tags or steps else ""
            raise InputError(f"{paths[0]} holds no shots, and nor does any other file given.{why}")
        # Analysis sets a few impossible counts aside, but many mean that the device is wrong.
        may_exceed = record.profile.detectors.ceiling and not (tags and all(tags.pixels))
        if may_exceed and (refusal := Run(writer.stored()).screened().set_aside.refusal):
            raise InputError(refusal)
        for path, state in zip(paths, states, strict=True):
            if _size_and_mtime(path) != state:
                raise InputError(f"{path} changed while it was read. Import it once it is done.")
    return open_run(out)


def _offered(
    given: Any,
    fewest: int,
    data: Data,
    marks: TableOptions,
    sources: list[ShotFile],
    present: set[Path],
    names: list[str],
) -> Offered:
    """It reads the files once more, since a block's pulses follow from all shots of its input."""
    if not fewest:
        raise InputError(
            "--pulses gives the yield of post-selected shots. Say what they were kept on, with "
            "--min-photons N or the device's detectors.min_photons; 1 if only vacuum was dropped. "
            f"Or are they time tags? {TAG_OPTIONS_NEEDED}."
        )
    files = imported.file_of_each_input(sources)
    pulses = pulses_of_inputs(given, data, files, marks)
    pulses[[file not in present for file in files]] = np.nan
    return Offered(pulses, shots_of_inputs(_blocks(sources, False, False), pulses, names))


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
