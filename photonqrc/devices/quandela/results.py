"""Perceval's histograms and distributions, as counts."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.table import MAX_COUNT, Counts
from photonqrc.devices.quandela.experiments import place_of
from photonqrc.devices.quandela.library import deserialize, pcvl
from photonqrc.seeds import stream
from photonqrc.spec.profile import DeviceProfile

_SERIALIZED = (":PCVL:", "pcvlar")


class Block(NamedTuple):
    pattern: Patterns
    multiplicity: Ints
    #: NaN if unknown.
    pulses: float


def drawn(distribution: Any, modes: int, shots: int, rng: np.random.Generator) -> Block:
    """Shots from Perceval's probabilities. Its own samplers do not repeat under a seed, and its
    conversion to counts adds Gaussian noise in place of drawing."""
    pattern, chances = _rows(distribution, modes)
    times = rng.multinomial(shots, chances / chances.sum()) if len(chances) else np.zeros(0, int)
    return Block(pattern[times > 0], times[times > 0], np.nan)


def joined(blocks: Mapping[int, Block], modes: int, estimated: bool) -> Counts:
    """`blocks` are by the number of their circuit."""
    full = {place: block for place, block in sorted(blocks.items()) if len(block.pattern)}
    return Counts(
        np.concatenate([np.zeros((0, modes), np.int16), *(b.pattern for b in full.values())]),
        np.concatenate([np.zeros(0, np.int64), *(b.multiplicity for b in full.values())]),
        np.cumsum([0, *(len(b.pattern) for b in full.values())]),
        np.array(list(full), np.int64),
        np.zeros(len(full), bool),
        max(full, default=0) + 1,
        np.array([block.pulses for block in full.values()], float),
        estimated,
    )


def parsed(text: str | None) -> Any:
    """A job's result. Only the parts that are used go through Perceval's readers, later: each
    input also brings the chip's whole circuit, which is slow to read and may be in a newer format.
    """
    result = json.loads(text or "null")
    return deserialize(result, strict=False) if isinstance(result, str) else result


def shots_used(result: Any) -> int | None:
    """The sum over the inputs that say how many billed shots they took."""
    entries = result.get("results_list") if isinstance(result, dict) else None
    listed = entries if isinstance(entries, list) else []
    used = [entry.get("nb_shots_used") for entry in listed if isinstance(entry, dict)]
    numbers = [each for each in used if isinstance(each, int) and each >= 0]
    return sum(numbers) if numbers else None


def job_counts(
    profile: DeviceProfile, job_id: str, result: Any, simulated: bool, fewest_pulses: float
) -> Counts:
    """The shots in a job's result, which may lack inputs. Raises where it is malformed."""
    blocks: dict[int, Block] = {}
    if "results_list" not in result and _table_of(result) is not None:
        raise ValueError("it does not say which input its shots are of")
    for position, entry in enumerate(result.get("results_list", ())):
        if entry is None or (found := _table_of(entry)) is None:
            continue
        sent = entry.get("iteration")
        place = place_of(sent["circuit_params"]) if sent else position
        if place in blocks:
            raise ValueError(f"it has input {place} twice")
        if isinstance(found, pcvl.BSDistribution) and simulated:
            rng = stream(0, job_id, place)
            pattern, times, _ = drawn(found, profile.modes, sent["max_samples"], rng)
        elif isinstance(found, pcvl.BSCount | pcvl.BSSamples):
            is_list = isinstance(found, pcvl.BSSamples)
            histogram = pcvl.samples_to_sample_count(found) if is_list else found
            pattern, times = _rows(histogram, profile.modes)
        else:
            raise ValueError(f"it has a {type(found).__name__} in place of shots")
        block = _as_detected(profile, pattern, times, _yield_of(entry))
        blocks[place] = block if block.pulses >= fewest_pulses else block._replace(pulses=np.nan)
    return joined(blocks, profile.modes, estimated=True)


def _table_of(entry: Mapping[str, Any]) -> Any:
    """None for an input that failed, which has the error's text in place of its shots."""
    found = entry.get("results")
    if isinstance(found, str) and not found.startswith(_SERIALIZED):
        return None
    return deserialize(found) if isinstance(found, str) else found


def _rows(table: Any, modes: int) -> tuple[Patterns, Any]:
    """Sorted, since the order of Perceval's tables is that of a hash."""
    rows = [(list(state), value) for state, value in table.items() if value]
    if stray := {len(state) for state, _ in rows} - {modes}:
        raise ValueError(f"it has patterns of {min(stray)} modes, not {modes}")
    pattern = np.array([state for state, _ in rows], np.int64).reshape(-1, modes)
    values = np.array([value for _, value in rows])
    if pattern.max(initial=0) > MAX_COUNT or values.min(initial=0) < 0:
        raise ValueError("it has values that are not counts")
    order = np.lexsort(pattern.T)
    return pattern[order].astype(np.int16), values[order]


def _yield_of(entry: Mapping[str, Any]) -> float:
    share = entry.get("global_perf")
    if share is None and None not in (entry.get("physical_perf"), entry.get("logical_perf")):
        share = entry["physical_perf"] * entry["logical_perf"]
    return min(share, 1.0) if isinstance(share, int | float) and 0 < share <= 1 + 1e-9 else np.nan


def _as_detected(profile: DeviceProfile, pattern: Patterns, times: Ints, share: float) -> Block:
    """A platform may count photons where clicks were asked for, and then selects on those."""
    pulses, detectors = float(times.sum() / share), profile.detectors
    if detectors.ceiling is not None:
        pattern = np.where(np.equal(detectors.ceiling, 1), np.minimum(pattern, 1), pattern)
    kept = pattern.sum(axis=1) >= detectors.min_photons
    distinct, row = np.unique(pattern[kept], axis=0, return_inverse=True)
    merged = np.zeros(len(distinct), np.int64)
    np.add.at(merged, row.ravel(), times[kept].astype(np.int64))
    return Block(distinct, merged, pulses)
