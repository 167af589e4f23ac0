"""The most time and memory that exact features may take, and shots that pass a sampler's."""

from photonqrc.errors import LimitError

MAX_SECONDS = 3600
MAX_WORKING_BYTES = 2 * 10**9
MAX_RESULT_BYTES = 16 * 10**9


def require_affordable(work: str, seconds: float, working_bytes: float = 0) -> None:
    """Refuse `work`, a plural such as "Exact features of …", if its estimates pass a limit."""
    if working_bytes > MAX_WORKING_BYTES:
        raise LimitError(
            f"{work} would need about {working_bytes / 1e9:.3g} GB of memory for one input, past "
            f"the limit of {MAX_WORKING_BYTES / 1e9:g} GB. Lower max_order, or use shots."
        )
    if seconds > MAX_SECONDS:
        raise LimitError(
            f"{work} would take about {seconds / 3600:.3g} hours of processor time, past the limit "
            f"of {MAX_SECONDS / 60:g} minutes. Lower max_order, take fewer inputs, or use shots."
        )


def out_of_reach(cause: str) -> LimitError:
    """For a draw that passes a sampler's limit, though the forecast made that unlikely."""
    return LimitError(
        f"{cause}. No shot is ever dropped, so sampling stops here. A stored run keeps what it "
        "has, but would meet the same draw again. Lower the squeezing or the transmission, or "
        "change the seed or the number of shots, in a new run."
    )
