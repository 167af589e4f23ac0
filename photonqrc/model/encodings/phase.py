"""Inputs in the inner phases of the mesh, with fixed squeezing or single photons."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from photonqrc.arrays import Bools, Floats
from photonqrc.errors import InputError
from photonqrc.model.abilities import require_mesh_size
from photonqrc.model.encodings.affine import (
    AffineEncoding,
    affine_state,
    circuits_at,
    drives_of,
    fixed_squeezing,
)
from photonqrc.model.encodings.base import Context, State
from photonqrc.model.encodings.projection import Projection, thinned
from photonqrc.model.exact import exact_features
from photonqrc.optics.mesh import gate_modes
from photonqrc.spec.base import AnyCase, Number, OneOrMany
from photonqrc.spec.parts import Detectors, Squeezing
from photonqrc.spec.profile import DeviceProfile

#: The r of a lit source, where the chip allows any.
DEFAULT_FIXED_R = 0.5
WIDEST_DEFAULT_SPAN = math.pi / 2
#: A mesh mixes its phases, so weak principal components would only blur the strong ones.
LEADING_SHARE = 0.7
#: Up to so many columns do best with a gate each. So do more, unless the leading components are
#: this many times fewer.
MOST_DIRECT, _REDUNDANT = 40, 3
_UNIFORM_VARIANCE = 1 / 12
#: The radians by which the phases of neighbouring rows should differ, at the least.
_NEIGHBOURS_APART = 0.3


class PhaseEncoding(AffineEncoding):
    learnt: ClassVar = {
        ("range", "scaling", "components"): Projection._fields,
        ("span",): ("phase_gain",),
    }

    #: "all" gives each gate a column, or else a principal component, of its own.
    components: Annotated[Literal["leading", "all"], AnyCase] = "leading"
    #: The radians that a phase moves over the input range. Left out: it follows the inputs.
    span: Number | None = Field(default=None, gt=0, le=2 * math.pi)
    #: The r of each source. Left out: half of the ports are lit, since equal light hides the mesh.
    squeezing: Annotated[tuple[Squeezing, ...], OneOrMany] | None = None

    def fit(self, X: Floats, context: Context) -> State:
        device = context.device
        if context.is_transfer:
            raise InputError(
                'encoding.kind = "phase" needs a mesh, and a transfer matrix is fixed.'
            )
        if device.n_ports < 2:
            raise InputError(
                f'encoding.kind = "phase" needs a mesh, but "{device.name}" has 1 port.'
            )
        require_mesh_size(device)
        squeezing = self._fixed_squeezing(device)
        lit = np.array(device.ports)[(squeezing > 0) | device.single_photons]
        gates = _lit_gates(np.isin(range(device.n_ports), lit))
        drives = min(X.shape[1], len(gates))
        projection = self._drives_of_gates(X, drives, context)
        span = self.span or self._default_span(X, projection, context)
        gain = np.zeros((device.n_phases, drives))
        gain[2 * np.array(gates), np.arange(len(gates)) % drives] = span
        return affine_state(context, projection, squeezing=squeezing, phase_gain=gain)

    def check(self, state: State, device: DeviceProfile, order: int) -> None:
        """Move each drive alone, from a point of no symmetry, and see a feature move with it.

        This is done on the nominal chip: what shows only through uneven loss is too faint to use.
        """
        super().check(state, device, order)
        drives = len(state["low"])
        start = np.linspace(0.23, 0.41, drives)
        circuits = circuits_at(state, np.vstack([start, start + 0.5 * np.eye(drives)]))
        ideal = device.nominal().unselected()
        if device.single_photons:  # Clicks would show no more, and take far longer.
            ideal = ideal.model_copy(update={"detectors": Detectors()})
        features = exact_features(ideal, circuits, min(order, 2))
        unseen = abs(features[1:] - features[0]).max(axis=1) <= 1e-10 * features.max()
        if unseen.any():
            which = "the inputs" if unseen.all() else f"input drive {unseen.argmax()}"
            if device.single_photons:
                raise InputError(
                    f"Features up to order {order} do not depend on {which}: photons on both "
                    "inputs of a gate give the same mean counts for any phase. Raise max_order, "
                    "or leave a port empty between those of sources.ports."
                )
            raise InputError(
                f"With squeezing = {state['squeezing'].tolist()}, features up to order {order} do "
                f"not depend on {which}: equal light on every source gives the same mean counts "
                "for any mesh. Leave encoding.squeezing out, turn a source off, or raise max_order."
            )

    @classmethod
    def describe(cls, state: State) -> str:
        gain, levels = state["phase_gain"], ", ".join(f"{r:g}" for r in state["squeezing"])
        driven = int(gain.any(axis=1).sum())
        span = f"each over {gain.max():.3g}"
        if "response_gain" in state:  # In a design, every drive may move every phase.
            span = f"over at most {abs(gain).sum(axis=1).max():.3g}"
        return f"{driven} mesh phases, {span} rad" + f", at r = {levels}" * bool(
            state["squeezing"].any()
        )

    def _drives_of_gates(self, X: Floats, drives: int, context: Context) -> Projection:
        share = LEADING_SHARE if self.components == "leading" else 1.0
        projection = self._project(X, drives, context, share)
        # Columns with a stated range must give circuits that no row has shaped.
        if share < 1 and drives == X.shape[1] > MOST_DIRECT and not self._stated_range(context):
            leading = self._principal(X, drives, context, share)
            if _REDUNDANT * np.linalg.matrix_rank(leading.input_matrix) <= drives:
                return leading
        return projection

    def _default_span(self, X: Floats, projection: Projection, context: Context) -> float:
        """Too narrow a span is lost in shot noise. Too wide, like inputs give unrelated features.

        The constants are fitted to benchmarks/panel_tuning.py.
        """
        ports, columns = context.device.n_ports, X.shape[1]
        if len(projection.low) == columns and self._stated_range(context):
            # Columns with a stated range must give circuits that no row has shaped.
            span = _smooth_span(ports, _UNIFORM_VARIANCE * np.eye(columns))
        else:
            drives = drives_of(projection._asdict(), thinned(X))
            covariance = np.atleast_2d(np.cov(drives, rowvar=False, bias=True))
            span = max(_smooth_span(ports, covariance), _resolving_span(drives))
        return min(float(f"{span:.2g}"), WIDEST_DEFAULT_SPAN)

    def _fixed_squeezing(self, device: DeviceProfile) -> Floats:
        if device.single_photons:
            if self.squeezing is not None:
                raise InputError(
                    f'encoding.squeezing has no meaning on device "{device.name}", whose sources '
                    "emit single photons. Remove it: sources.ports says where they enter."
                )
            return np.zeros(device.n_sources)
        if self.squeezing is None:
            levels = device.sources.squeezing_levels or (0.0, DEFAULT_FIXED_R)
            every = 1 if 2 * device.n_sources <= device.n_ports else 2
            return np.where(np.arange(device.n_sources) % every == 0, max(levels), min(levels))
        return fixed_squeezing(self.squeezing, device)


def _smooth_span(ports: int, covariance: Floats) -> float:
    """π / (s · √min(d, 16) · ports^¼): narrower for more directions and a deeper mesh.

    Of the drives' `covariance`, s is their root-mean-square spread, 1 where they are uniform, and
    d is their effective number, (Σλ)² / Σλ².
    """
    if not covariance.any():  # Thinning missed the few rows that differ.
        return math.inf
    spread = math.sqrt(covariance.diagonal().mean() / _UNIFORM_VARIANCE)
    directions = covariance.trace() ** 2 / (covariance**2).sum()
    return float(math.pi / (spread * math.sqrt(min(directions, 16)) * ports**0.25))


def _resolving_span(drives: Floats) -> float:
    """The span that sets a row apart from the nearest fiftieth of the others.

    Rows on a thin curve, as those of a chaotic map are, lie closer than their covariance shows.
    """
    drives = thinned(drives, 512)
    nearest = 1 + len(drives) // 50
    distances = (np.linalg.norm(drives - row, axis=1) for row in drives)
    reach = np.mean([np.partition(each, nearest)[nearest] for each in distances])
    return _NEIGHBOURS_APART / float(reach) if reach else math.inf


def _lit_gates(lit_ports: Bools) -> list[int]:
    """The gates that light reaches; a phase on any other does nothing."""
    lit, gates = lit_ports.copy(), []
    for gate, top in enumerate(gate_modes(len(lit))):
        if lit[top : top + 2].any():
            lit[top : top + 2] = True
            gates.append(gate)
    if not gates:
        raise InputError(
            "No source is switched on, so the features would not depend on the inputs."
        )
    return gates
