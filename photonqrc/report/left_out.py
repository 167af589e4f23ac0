"""The report's account of exclusions, and of the view that it was made from."""

from photonqrc.report.figures import figure_of
from photonqrc.report.plots.counts import draw_shots_used
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.spec.remarks import as_ranges, ranges_text
from photonqrc.store.view import exclusion_facts, exclusion_table, left_out_label


def left_out_sections(run: Run) -> list[Section]:
    """One section, or none for a run that was never excluded from and is seen whole."""
    exclusions, left_out = exclusion_facts(run.stored), run.left_out
    if not exclusions and not left_out.selection:
        return []
    section = Section("Exclusions and selection", badge=left_out_label(run.viewed) or None)
    if left_out.selection:
        section.paragraphs.append(run.account()["selection"])
    if exclusions:
        section.paragraphs.append(
            "Every result on this page obeys the exclusions in force. The shots are still stored."
        )
        section.add_table(exclusion_table(exclusions), headed=True)
    inputs = run.inputs
    if len(empty := inputs[run.shots_kept[inputs] == 0]):
        section.notes.append(f"No shots are left for {ranges_text('input', as_ranges(empty))}.")
    if (run.shots_kept != run.shots_stored).any():
        section.add_plot(
            figure_of(draw_shots_used, run), "The shots of each input that this page uses."
        )
    return [section]
