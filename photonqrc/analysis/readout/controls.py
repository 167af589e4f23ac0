"""Controls: a run's experiment, repeated on its twin with classical light."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.analysis.readout.features import FeatureTable
from photonqrc.analysis.readout.methods import Trained
from photonqrc.analysis.readout.network import train_network
from photonqrc.analysis.readout.score_table import CONTROL_TITLES
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.analysis.readout.twin_shots import Simulation, features_for, simulated_features
from photonqrc.arrays import Ints
from photonqrc.errors import InputError
from photonqrc.model.chip import detection_of, source_photons
from photonqrc.model.classical_light import (
    Kind,
    classical_light,
    kinds_for,
    without_interferometer,
)
from photonqrc.model.exact import exact_features
from photonqrc.run import Run
from photonqrc.seeds import derive_seed
from photonqrc.store.yields import require_stated
from photonqrc.wording import counted


@dataclass
class Controls:
    """The experiments to simulate, by name, and what a reader of their scores must know."""

    lights: dict[str, Simulation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def design(self, run: Run, inputs: Ints, progress: bool) -> None:
        """Give the classical light the same design budget that the run's own light had."""
        # The optimiser is slow to import, and only a designed run needs it.
        from photonqrc.analysis.design.controls import designed_for

        record, own = run.setup.record, self.lights["coherent"]
        assert record.design is not None

        def designed(kind: Kind, straight: bool = False) -> Simulation:
            with _naming("no_interferometer" if straight else kind):
                chip, circuits = designed_for(run.setup, kind, progress, straight=straight)
            return Simulation(chip, circuits[inputs])

        lights: dict[str, Simulation] = {kind: designed(kind) for kind in kinds_for(record.twin)}
        # A design of the circuit alone leaves the inputs' light as it was.
        if "no_interferometer" in self.lights and record.design.vary != "circuit":
            lights["no_interferometer"] = (
                Simulation(*without_interferometer(*lights["coherent"]))
                if record.twin.loops
                else designed("coherent", straight=True)
            )
        self.lights |= lights
        photons = {"reservoir": own} | {CONTROL_TITLES[k]: v for k, v in lights.items()}
        beams = 1 + record.twin.paired
        means = {k: beams * source_photons(*v).sum(axis=1).mean() for k, v in photons.items()}
        listed = (f"{mean:.3g} ({k})" for k, mean in means.items())
        self.notes.append(
            f"The classical light is designed too, for {record.design.shots:,} shots and with the "
            f"same limit on each source. Mean photons per shot: {'; '.join(listed)}."
        )
        if not record.design.saw(run.examples)[run.examples.is_train].any():
            self.notes.append(
                "The reservoir was designed on another table, and its controls on this run's "
                "training rows. The comparison is fair only if the two are alike in size and kind."
            )

    def predictions(
        self,
        run: Run,
        table: FeatureTable,
        task: LearningTask,
        method: str,
        seed: int,
        progress: bool,
    ) -> dict[str, NDArray[Any]]:
        """Each light has a readout of its own, and all but the twin its own patterns."""
        # Imported here, so that `train` without controls does not wait for it.
        from photonqrc.progress import progress_bar

        record, found, outside = run.setup.record, {}, {}
        with progress_bar("Controls", len(self.lights), progress) as advance:
            for name, light in self.lights.items():
                own_seed = derive_seed(seed, "control", name, record.seed, record.repeat)
                with _naming(name):
                    own = table
                    if name != "twin":
                        own = replace(table, features=features_for(run, table, light, own_seed))
                    values, noise = simulated_features(
                        run, own, light, method == "eigentask", own_seed, advance
                    )
                    found[name] = task.fit(method, values, noise)(values)
                outside[CONTROL_TITLES[name]] = own.features.account(values).get("share_outside", 0)
        if listed := [f"{share:.0%} ({k})" for k, share in outside.items() if share >= 0.01]:
            self.notes.append(
                "Each control has its own commonest patterns, no more than the reservoir. These "
                f"shares of its shots gave other patterns, and went unused: {'; '.join(listed)}. "
                "Moments use every shot."
            )
        return found


def control_predictions(
    run: Run,
    table: FeatureTable,
    task: LearningTask,
    readout: Trained,
    method: str,
    seed: int,
    progress: bool,
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """Each control's prediction for the rows of `table`, and notes. `readout` is the run's."""
    controls, design = controls_of(run, table.inputs, table.shots is None), run.setup.record.design
    if design is not None:
        controls.design(run, table.inputs, progress)
    found = controls.predictions(run, table, task, method, seed, progress)
    if design is not None:
        trained = design.parameters + readout.fit.map.weights.size + readout.fit.map.intercept.size
        network = train_network(task, trained, seed)
        found["network"] = network.prediction
        controls.notes.append(
            f"The trained network has {counted(network.hidden, 'hidden node')}, no noise and "
            f"{network.parameters:,} parameters. The design and its readout have {trained:,}."
        )
    return found, controls.notes


def require_circuits(run: Run) -> None:
    if run.setup.circuits is None:
        raise InputError(
            f"{run.name} holds imported shots and no circuits, so its experiment cannot be "
            "repeated with other light. Import the shots with --experiment."
        )
    require_stated(run.stored)


def controls_of(run: Run, inputs: Ints, exact: bool = False) -> Controls:
    """For the run's own circuits: each classical light, and maybe "twin", "no_interferometer"."""
    require_circuits(run)
    assert run.setup.circuits is not None
    record, circuits, controls = run.setup.record, run.setup.circuits[inputs], Controls()
    if not (record.from_twin or exact):
        controls.lights["twin"] = Simulation(record.twin, circuits)
        controls.notes.append(
            f"The controls are simulated, from {record.twin_origin}. Compare them with the row "
            '"same light, on the twin": it differs from the measured row only as the twin '
            "differs from the chip."
        )
    for kind in kinds_for(record.twin):
        controls.lights[kind] = Simulation(*classical_light(record.twin, circuits, kind))
    _add_no_interferometer(controls)
    if circuits.state_kind is not None:
        controls.notes.append(
            "The controls keep each injected state's mean photon number and lose its kind, which "
            "is part of the input."
        )
    return controls


def _add_no_interferometer(controls: Controls) -> None:
    laser = controls.lights["coherent"]
    try:
        if not np.ptp(laser.circuits.photons, axis=0).max() > 1e-12:
            raise InputError("The inputs do not change the sources' brightness.")
        straight = Simulation(*without_interferometer(*laser))
        _require_enough_counts(straight)
        controls.lights["no_interferometer"] = straight
    except InputError as reason:
        controls.notes.append(f"There is no control without the interferometer. {reason}")


def _require_enough_counts(light: Simulation) -> None:
    """Unmixed, a few sources may light too few detectors for any pulse to be kept."""
    if fewest := light.profile.detectors.min_photons:
        lit = exact_features(light.profile.unselected(), light.circuits, 1) > 1e-12
        if (lit @ detection_of(light.profile).largest).min() < fewest:
            raise InputError(f"Some inputs would never give detectors.min_photons = {fewest}.")


@contextmanager
def _naming(control: str) -> Iterator[None]:
    try:
        yield
    except InputError as refusal:
        raise type(refusal)(f'The control "{control}" cannot be made. {refusal}') from None
