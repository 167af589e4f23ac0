"""A run, stored or in memory: its views, and its features from shots or from the model."""

import inspect
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import xarray as xr

from photonqrc.arrays import Floats, Ints
from photonqrc.cluster import Scheduler
from photonqrc.counts.screened import Screened
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.choice import FeatureChooser, FeaturesLike
from photonqrc.feature_sets.pattern_choice import pilot_shots
from photonqrc.spec.chip_rows import light_rows
from photonqrc.spec.setup import imported_setup
from photonqrc.spec.view import View
from photonqrc.store.blocks import JobStamp
from photonqrc.store.cluster_features import estimate_on_cluster
from photonqrc.store.memory import MemoryWriter
from photonqrc.store.picking import Numbers, Time
from photonqrc.store.reader import StoredRun
from photonqrc.store.run_shots import RunShots
from photonqrc.store.writer import copy_run
from photonqrc.store.yields import require_stated
from photonqrc.summary import Rows, Summarised, file_name
from photonqrc.wording import counted


class Run(RunShots, Summarised):
    """The shots and set-up of a run, as they stood when it was opened.

    Analyses read through `counts_of`, which omits what is excluded, not selected or impossible.

    Get one from `acquire`, `open_run`, `import_shots` or `Reservoir.run`.

    >>> qrc.Reservoir("sim5", seed=1).run(np.eye(5), shots=100)
    <Run in memory: 5 inputs, 500 simulated shots of 5 modes>
    """

    def reopen(self) -> None:
        """Catch up with the folder: its new shots, notes and exclusions.

        >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
        >>> longer = qrc.acquire("iris", "iris.zarr", shots=200)
        >>> run.reopen()
        >>> int(run.shots_stored[0])
        200
        """
        for name, member in inspect.getmembers_static(Run):
            if isinstance(member, cached_property):
                vars(self).pop(name, None)
        stored = StoredRun(self.stored.folder)
        Run.__init__(self, stored, screen=self.is_screened, view=self.viewed.view)

    def save(self, path: str | Path) -> "Run":
        """Write the run to a new folder, and open it there.

        A view is saved with all shots of its run, and opens as the same view.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> assert run.save("mine.zarr").features().equals(run.features())
        """
        view = None if self.viewed.view == View() else self.viewed.view
        copy_run(self.stored, path, **({} if view == self.setup.record.view else {"view": view}))
        return Run(StoredRun(path))

    def select(
        self,
        inputs: Numbers | None = None,
        modes: Numbers | None = None,
        between: Sequence[Time] | None = None,
        photons: int | Sequence[int | None] | None = None,
    ) -> "Run":
        """A view of part of the run, which every analysis takes. Nothing is copied or stored.

        `inputs` and `modes` keep their numbers. `between` keeps the jobs that lie wholly between
        two times. `photons` keeps the shots whose total count in the view's modes is that number,
        or from the first to the second of two. Features are then means over those shots.

            run.select(modes=[0, 1, 3], photons=(2, 4)).features()

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> run.select(photons=1).shots(0).values.tolist()
        [[1, 0], [1, 0]]
        """
        return self.through(self.viewed.narrowed(inputs, modes, between, photons))

    def unselected(self) -> "Run":
        """The whole run behind a view. Its exclusions still hold.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> run.select(modes=[1]).unselected().modes
        (0, 1)
        """
        return self.through(View())

    def through(self, view: View) -> "Run":
        return Run(self.stored, screen=self.is_screened, view=view)

    def order(self, max_order: int | None = None) -> int:
        """The highest feature order: the one given, else the experiment's, else the default.

        >>> qrc.Reservoir("sim5", max_order=2, seed=1).run(np.eye(5), shots=100).order()
        2
        """
        return self.feature_chooser.order(max_order)

    def feature_set(
        self,
        features: FeaturesLike = "moments",
        max_order: int | None = None,
        n_features: int | None = None,
    ) -> FeatureSet:
        """The columns that these options give. Pass it as `features` for the same ones again.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> list(run.feature_set("moments").names)
        ['n0', 'n1', 'n0*n1']
        """
        return self.feature_chooser(features, max_order, n_features)

    @property
    def feature_chooser(self) -> FeatureChooser:
        experiment = self.setup.record.experiment
        order = None if experiment is None else experiment.max_order
        totals = self.viewed.totals
        return FeatureChooser(self.profile, self.modes, self._training_shots, totals, order)

    def _training_shots(self) -> Screened:
        """What patterns are ranked by. A run of only new inputs trains nothing, so all count."""
        inputs, record = self.inputs, self.setup.record
        if (is_train := self.examples.is_train[inputs]).any():
            inputs = inputs[is_train]
        if self.setup.circuits is None or self.shots_stored.any():
            self.require_shots()
            return self.counts_of(inputs)
        circuits = self.setup.circuits[inputs]
        return pilot_shots(record.twin, circuits, record.seed, self.modes, self.viewed.totals)

    def features(
        self,
        shots: int | None = None,
        max_order: int | None = None,
        *,
        features: FeaturesLike = "moments",
        n_features: int | None = None,
        seed: int = 0,
        scheduler: "Scheduler | None" = None,
    ) -> xr.Dataset:
        """Features over (input, feature), from all shots or a seeded subset of `shots` per input.

        `features` is "moments", "covariances" or "patterns". Of patterns, `outside` is the share of
        each input's shots that gave none of them. Under post-selection, the result also has
        `yields()`. With `scheduler`, a Dask client or its address, workers read the shots.

        The result is that of `estimate`, with `mean` and `stderr`.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> run.features()["mean"].sel(feature="n0*n1").item()
        0.5
        """
        self.screened(scheduler)
        chosen = self.feature_set(features, max_order, n_features)
        if scheduler is None:
            result = chosen.estimate(self.counts, shots, seed)
        else:
            result = estimate_on_cluster(self.counts, chosen.estimate, shots, seed, scheduler)
        chosen.settle_impossible(result, self.profile, self.viewed.totals)
        result.attrs = self.account() | chosen.account(result["mean"].values)
        if self.viewed.view.inputs is not None:
            result = result.isel(input=self.inputs)
        return result.assign(self.yields()) if "post_selection" in result.attrs else result

    def __repr__(self) -> str:
        origin = "simulated " if self.setup.record.simulated else ""
        return (
            f"<Run {self.path or 'in memory'}: {counted(len(self.examples), 'input')}, "
            f"{sum(self.shots_stored.tolist()):,} {origin}shots of "
            f"{counted(self.profile.modes, 'mode')}"
            f"{self.left_out.note and '. '}{self.left_out.note}>"
        )

    def _summary(self) -> tuple[str, Rows]:
        """The light, and the rows of `photonqrc info` that need no shot to be read."""
        from photonqrc.acquisition.status import run_facts, summary_rows

        facts, light = run_facts(self), []
        if self.setup.circuits is not None:
            light = light_rows(self.profile)
        if facts["encoding"]:
            light.append(("encoding", facts["encoding"]))
        (_, place), device, *rows = summary_rows(facts, whole=True)
        return f"Run {file_name(place)}", [device, *light, *rows]

    def exact(
        self,
        max_order: int | None = None,
        *,
        features: FeaturesLike = "moments",
        n_features: int | None = None,
    ) -> xr.DataArray:
        """The model's features for the stored circuits, over (input, feature).

        They are conditioned on the same post-selection as the shots.

        >>> run = qrc.Reservoir("sim5", seed=1).run(np.eye(5), shots=100_000)
        >>> measured = run.features(max_order=1)
        >>> assert (abs(measured["mean"] - run.exact(max_order=1)) < 4 * measured["stderr"]).all()
        """
        chosen, inputs = self.feature_set(features, max_order, n_features), self.inputs
        table = chosen.labelled(self.exact_of(inputs, chosen))
        if self.viewed.view.inputs is not None:
            table = table.assign_coords(input=inputs)
        return table.assign_attrs(self.account(exact=True) | chosen.account(table.values))

    def exact_of(self, inputs: Ints, features: FeatureSet | int) -> Floats:
        """(input, feature): the values of `exact` for some inputs. A number is a `max_order`."""
        if self.setup.circuits is None:
            raise InputError(
                f"{self.name} holds imported shots and no circuits, so it has no exact features. "
                "Import the shots with --experiment."
            )
        require_stated(self.stored)
        if not isinstance(features, FeatureSet):
            features = self.feature_set("moments", features)
        twin, circuits = self.setup.record.twin, self.setup.circuits[inputs]
        return features.exact(twin, circuits, self.viewed.totals)


RunLike = Run | Counts | str | Path


def open_run(run: RunLike, *, screen: bool = True) -> Run:
    """Open a stored run for reading. Without `screen`, analyses use impossible shots too.

    `Counts` become a run in memory, as if they were imported with no inputs or targets.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> qrc.open_run("iris.zarr")
    <Run iris.zarr: 150 inputs, 15,000 simulated shots of 5 modes>
    """
    if isinstance(run, Run):
        return run if screen else Run(run.stored, screen=False, view=run.viewed.view)
    if isinstance(run, Counts):
        return Run(_holding(run), screen=screen)
    if not isinstance(run, str | os.PathLike):
        raise InputError(
            f"A {type(run).__name__} is not a run. Give a run's folder, a Run or Counts. For a "
            "table of features, use Readout or memory_of_features."
        )
    return Run(StoredRun(run), screen=screen)


def _holding(counts: Counts) -> StoredRun:
    from photonqrc.data.shots.examples import bare_examples

    writer = MemoryWriter(
        imported_setup(bare_examples(counts.n_circuits, None, 0), counts.modes, 0)
    )
    now = datetime.now(UTC)
    writer.append(counts, [JobStamp("import", "Counts", now, now)] * len(counts.block_circuit))
    return writer.stored()
