"""Which chip shots come from. Reruns, jobs, calibration records and readouts all ask here."""

import hashlib
import json
from typing import Any, Self

from pydantic import JsonValue

from photonqrc.spec.base import Frozen
from photonqrc.spec.parts import NOMINAL, Loops
from photonqrc.spec.profile import SIMULATOR, DeviceProfile

#: By key, the value of one chip and that of the other.
Differences = dict[str, tuple[Any, Any]]


class ChipIdentity(Frozen):
    """A simulated chip is its model. A real one stays itself when its profile is corrected.

    It holds no address and no secret. None stands for what is not known, and differs from nothing.
    """

    name: str
    driver: str
    #: Which chip of a remote service it is.
    target: str
    #: What it is built of, by the keys of a profile.
    structure: dict[str, JsonValue]
    #: Those that are not nominal, with one value where all are equal.
    imperfections: dict[str, tuple[float, ...]]
    #: Whether shots are drawn from these very imperfections, as in a simulator or a dry run.
    modelled: bool
    #: The name of the chip that a simulator stands for.
    twin_of: str | None = None
    #: A hash of a plug-in's options, which may say which chip it drives.
    options: str | None = None
    #: What the device answered when it was asked.
    simulated: bool | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, profile: DeviceProfile, **known: Any) -> Self:
        options = json.dumps(profile.options, sort_keys=True).encode()
        facts: dict[str, Any] = {
            "name": profile.name,
            "driver": profile.driver,
            "target": profile.target,
            "structure": {
                "modes": profile.modes,
                "sources.kind": profile.sources.kind,
                "sources.ports": "all" if profile.n_beams == profile.modes else [*profile.ports],
                "mesh": profile.mesh is not None,
                **structure_of(profile.loops),
                "detectors.kind": profile.detectors.kind,
                "detectors.min_photons": profile.detectors.min_photons,
            },
            "imperfections": beyond_nominal(profile.imperfections()),
            "modelled": profile.is_simulator,
            "twin_of": profile.twin_of if profile.is_simulator else None,
            "options": hashlib.sha256(options).hexdigest()[:8],
        }
        return cls(**facts | known)

    def without(self, *facts: str) -> Self:
        return self.model_copy(update=dict.fromkeys(facts))

    def differences(self, other: "ChipIdentity") -> Differences:
        """What shows that `other` is another chip."""
        found = self._structural(other) | self._unequal(other, "driver", "target", "simulated")
        if self.modelled and other.modelled:
            return found | self._imperfect(other)
        if self.fingerprint not in (None, other.fingerprint) and other.simulated is not None:
            found["fingerprint"] = (self.fingerprint, other.fingerprint)
        return found

    def doubts(self, other: "ChipIdentity") -> Differences:
        """What suggests another chip, where neither a model nor a fingerprint settles it."""
        if (self.modelled and other.modelled) or (self.fingerprint and other.fingerprint):
            return {}
        return self._unequal(other, "name", "options")

    def feature_differences(self, other: "ChipIdentity") -> Differences:
        """Why a readout that was trained on this chip does not suit `other`.

        A chip's twin, whether a simulator, a dry run or a served one, stands for the chip.
        """
        if found := self._structural(other):
            return found
        if any(a.twin_of == b.name and not b.modelled for a, b in ((self, other), (other, self))):
            return {}
        if SIMULATOR in (self.driver, other.driver):
            return self._imperfect(other)
        alike = (self.modelled, self.simulated) == (other.modelled, other.simulated)
        comparable = alike and self.fingerprint and other.fingerprint
        mine = self.without("options", *(() if comparable else ("simulated", "fingerprint")))
        return mine.differences(other) | mine.doubts(other)

    def _structural(self, other: "ChipIdentity") -> Differences:
        pairs = {key: (value, other.structure.get(key)) for key, value in self.structure.items()}
        return _known_and_unequal(pairs)

    def _imperfect(self, other: "ChipIdentity") -> Differences:
        mine, theirs = NOMINAL | self.imperfections, NOMINAL | other.imperfections
        return {key: (mine[key], theirs[key]) for key in NOMINAL if mine[key] != theirs[key]}

    def _unequal(self, other: "ChipIdentity", *facts: str) -> Differences:
        return _known_and_unequal({f: (getattr(self, f), getattr(other, f)) for f in facts})


def structure_of(loops: Loops | None) -> dict[str, Any]:
    """By the keys of a profile, in one form however they were written."""
    if loops is None:
        return {"loops.delays": "none"}
    keys: dict[str, Any] = {"delays": [*loops.delays], "period": loops.shape[1]}
    keys["transmission"] = [*loops.transmission] * (len(loops.delays) // len(loops.transmission))
    for key in ("splitters", "phases"):
        values = loops.fixed(key)
        keys[key] = "free" if values is None else values.ravel().tolist()
    return {f"loops.{key}": value for key, value in keys.items()}


def _known_and_unequal(pairs: Differences) -> Differences:
    return {key: pair for key, pair in pairs.items() if None not in pair and pair[0] != pair[1]}


def beyond_nominal(imperfections: dict[str, Any]) -> dict[str, tuple[float, ...]]:
    brief = {
        key: tuple(values[:1] if len(set(values)) == 1 else values)
        for key, values in imperfections.items()
        if values
    }
    return {key: values for key, values in brief.items() if values != NOMINAL[key]}


def twin_by_name(name: str, driver: str) -> str | None:
    """The `twin_of` of what was stored in format version 1, where CHIP-sim stood for CHIP."""
    return name.removesuffix("-sim") if driver == SIMULATOR and name.endswith("-sim") else None


def shown(value: Any) -> str:
    """One side of a difference, for a message."""
    if not isinstance(value, tuple | list):
        return "not set" if value is None else repr(value)
    listed = ", ".join(map(repr, value[:8]))
    return listed if len(value) == 1 else f"[{listed}{', …' * (len(value) > 8)}]"
