"""Paths, addresses and secrets in free text, which nothing that is shared may show."""

import ipaddress
import re

REMOVED = "[removed]"
SECRET = "token|secret|password|passwd|passphrase|credentials?|authorization|api[ _-]?key"
# A folder's name may have spaces, and a file's ends at the first.
_NAME = r"""[^\s\\/"'<>,;()]+"""
_BELOW = rf"(?:{_NAME}(?: {_NAME}){{0,2}}[\\/]+)*(?:{_NAME}(?<![.:]))?"
# "50 /s/mW" is a rate.
_FOLDER = rf"(?!(?:[mnu]?s|min|h|shot|pulse)/){_NAME}"
_LABEL = r"[a-z0-9][a-z0-9-]{0,62}"
_PRIVATE_TEXT = re.compile(
    "|".join(
        [
            r"(?P<citation>\b(?:https?://)?(?:(?:dx\.)?doi|arxiv)\.org/[^\s?]+)",
            r"""\b[a-z][a-z0-9+.-]{0,20}://[^\s"'<>]*[^\s"'<>.,;)]""",
            rf"(?<![a-z])(?:{SECRET})[\"']?\s?[=:]\s?(?:bearer )?\S+|\bbearer \S{{8,}}",
            r"(?-i:\b_T_)[\w.+/=-]{16,}",  # Quandela's tokens
            r"(?<![\w.+-])[a-z_][\w.+-]*@[a-z][\w.-]*\w(?::\S+)?",
            rf"(?<![\w/\\.)\]])(?:[a-z]:[\\/]|\\\\|~[a-z]*[\\/]|\.\.[\\/]|/{_FOLDER}/){_BELOW}",
            r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?(?!\.?\d)",
            rf"(?<![\w.-])(?:{_LABEL}\.)+(?:[a-z]+:\d{{2,5}}|com|org|net|edu|gov|local|lan|internal"
            r"|(?:ac|co|edu)\.[a-z]{2})(?::\d+)?\b(?!\.\w)|\blocalhost(?::\d+)?",
            r"(?P<ipv6>(?<![\w:])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?![\w:]))",
        ]
    ),
    re.IGNORECASE,
)


def without_private(text: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found["ipv6"]:
            try:
                ipaddress.IPv6Address(found[0])
            except ValueError:  # A time of day, or a ratio.
                return found[0]
        return found["citation"] or REMOVED

    return _PRIVATE_TEXT.sub(replacement, text)
