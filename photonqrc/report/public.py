"""A run as others may see it, in an archive or through its report."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from photonqrc.report.redaction import Redactor
from photonqrc.spec.view import View
from photonqrc.store.chunks import checksum
from photonqrc.store.commit import root_document
from photonqrc.store.files import Folder
from photonqrc.store.inbox import Inbox
from photonqrc.store.journal import journal_of
from photonqrc.store.layout import INBOX, JOURNAL, ROOT
from photonqrc.store.manifest import consolidated
from photonqrc.store.reader import StoredRun


class PublicFolder(Folder):
    """A run's files, with redacted ones in place of those that hold text from the lab."""

    def __init__(self, stored: StoredRun, view: View, name: Path | str) -> None:
        self.path, self._source = name, stored.folder
        arrays = dict(stored.manifest.arrays)
        records = [json.loads(text) for text in stored.record_texts]
        if stored.inbox != Inbox():
            records[-1] |= stored.record.model_dump(mode="json", include=set(Inbox.model_fields))
        if view != (stored.record.view or View()):
            records[-1]["view"] = None if view == View() else view.model_dump(mode="json")
        self.redactor = Redactor(records)
        ids = stored.blocks.job_id.tolist()
        public_ids = {each: self.redactor.text(each) for each in set(ids)}
        texts = {
            "record": [json.dumps(self.redactor.record(each)) for each in records],
            "block_job_id": [public_ids[each] for each in ids],
        }
        # The journal serves to recover jobs, and quotes the device's own errors.
        journal = journal_of(event for event in stored.journal() if event["event"] == "billed")
        self.files = {JOURNAL: journal}
        for key, strings in texts.items():
            values = np.array(strings, object)
            arrays[key] = replace(arrays[key], crc32c=checksum(values))
            self.files.update(arrays[key].encode(values))
        manifest = replace(stored.manifest, arrays=arrays, journal_bytes=len(journal))
        root = root_document(manifest, {})
        mirrors = {f"{key}/{ROOT}": node for key, node in consolidated(root).items()}
        self.files |= {key: json.dumps(each).encode() for key, each in mirrors.items()}
        self.files[ROOT] = json.dumps(root).encode()

    def read(self, key: str) -> bytes | None:
        if key == INBOX:
            return None
        return self.files[key] if key in self.files else self._source.read(key)
