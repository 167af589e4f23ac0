"""The report's account of the set-up, and of where the shots came from."""

import json
from typing import Any

from photonqrc.acquisition.rates import rate_rows
from photonqrc.acquisition.status import summary_rows
from photonqrc.model.encodings.choice import BUILT_IN, stored_encoding
from photonqrc.report.section import Section
from photonqrc.report.state import find_chip, find_data
from photonqrc.run import Run
from photonqrc.spec.chip_rows import chip_rows
from photonqrc.spec.setup import Setup
from photonqrc.wording import counted

NAMES_LISTED, RATES_LISTED = 12, 16


def provenance_section(run: Run, facts: dict[str, Any]) -> Section:
    record, encoder = run.setup.record, run.setup.encoder
    section = Section("Set-up and provenance")
    listed_facts = facts
    if facts["rates"] and len(facts["rates"]) > RATES_LISTED:
        section.folded["Counts per shot, by mode"] = "\n".join(rate_rows(facts["rates"]))
        listed_facts = facts | {"rates": None}
    rows = [row for row in summary_rows(listed_facts, whole=True) if row[0] != "run"]
    described = []
    if run.setup.circuits is not None:
        described += chip_rows(record.twin)
    if encoder is not None:
        described.append(("encoding", _encoding(run.setup)))
    if record.experiment is not None:
        data = record.experiment.data
        source = f"the task {data.task}" if data.task else data.file and data.file.name
        described.append(("data", source or "given in Python"))
    if columns := run.examples.columns:
        more = f", … ({len(columns)} in all)" if len(columns) > NAMES_LISTED else ""
        described.append(("columns", ", ".join(columns[:NAMES_LISTED]) + more))
    section.add_table([rows[0], *described, *rows[1:]])

    if record.experiment is not None:
        section.folded["The experiment"] = record.experiment.model_dump_json(
            indent=2, exclude_none=True, exclude={"design": {"rows_seen", "history"}}
        )
    section.folded["The device profile"] = record.profile.model_dump_json(
        indent=2, exclude_none=True, exclude={"options": True, "remote": {"host", "port", "tls"}}
    )
    for source, details in record.provenance.items():
        section.folded[f"Provenance: {source}"] = json.dumps(details, indent=2, ensure_ascii=False)
    if facts["shots_set_aside"]:
        section.badge = f"{counted(facts['shots_set_aside'], 'impossible shot')} set aside"
        listed = run.screened().set_aside.listed
        section.folded["The impossible shots"] = "\n".join(map(str, listed))
    find_chip(section, run, facts)
    find_data(section, run, facts)
    return section


def _encoding(setup: Setup) -> str:
    assert setup.encoder is not None and setup.record.experiment is not None
    words = stored_encoding(setup).describe(setup.encoder.state)
    if setup.encoder.kind in BUILT_IN:
        return words
    return f"{words}: {setup.record.experiment.encoding.get('name', setup.encoder.kind)}"
