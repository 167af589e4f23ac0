"""Taking out of a run's record whatever tells of the lab's machines and accounts."""

import getpass
import hashlib
import os
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import PureWindowsPath
from typing import Any

from photonqrc.model.encodings.choice import BUILT_IN
from photonqrc.private_text import REMOVED, SECRET, without_private

Record = dict[str, Any]

_PRIVATE_KEY = re.compile(
    rf"(?:^|[ _.-])(?:{SECRET}|key|auth|cookie|address|host|hostname|url|uri|endpoint|ip|user|"
    r"username|login|email|operator|owner|account|path|folder|dir|directory)s?$|^port$"
)
_HOME = re.compile(r"(?:^|[\\/])(?:home|Users)[\\/]+([^\\/\s]+(?: [^\\/\s]+(?=[\\/]))?)")
#: These name nobody, and are words that a note may need.
_COMMON_NAMES = {"root", "user", "admin", "lab", "guest", "test", "data", "shared", "public"}
_VARIABLES = (
    *("XANADU_CLOUD_REFRESH_TOKEN", "XANADU_CLOUD_ACCESS_TOKEN", "XANADU_CLOUD_HOST"),
    *("PCVL_CLOUD_TOKEN", "QUANDELA_HOST"),
)
_PATH_KEYS = ("source", "device", "unitary", "transfer", "reservoir")
_OWN_WORDS = ("text", "why", "why_undone")
#: Their values are photonqrc's own words, which must stay as they are.
_VOCABULARY = ("kind", "split", "sha256")


class Redactor:
    """Learns the private words of a run from all its records, and then removes them anywhere."""

    def __init__(self, records: Iterable[Record]) -> None:
        words = {*_words_of_machine(), *(word for each in records for word in _words_of(each))}
        words = {word for word in words if len(word) > 2 and word.lower() not in _COMMON_NAMES}
        listed = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
        self._words = re.compile(rf"(?<![^\W_])(?:{listed})(?![^\W_])", re.IGNORECASE)

    def text(self, text: str) -> str:
        """Free text without paths, addresses, secrets or the private words."""
        return self._words.sub(REMOVED, without_private(text))

    def record(self, record: Record) -> Record:
        """One revision of the record. A key that is not known here still loses its paths."""
        public = record | {
            "profile": _profile(record["profile"]),
            "provenance": self._provenance(record),
        }
        if experiment := record.get("experiment"):
            public["experiment"] = self._experiment(experiment)
        if isinstance(calibration := record.get("calibration"), dict):
            public["calibration"] = calibration | {
                "profile": _profile(calibration["profile"]),
                "fingerprint": self._fingerprint(calibration.get("fingerprint")),
                "run": self._file(calibration["run"]),
            }
        for table in record.keys() & {"logbook", "exclusions"}:
            public[table] = [
                each | {key: self.text(each[key]) for key in _OWN_WORDS if each.get(key)}
                for each in record[table]
            ]
        if "notes" in record:
            public["notes"] = [self.text(note) for note in record["notes"]]
        return {k: v if k == "versions" else _strings_changed(v) for k, v in public.items()}

    def _experiment(self, experiment: Record) -> Record:
        files = {key: self._file(experiment[key]) for key in _PATH_KEYS if experiment.get(key)}
        public = experiment | files
        if data := experiment.get("data"):
            public["data"] = data | {"file": data.get("file") and self._file(data["file"])}
        if (design := experiment.get("design")) and design.get("origin"):
            public["design"] = design | {"origin": self._file(design["origin"])}
        if experiment.get("notes"):
            public["notes"] = self.text(experiment["notes"])
        if (encoding := experiment.get("encoding")) and encoding.get("kind") not in BUILT_IN:
            public["encoding"] = self._details(encoding, {})
        return public

    def _provenance(self, record: Record) -> Record:
        provenance = dict(record.get("provenance", {}))
        provenance.pop("profile", None)  # The way from a run of probes to its profile's file.
        if files := provenance.get("files"):
            names = _short_names([file["name"] for file in files])
            provenance["files"] = [file | {"name": names[file["name"]]} for file in files]
            folders = {name.removesuffix(short) for name, short in names.items()}
            for folder in sorted(folders, key=len, reverse=True):
                provenance["notes"] = [n.replace(folder, "") for n in provenance.get("notes", [])]
        public: Record = self._details(provenance, record["profile"].get("options", {}))
        if "fingerprint" in public:
            public["fingerprint"] = self._fingerprint(provenance["fingerprint"])
        return public

    def _details(self, value: Any, options: Record) -> Any:
        """JSON that a driver or a plug-in wrote, and in which it may repeat its `options`."""
        if isinstance(value, list):
            return [self._details(each, options) for each in value]
        if not isinstance(value, dict):
            return self.text(value) if isinstance(value, str) else value
        public: Record = {}
        for key, each in value.items():
            if _is_private(key) or (key, each) in options.items():
                each = REMOVED
            elif key not in _VOCABULARY or not str(each).isalnum():
                each = self._details(each, options)
            name = without_private(key)
            public[name if name == key else f"{name} {len(public)}"] = each
        return public

    def _file(self, path: str) -> str:
        """The name without its folders, on whichever system it was written."""
        name = PureWindowsPath(path).name
        return name if name in ("haar", "identity", "array") else self.text(name)

    def _fingerprint(self, said: Any) -> Any:
        """One that holds an address must still tell two chips apart."""
        if said is None or self.text(str(said)) == str(said):
            return said
        return hashlib.sha256(str(said).encode()).hexdigest()[:16]


def _short_names(paths: list[str]) -> dict[str, str]:
    """Each path with only as many of its folders as tell the files apart."""
    for depth in count(1):
        names = {path: "/".join(path.split("/")[-depth:]) for path in paths}
        if len(set(names.values())) == len(names):
            break
    return names


def _profile(profile: Record) -> Record:
    remote = profile.get("remote")
    kept = remote and {k: v for k, v in remote.items() if k not in ("host", "port", "tls")}
    return profile | {"remote": kept, "options": {}}


def _strings_changed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strings_changed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_strings_changed(each) for each in value]
    return without_private(value) if isinstance(value, str) else value


def _is_private(key: str) -> bool:
    return bool(_PRIVATE_KEY.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()))


def _strings(value: Any, private: bool = False) -> Iterator[tuple[str, bool]]:
    """Each string in some JSON, and whether it lies under a private key."""
    if isinstance(value, str):
        yield value, private
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _strings(each, private or _is_private(key))
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each, private)


def _words_of(record: Record) -> Iterator[str]:
    for text, private in _strings(record):
        yield from _HOME.findall(text)
        if private:
            yield text
            yield from re.findall(r"://(?:[^/@]*@)?([^/:?]+)", text)
    for text, _ in _strings(record["profile"].get("options")):
        # A short plain word, such as "fast", is no secret, and a note may use it otherwise.
        if len(text) >= 12 or (len(text) >= 6 and not text.isalpha()):
            yield text


def _words_of_machine() -> Iterator[str]:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        yield getpass.getuser()
    yield from (host := socket.gethostname(), host.partition(".")[0])
    for name in _VARIABLES:
        yield os.environ.get(name, "").strip()
