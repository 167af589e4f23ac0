"""The limits on the time and memory of a request, and the refusals of those that pass them."""

from photonqrc.errors import LimitError
from photonqrc.wording import duration

#: Of processor time, for one request.
MAX_EXACT_SECONDS = 3600
MAX_SAMPLING_SECONDS = 48 * 3600
#: While one input is worked on.
MAX_WORKING_BYTES = 2 * 10**9
#: For the exact features, and for the counts, that one call returns.
MAX_RESULT_BYTES = 16 * 10**9
MAX_COUNTS_BYTES = 4 * 10**9
#: The chance that a whole request may have of meeting a shot past its sampler's limits.
MAX_RISK = 0.01


def require_time(work: str, seconds: float, limit: float, advice: str) -> None:
    """Refuse `work`, such as "Sampling 10 shots …", if its estimate passes `limit`."""
    if seconds > limit:
        raise LimitError(
            f"{work} would take about {duration(seconds)} of processor time, past the limit of "
            f"{duration(limit)}. {advice}"
        )


def require_memory(work: str, size: float, of: str, limit: float, advice: str) -> None:
    """As `require_time`, for `size` bytes `of` something, such as "counts"."""
    if size > limit:
        raise LimitError(
            f"{work} would take about {size / 1e9:,.3g} GB of {of}, past the limit of "
            f"{limit / 1e9:g} GB. {advice}"
        )


def require_affordable(work: str, seconds: float, working_bytes: float = 0) -> None:
    """Refuse exact features that pass either of their limits."""
    advice = "Lower max_order, or use shots."
    require_memory(work, working_bytes, "memory for one input", MAX_WORKING_BYTES, advice)
    advice = "Lower max_order, take fewer inputs, or use shots."
    require_time(work, seconds, MAX_EXACT_SECONDS, advice)


def out_of_reach(cause: str) -> LimitError:
    """For a draw that passes a sampler's limit, though the forecast made that unlikely."""
    return LimitError(
        f"{cause}. No shot is ever dropped, so sampling stops here. A stored run keeps what it "
        "has, but would draw the same shot again. Lower the squeezing or the transmission, or "
        "change the seed or the number of shots, in a new run."
    )
