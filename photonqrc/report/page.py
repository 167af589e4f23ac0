"""The report of a run: one HTML file that needs no network and runs no script."""

import warnings
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any

from jinja2 import Environment, StrictUndefined

from photonqrc.acquisition.status import run_info
from photonqrc.analysis.readout.methods import resolve_method
from photonqrc.counts.set_aside import ExclusionWarning
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import kind_of
from photonqrc.outputs import check_output, writing_output
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.report.capacity import capacity_section
from photonqrc.report.controls import controls_section
from photonqrc.report.drawing import styled
from photonqrc.report.features import features_section
from photonqrc.report.figures import data_url
from photonqrc.report.left_out import left_out_sections
from photonqrc.report.photons import photons_section
from photonqrc.report.provenance import provenance_section
from photonqrc.report.public import PublicFolder
from photonqrc.report.readout import readout_section
from photonqrc.report.section import Section, opening
from photonqrc.run import Run, RunLike, open_run
from photonqrc.store.reader import StoredRun

MOST_SECTIONS = 10


def write_report(
    run: RunLike,
    out: str | Path | None = None,
    *,
    method: str = "ridge",
    features: str = "moments",
    progress: bool = True,
) -> Path:
    """Write the report to `out`, by default the run's name with `.html`, and return that path.

    It opens with its findings. `method` and `features` are as in `train`. The page leaves out what
    `export_run` does.

    >>> run = qrc.open_run(qrc.Counts.from_shots(np.random.default_rng(0).poisson(0.2, (1000, 2))))
    >>> "1,000" in qrc.write_report(run, "report.html").read_text(encoding="utf-8")
    True
    """
    given, method, features = open_run(run), resolve_method(method), kind_of(features)
    if given.path is None and out is None:
        raise InputError("A run in memory has no place of its own. Give out, such as report.html.")
    place = Path(PurePosixPath(given.path or "A run in memory").name)
    if isinstance(given.path, Path):
        place = (given.stored.folder.on_disk or given.path).resolve()
    default = place.with_name(place.name.removesuffix(".zarr") + ".html")
    out = default if out is None else user_path(out)
    check_output(out, "report")
    run = _as_shared(given, place.name)
    facts = run_info(run)
    with (
        styled(),
        warnings.catch_warnings(),
        progress_bar("Report", MOST_SECTIONS, progress) as advance,
    ):
        # The browser sets the plots' text, in any script that it has a font for.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # The page itself says what is left out.
        warnings.simplefilter("ignore", ExclusionWarning)
        sections, analyses = [provenance_section(run, facts), *left_out_sections(run)], []
        for section in _analyses(run, method, features) if run.shots_kept.any() else ():
            analyses.append(section)
            advance(1)
        sections += analyses
        findings = opening(sections)
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = environment.from_string(template).render(
            name=place.name,
            badges=_badges(facts) + [(s.badge, True) for s in sections if s.badge],
            findings=findings,
            ranked=any(each.topic == "Baselines" for each in findings),
            sections=sections,
            data_url=data_url,
            version=version("photonqrc"),
        )
        advance(MOST_SECTIONS - len(analyses))
    with writing_output(out, "report") as file:
        file.write(page.encode())
    return out


def _analyses(run: Run, method: str, features: str) -> Iterator[Section]:
    """Those of a real chip are slow to import, so a simulator's report does without."""
    record = run.setup.record
    if "time_tags" in record.provenance:
        from photonqrc.report.tags import tags_section

        yield tags_section(run)
    # Shots that come straight from the twin would only be compared with themselves.
    twin_holds = record.from_twin
    if run.setup.circuits is not None and not twin_holds:
        from photonqrc.report.validation import validation_section

        yield (validation := validation_section(run))
        twin_holds = not any(finding.caution for finding in validation.findings)
    if record.calibration is not None:
        from photonqrc.report.twin import twin_section

        yield twin_section(run)
    if "reference" in run.setup.circuit_role:
        from photonqrc.report.drift import drift_section

        yield (drift := drift_section(run))
        twin_holds &= not drift.badge
    yield photons_section(run)
    yield features_section(run, features)
    yield (readout := readout_section(run, method, features, twin_holds))
    if readout.tables:
        yield controls_section(run, method, features, twin_holds)
    judged = any(finding.topic == "More shots" for finding in readout.findings)
    yield capacity_section(run, features, judge_shots=not judged)


def _as_shared(run: Run, name: str) -> Run:
    """The run as it is now, with no address or path that a section could quote."""
    stored = StoredRun(run.stored.folder)
    stored.verify(shots=False)
    return Run(StoredRun(PublicFolder(stored, run.viewed.view, name)), screen=run.is_screened)


def _badges(facts: dict[str, Any]) -> list[tuple[str, bool]]:
    """Each badge's text, and whether it calls for caution."""
    badges = [(f"{facts['origin']} shots", facts["simulated"])]
    if facts["dry_run"]:
        badges.append(("dry run", True))
    if not facts["complete"]:
        badges.append(("incomplete", True))
    return badges
