"""`photonqrc info`."""

from photonqrc.cli.common import Json, RunPath, show


def info(run: RunPath, as_json: Json = False) -> None:
    """Show what a run holds and how it was made, and check its integrity."""
    from photonqrc.acquisition.status import run_info, summary_rows

    facts = run_info(run)
    show(facts, summary_rows(facts, whole=True), as_json)
