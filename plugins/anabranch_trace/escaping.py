"""Makes the user's names and source lines, which may hold anything, safe to show."""

from __future__ import annotations

_LONGEST = 200


def plain(text: str) -> str:
    """The text on one short line, with control characters spelled out, so that no terminal or viewer acts on them."""
    if len(text) > _LONGEST:
        text = text[:_LONGEST] + "..."
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
