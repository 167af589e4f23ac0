"""Which shots of a run are in use, and the account of those that are not."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.arrays import Ints
from photonqrc.cluster import Scheduler
from photonqrc.counts.screened import Screened
from photonqrc.counts.set_aside import ExclusionWarning, LeftOut, SetAside
from photonqrc.counts.table import histogram_of_input, shots_by_circuit, shots_of_input
from photonqrc.errors import InputError
from photonqrc.spec.data import Examples
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.view import View
from photonqrc.store.files import MemoryFolder
from photonqrc.store.reader import StoredRun
from photonqrc.store.shots_in_use import in_view, possible_shots
from photonqrc.store.view import Viewed
from photonqrc.store.yields import Yields, condition_attrs


class RunShots:
    """A stored run through its exclusions, a view and the screen for impossible shots."""

    def __init__(self, stored: StoredRun, *, screen: bool = True, view: View | None = None) -> None:
        self.stored = stored
        self.setup = stored.setup
        self.is_screened = screen and not self.setup.record.from_twin
        self.viewed = Viewed(stored, view or self.setup.record.view or View())
        self._screened: Screened | None = None

    @property
    def path(self) -> Path | str | None:
        """The run's folder or URL; None for a run in memory.

        >>> qrc.open_run(qrc.Counts.from_shots([[1, 0]])).save("one.zarr").path.name
        'one.zarr'
        """
        return None if isinstance(self.stored.folder, MemoryFolder) else self.stored.path

    @property
    def name(self) -> str:
        """The run's path as text, or a name for a run in memory.

        >>> qrc.open_run(qrc.Counts.from_shots([[1, 0]])).save("one.zarr").name
        'one.zarr'
        """
        return str(self.stored.path)

    @property
    def profile(self) -> DeviceProfile:
        """The profile of the chip that took the shots.

        >>> qrc.Reservoir("sim5-lossy", seed=1).run(np.eye(5), shots=100).profile.name
        'sim5-lossy'
        """
        return self.setup.record.profile

    @property
    def examples(self) -> Examples:
        """The data: `inputs` (input, column), `targets`, and `is_train` (input,).

        They are those of the whole run, also in a view, so that an input's number is its row.

        >>> qrc.Reservoir("sim5", seed=1).run(np.eye(5)[:4], shots=100).examples.inputs.shape
        (4, 5)
        """
        return self.setup.examples

    @property
    def inputs(self) -> Ints:
        """The numbers of the inputs in view.

        >>> qrc.Reservoir("sim5", seed=1).run(np.eye(5), shots=100).select(inputs=[1, 3]).inputs
        array([1, 3])
        """
        return np.flatnonzero(self.viewed.circuits[: len(self.examples)])

    @property
    def modes(self) -> tuple[int, ...]:
        """The numbers of the detectors that are in view and not excluded.

        >>> qrc.open_run(qrc.Counts.from_shots([[1, 0, 2]])).select(modes=[0, 2]).modes
        (0, 2)
        """
        if not self.viewed.modes:
            raise InputError(f"{self.name} has no detector left. {self.left_out.note}")
        return self.viewed.modes

    @property
    def left_out(self) -> LeftOut:
        """What is excluded or not selected. No shot is read for this.

        >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
        >>> qrc.exclude(run, inputs=[0, 1], why="the shutter was closed").left_out.shots
        200
        """
        return self.viewed.left_out

    def screened(self, scheduler: "Scheduler | None" = None) -> Screened:
        """The shots that analyses use, which are found once. See `set_aside`."""
        if self._screened is None:
            ceiling = self.profile.detectors.ceiling
            possible = possible_shots(self.viewed, self.is_screened, ceiling, scheduler)
            self._screened = in_view(self.viewed, self.modes, possible, scheduler)
        return self._screened

    @cached_property
    def set_aside(self) -> SetAside:
        """The impossible shots, and `left_out`. The first analysis to ask warns of them.

        It refuses where too many shots are impossible.

        >>> shots = np.random.default_rng(0).poisson(0.1, (10_000, 2))
        >>> shots[7] = 255  # a glitch of the electronics
        >>> qrc.open_run(qrc.Counts.from_shots(shots)).set_aside.shots
        1
        """
        self.screened().set_aside.announce()
        return self.screened().set_aside

    def account(self, exact: bool = False) -> dict[str, Any]:
        """The attributes by which a result, of shots or of exact features, says what it omits.

        Under post-selection they give the condition and, of shots, the yield.
        """
        if not exact:
            return self.set_aside.attrs | self.post_selection()
        left_out = self.left_out
        if left_out.shots:
            caveat = "Exact features use no shots, so excluded shots do not change them."
            left_out = replace(left_out, excluded=f"{left_out.excluded} {caveat}")
        self._warn_if_outdated()
        left_out.announce()
        return left_out.attrs | condition_attrs(self.viewed)

    def post_selection(self) -> dict[str, Any]:
        """The condition that shots were kept on, and the share of pulses that met it.

        The keys are `post_selection`, `min_photons`, `overall_yield`, `overall_yield_stderr` and
        `yield_source`. It is empty where every pulse is a shot.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> run.select(photons=(1, None)).post_selection()["overall_yield"]
        0.75
        """
        condition = condition_attrs(self.viewed)
        return condition and condition | self._yields.attrs

    def yields(self) -> xr.Dataset:
        """`yield` and `yield_stderr` over (input): the share of pulses that gave a shot in use.

        Both are NaN where the pulses are unknown. A yield that the device estimated has no error.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[[1, 0], [2, 1]], [[0, 0], [1, 1]]]))
        >>> run.select(photons=(1, None)).yields()["yield"].values
        array([1. , 0.5])
        """
        return self._yields.by_input().isel(input=self.inputs).assign_coords(input=self.inputs)

    def stored_post_selection(self) -> dict[str, Any]:
        """As much of `post_selection` as is known without reading a shot."""
        condition = condition_attrs(self.viewed)
        if self.viewed.photons or not condition:
            return condition
        stored = self.viewed.source().select(range(len(self.examples)))
        return condition | Yields.of(self.viewed, stored).attrs

    @cached_property
    def _yields(self) -> Yields:
        return Yields.of(self.viewed, self.screened().select(range(len(self.examples))))

    def _warn_if_outdated(self) -> None:
        if self.stored.exclusions_changed():
            warnings.warn(
                f"The exclusions of {self.name} have changed since it was opened, and this result "
                "follows the earlier ones. Call run.reopen(), or open it again.",
                ExclusionWarning,
                stacklevel=4,
            )

    def counts_of(self, circuits: Iterable[int] | None = None) -> Screened:
        """What analyses read: the shots in use of all circuits, or of some, numbered in turn.

        It has a column for each of `modes`.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[[1, 0], [2, 1]], [[0, 0], [1, 1]]]))
        >>> qrc.estimate(run.counts_of([1]), max_order=1)["mean"].values
        array([[0.5, 0.5]])
        """
        self._warn_if_outdated()
        whole = replace(self.screened(), set_aside=self.set_aside)
        return whole if circuits is None else whole.select(circuits)

    def chip_counts(
        self, purpose: str, *, blind: bool = False, ceiling: Sequence[int] | None = None
    ) -> Screened:
        """`counts_of()` for judging the chip itself, which post-selection would falsify.

        It has a column for every detector. Those not in `modes` are refused or, with `blind`, count
        0. `ceiling` replaces that of the run's detectors. `purpose` begins a refusal: "Validation".
        """
        if self.viewed.photons:
            raise InputError(
                f"{purpose} needs shots of every photon number, and this view keeps only those "
                f"with {self.viewed.photons[0]}. Use the run without `photons`."
            )
        steps = self.setup.record.provenance.get("steps")
        if isinstance(steps, dict) and steps.get("independent") is False:
            raise InputError(
                f"{purpose} needs independent shots of each input, and these steps were cut from "
                "the same shots. Import them again with --independent."
            )
        if len(self.modes) < self.profile.modes and not blind:
            raise InputError(
                f"{purpose} needs every detector. Undo the exclusion, or mark only the inputs or "
                f"times of the fault. {self.left_out.note}"
            )
        if ceiling is None:
            return replace(self.counts_of(), columns=None)
        kept = possible_shots(self.viewed, self.is_screened, ceiling, None)
        kept.set_aside.announce()
        return kept

    @property
    def counts(self) -> Screened:
        """The shots in use of the data circuits, read as they are needed.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> qrc.estimate(run.counts, max_order=1)["mean"].values
        array([[1.  , 0.25]])
        """
        return self.counts_of(range(len(self.examples)))

    def _holding_input(self, input: int) -> Screened:
        if input in range(len(self.examples)) and not self.viewed.circuits[int(input)]:
            raise InputError(f"Input {input} is not in this view. {self.left_out.selection}")
        return self._unscreened

    @cached_property
    def _unscreened(self) -> Screened:
        shots = in_view(self.viewed, self.modes, self.viewed.source())
        return shots.select(range(len(self.examples)))

    @cached_property
    def shots_stored(self) -> Ints:
        """The number of shots of each input, excluded ones included.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[[1, 0], [2, 1]], [[0, 0], [1, 1]]]))
        >>> run.select(inputs=[1]).shots_stored
        array([2, 2])
        """
        return shots_by_circuit(self.stored.select(range(len(self.examples))))

    @cached_property
    def shots_kept(self) -> Ints:
        """The number of shots of each input that analyses use: 0 for one that is not in view.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[[1, 0], [2, 1]], [[0, 0], [1, 1]]]))
        >>> run.select(inputs=[1]).shots_kept
        array([0, 2])
        """
        return shots_by_circuit(self.counts)

    def require_shots(self, advice: str = "Run its experiment again.") -> None:
        """Refuse a run in which no input has a shot to use, and say why that is."""
        if self.shots_kept.any():
            return
        left_out = self.set_aside.left_out
        if self.shots_stored.any() and left_out and left_out.note:
            raise InputError(f"{self.name} has no shots left to use. {left_out.note}")
        raise InputError(f"{self.name} has no shots yet. {advice}")

    def verify(self) -> None:
        """Check all that is stored, reading no shot twice. Raises a `StoreError` at any damage.

        >>> assert qrc.acquire("iris", "iris.zarr", shots=100).verify() is None  # undamaged
        """
        unread = np.ones(len(self.stored.blocks), bool)
        if self.is_screened:
            unread[self.screened().blocks] = False
        self.stored.verify(shots=unread)

    def shots(self, input: int) -> xr.DataArray:
        """One input's shots over (shot, mode): in time order, where that was kept.

        Exclusions and the view hold, but impossible shots are still there.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[[1, 0], [2, 1]], [[0, 0], [1, 1]]]))
        >>> run.shots(1).values.tolist()
        [[0, 0], [1, 1]]
        """
        return shots_of_input(self._holding_input(input), input)

    def histogram(self, input: int) -> xr.Dataset:
        """One input's distinct patterns among `shots(input)`, and the number of shots of each.

        It has `pattern` over (row, mode) and `shots` over (row), with the commonest first.

        >>> run = qrc.open_run(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
        >>> run.histogram(0)["shots"].values.tolist()
        [2, 1, 1]
        """
        return histogram_of_input(self._holding_input(input), input)
