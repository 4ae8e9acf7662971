"""Helpers for hand-written C-like source, whose `#line` directives say where each line came from."""

from __future__ import annotations

import re
from collections.abc import Iterator

from anabranch.errors import Location

_LINE_DIRECTIVE = re.compile(r'#line (\d+) "((?:[^"\\]|\\.)*)"')
_LITERAL_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'|(//(?:\\\n|[^\n])*|/\*.*?\*/)""", re.S)


def line_directive(lineno: int, filename: str) -> str:
    """Return the `#line` directive, with its newline, which says that the next line came from this place."""
    escaped = filename.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'#line {lineno} "{escaped}"\n'


def without_comments(text: str) -> str:
    """Return text of the same length in which comments are spaces, as are the newlines inside them."""
    return _LITERAL_OR_COMMENT.sub(lambda found: " " * len(found[0]) if found[1] else found[0], text)


def first_error(text: str, log: str) -> tuple[Location | None, str]:
    """Return the first place in the text that a compiler's log blames, and what the log says of it."""
    lines = {(place.filename, place.lineno): place for _, place in _lines(text)}
    files = "|".join(map(re.escape, sorted({filename for filename, _ in lines}, key=len, reverse=True)))
    mention = re.compile(rf'({files})(?::|\(|", line )(\d+)(?:[:,](\d+))?\)?:?')
    errors = [entry for entry in log.splitlines() if re.search(r"\berror\b", mention.sub("", entry), re.I)]
    for entry in errors:
        if files and (found := mention.search(entry)):
            place = lines.get((found[1], int(found[2]))) or Location(found[1], int(found[2]), line="")
            if found[3] and place.line:
                place = _word_at(Location.from_bytes(*place[:2], max(int(found[3]) - 1, 0), None, place.line))
            return place, re.sub(r"^\s*(\w+ )?error[^:]*:", "", entry[found.end() :]).strip()
    return None, ""


def declaration(text: str, function: str) -> Location | None:
    """Return the first place where the function's name stands before a parenthesis."""
    name = re.split(r"::", function.partition("<")[0])[-1].strip()
    found = re.search(rf"\b{re.escape(name)}(?=\s*\()", without_comments(text))
    for start, place in _lines(text) if found else ():
        if found and start <= found.start() <= start + len(place.line or ""):
            return place._replace(column=found.start() - start, end_column=found.end() - start)
    return None


def _word_at(place: Location) -> Location:
    """Return the place, extended to the end of the word that begins there."""
    word = re.match(r"\w+|.?", (place.line or "")[place.column :])
    return place._replace(end_column=(place.column or 0) + len(word[0] if word else ""))


def _lines(text: str) -> Iterator[tuple[int, Location]]:
    """Yield the offset in the text, and the origin, of each line that follows a directive."""
    filename, lineno, start = None, 0, 0
    for line in text.split("\n"):
        if directive := _LINE_DIRECTIVE.fullmatch(line):
            lineno, filename = int(directive[1]), re.sub(r"\\(.)", r"\1", directive[2])
        elif filename is not None:
            yield start, Location(filename, lineno, line=line)
            lineno += 1
        start += len(line) + 1
