"""From an experiment to the set-up of its run: data, encoding and circuits."""

import numpy as np

from photonqrc.acquisition.same_run import changed_settings
from photonqrc.counts.features import resolve_order
from photonqrc.data.arrays import Rows
from photonqrc.data.examples import load_examples
from photonqrc.errors import InputError
from photonqrc.model.abilities import as_sent
from photonqrc.model.encodings.affine import AffineEncoding
from photonqrc.model.encodings.base import State
from photonqrc.model.encodings.choice import BUILT_IN, FROM_PYTHON, NamedEncoding, load_encoding
from photonqrc.model.encodings.designed import require_same_columns, require_unseen, with_design
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.model.encodings.pulses import loop_window
from photonqrc.model.loops import require_same_loops
from photonqrc.model.unitary import resolve_transfer
from photonqrc.seeds import new_seed
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.data import Examples
from photonqrc.spec.experiment import Experiment, ExperimentLike, load_experiment
from photonqrc.spec.lookup import project_of
from photonqrc.spec.parts import PARTS
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.spec.setup import RunRecord, Setup
from photonqrc.store.calibrations import record_in_force
from photonqrc.store.reader import StoredRun

#: A hardware run of this many shots takes long enough for the chip to drift.
LONG_RUN_SHOTS = 20_000_000
REFERENCE_SHARE = 0.02


def prepare(
    experiment: ExperimentLike,
    device: DeviceLike | None = None,
    earlier: Setup | None = None,
    rows: Rows | None = None,
) -> Setup:
    """Load the data, fit the encoding and make the circuits. Nothing is sent or stored.

    `earlier` is the run that this one would continue. It lends its seed, its split, its scaling
    of the inputs and its calibration. `rows` take the place of the experiment's table.
    """
    experiment = load_experiment(experiment)
    profile = load_profile(experiment.device if device is None else device)
    try:
        return _prepared(experiment, profile, earlier, rows)
    except InputError as mistake:
        if experiment.source is None:
            raise
        raise type(mistake)(f"{experiment.source}: {mistake}") from None


def _prepared(
    experiment: Experiment, profile: DeviceProfile, earlier: Setup | None, rows: Rows | None
) -> Setup:
    lender = None if experiment.reservoir is None else _lender(experiment, profile)
    profile = _built_in_as_begun(profile, experiment, earlier or lender)
    transfer, profile = resolve_transfer(experiment.transfer, profile)
    seed = experiment.seed
    if seed is None:
        seed = new_seed() if earlier is None else earlier.record.seed
    circuits = None if rows is None else rows.circuits
    named = _encoding(experiment, profile, lender) if circuits is None else None
    encodes = experiment.encoding or experiment.design or experiment.gives_interferometer
    if circuits is not None and (encodes or lender):
        raise InputError(
            "Circuits are sent as they are. Leave out encoding, unitary, transfer and reservoir, "
            "and any design."
        )
    encoding = named.encoding if named is not None and lender is None else None
    with loop_window(experiment.data, profile, encoding) as data:
        experiment = experiment.model_copy(update={"data": data})
        examples = load_examples(
            experiment.data,
            seed,
            earlier=None if lender is None else lender.examples,
            states=named is not None and named.encoding.takes_states,
            stored=earlier.examples if earlier and _same_split_keys(experiment, earlier) else None,
            rows=rows,
            new=lender is not None,
        )
    if named is None:
        assert circuits is not None
        return set_up(experiment, profile, seed, examples, circuits, earlier)
    if lender is not None and lender.encoder is not None:
        profile = profile.fed_by(lender.encoder.state.get("transfer"))
        fitted = FittedEncoding(named, lender.encoder.state)
        _require_same_code(fitted, lender, experiment)
        experiment = experiment.model_copy(update={"design": lender.record.design})
    else:
        train, bounds = examples.rows(examples.is_train), examples.input_range
        fitted = FittedEncoding.fit(
            named, train, profile, experiment.unitary, seed, bounds, transfer, examples.window
        )
        if earlier is not None:
            fitted = fitted.with_state(_learnt_before(fitted, examples, earlier))
        fitted = with_design(fitted, experiment.design, profile)
    return set_up(experiment, profile, seed, examples, fitted, earlier)


def set_up(
    experiment: Experiment,
    profile: DeviceProfile,
    seed: int,
    examples: Examples,
    source: FittedEncoding | Circuits,
    earlier: Setup | None = None,
) -> Setup:
    """The set-up of a run whose circuits are given, or come from a fitted encoding."""
    require_same_columns(experiment.design, examples.columns)
    require_unseen(experiment.design, examples)
    if isinstance(source, Circuits):
        circuits, encoder, reference, keys = as_sent(profile, source), None, None, None
    else:
        circuits = as_sent(profile, source.encode_all(examples))
        encoder, keys = source.encoder(next(examples.batches())), source.named.keys
        order = resolve_order(profile.modes, experiment.max_order)
        source.encoding.check(source.state, profile, order)
        reference = source.reference(circuits, profile)
    profile = profile.fed_by(circuits.transfer)
    roles, weights = np.full(len(examples), "data"), np.ones(len(examples))
    if share := _reference_share(experiment, profile, len(examples)):
        roles = np.append(roles, "reference")
        weights = np.append(weights, len(examples) * share / (1 - share))
        # A dark circuit, as the first of a scan often is, would show no drift.
        brightest = circuits[int(circuits.photons.sum(axis=1).argmax())]
        circuits = Circuits.join([circuits, reference or brightest])

    calibration = record_in_force(profile) if earlier is None else earlier.record.calibration
    record = RunRecord(
        profile=profile,
        experiment=experiment.storable().model_copy(update={"encoding": keys}),
        seed=seed,
        shots_asked=(experiment.shots,),
        # Until the device describes itself, it is taken to be what was last calibrated.
        simulated=profile.is_simulator if calibration is None else calibration.simulated,
        calibration=calibration,
        notes=examples.notes,
    )
    return Setup(record, examples, roles, weights, circuits, encoder)


def _built_in_as_begun(
    profile: DeviceProfile, experiment: Experiment, begun: Setup | None
) -> DeviceProfile:
    """An upgrade may correct a built-in profile, and a run goes on with the model that it has.

    A built-in profile has no folder of its own, so its calibration is sought in the experiment's.
    """
    if profile.file is None or project_of(profile.file):
        return profile
    if begun is not None and (stored := begun.record.profile).name == profile.name:
        profile = profile.model_copy(update={part: getattr(stored, part) for part in PARTS})
    return profile.kept_in(experiment.source)


def _lender(experiment: Experiment, profile: DeviceProfile) -> Setup:
    """The earlier run that lends its reservoir to these inputs."""
    lender = StoredRun(str(experiment.reservoir)).setup
    if lender.encoder is None:
        raise InputError(
            f"reservoir = {experiment.reservoir} has no encoding for new inputs, since its shots "
            "were imported or its circuits were given directly. Leave reservoir out."
        )
    needs_code = lender.encoder.kind == FROM_PYTHON and not isinstance(experiment.encoding, dict)
    if (experiment.encoding is not None and not needs_code) or experiment.gives_interferometer:
        raise InputError(
            f"reservoir = {experiment.reservoir} fixes the unitary and the encoding. "
            "Remove unitary, transfer and [encoding] from the experiment."
        )
    theirs = lender.record.profile
    if (theirs.modes, theirs.paired) != (profile.modes, profile.paired):
        raise InputError(
            f'reservoir = {experiment.reservoir} ran on "{theirs.name}", with {theirs.modes} modes '
            f'and {theirs.sources.kind} sources, and "{profile.name}" is another kind of chip.'
        )
    require_same_loops(theirs, profile)
    return lender


def _require_same_code(fitted: FittedEncoding, lender: Setup, experiment: Experiment) -> None:
    """A user's encoding is not stored, so it must give the earlier run's circuits again."""
    # A dry run holds circuits as the driver compiled them.
    if fitted.named.kind in BUILT_IN or lender.circuits is None or lender.record.dry_run:
        return
    again = fitted.circuits(lender.examples.inputs, lender.record.profile)
    if changed := changed_settings(lender.circuits[: len(again)], again):
        raise InputError(
            f"reservoir = {experiment.reservoir} was made with another encoding: for its inputs, "
            f"this one differs in {' and '.join(changed)}. Give the encoding that it was made with."
        )


def _encoding(
    experiment: Experiment, profile: DeviceProfile, lender: Setup | None
) -> NamedEncoding:
    data, given = experiment.data, experiment.encoding
    if given is None and lender is not None and lender.record.experiment is not None:
        given = lender.record.experiment.encoding
    named = load_encoding("states" if given is None and data.has_states else given, profile)
    if named.kind in BUILT_IN and data.has_states not in (None, named.encoding.takes_states):
        held = "quantum states" if data.has_states else "numbers"
        raise InputError(
            f'The inputs of task "{data.task}" are {held}, which encoding.kind = "{named.kind}" '
            "cannot take. Leave [encoding] out to get the kind that fits."
        )
    return named


def _same_split_keys(experiment: Experiment, earlier: Setup) -> bool:
    """Whether the same split is asked for. Another target must not move a stratified one."""
    if earlier.record.experiment is None:
        return False
    now, before = (
        (data.train, data.test, data.split == "ordered", data.group is None)
        for data in (experiment.data, earlier.record.experiment.data)
    )
    return now == before


def _learnt_before(fitted: FittedEncoding, examples: Examples, earlier: Setup) -> State:
    """A run's scaling and span are learnt once. The unitary and the light follow the experiment."""
    stored, before, encoding = earlier.encoder, earlier.record.experiment, fitted.encoding
    if not (stored and before and isinstance(encoding, AffineEncoding)):
        return {}
    is_same_kind = stored.kind == fitted.named.kind and stored.kind in BUILT_IN
    if not is_same_kind or examples.input_range != earlier.examples.input_range:
        return {}
    then = load_encoding(before.encoding, earlier.record.profile).encoding
    assert isinstance(then, AffineEncoding)
    return encoding.kept(fitted.state, then, stored.state)


def _reference_share(experiment: Experiment, profile: DeviceProfile, inputs: int) -> float:
    if experiment.reference_share is not None:
        return experiment.reference_share
    is_long = not profile.is_simulator and inputs * experiment.shots >= LONG_RUN_SHOTS
    return REFERENCE_SHARE if is_long else 0.0
