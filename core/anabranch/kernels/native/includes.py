"""Puts the user's headers into native source, so that one text says all that a compiler will read.

That text keys the cache and goes into module files. It also gets past drivers' own caches, which ignore headers.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Iterator

from anabranch.codegen.listings import line_directive, without_comments
from anabranch.errors import CompileError
from anabranch.frontend import Source
from anabranch.kernels.native.files import SourceFiles
from anabranch.kernels.native.variants import FlatNative, Native

_MOST_INCLUSIONS = 10_000
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)\n", re.M)
_HEADER = re.compile(r'\s*(?:"([^"]+)"|<([^>]+)>)\s*')


def flatten(native: Native, backend: str, source: Source, files: SourceFiles) -> str:
    """The text with its quoted headers in place. `files` notes what it was made from."""
    if isinstance(native, FlatNative):
        return str(native.source)
    flattener = _Flattener(files, [option[2:] for option in native.options if option.startswith("-I")])
    if isinstance(native.source, str):
        text = re.sub(r"\r\n?", "\n", native.source.removeprefix("\ufeff"))
        folders = [os.path.dirname(os.path.abspath(source.location.filename)), os.getcwd()]
        return flattener.whole(text, f"<{backend} source of {source.name}>", folders)
    file = files.read(os.fspath(native.source))
    if file.text is None:
        message = f"the {backend} source of {source.name} cannot be read from {file.path}: {file.problem}"
        raise CompileError.also(OSError if os.path.exists(file.path) else FileNotFoundError)(
            message, code="native-file", hint='for a file beside the Python one, write Path(__file__).with_name("...")'
        )
    return flattener.whole(file.text, file.path, [os.path.dirname(file.path)])


class _Flattener:
    """Expands includes. It evaluates no condition, so a header goes in wherever it is named and may have an effect."""

    def __init__(self, files: SourceFiles, search: list[str]) -> None:
        self._files = files
        self._search = search
        self._numbers = itertools.count()
        self._inclusions = 0
        self._branches: list[int] = []
        """A number for each conditional branch that is open."""
        self._open: list[str] = []
        self._guarded_under: dict[str, list[list[int]]] = {}
        """For each header that takes effect only once, the branches under which it has gone in."""
        self._left_in_place: dict[str, str] = {}

    def whole(self, text: str, name: str, folders: list[str]) -> str:
        flat = "".join(self._expand(text, name, folders))
        if not self._left_in_place:
            return flat
        digest = hashlib.sha256(repr(self._left_in_place).encode(errors="replace")).hexdigest()
        return f"// Other headers: {digest}\n{flat}"

    def _expand(self, text: str, name: str, folders: list[str]) -> Iterator[str]:
        text += "" if text.endswith("\n") else "\n"
        directives = list(_DIRECTIVE.finditer(without_comments(text)))
        once = any(map(_is_pragma_once, directives))
        guarded = _has_guard(directives)
        identity = os.path.realpath(name) if os.path.isabs(name) else name
        if once or guarded:
            earlier = self._guarded_under.setdefault(identity, [])
            if any(self._branches[: len(branches)] == branches for branches in earlier):
                return
            earlier.append(list(self._branches))
        if self._open.count(identity) > 1:  # Twice round a cycle is enough for any guard, however it is written.
            return
        self._open.append(identity)
        if once:
            macro = f"AB_ONCE_{list(self._guarded_under).index(identity)}"
            yield f"#ifndef {macro}\n#define {macro}\n"
        yield line_directive(1, name)
        done, renumbering = 0, False
        for directive in directives[1:-1] if guarded else directives:
            replacement = self._replacement(directive, folders)
            renumbering |= replacement is not None
            # A `#line` in a branch that is not taken has no effect, so each later branch needs its own.
            if replacement is not None or (renumbering and directive[1].startswith(("el", "endif"))):
                yield text[done : directive.end() if replacement is None else directive.start()]
                yield replacement or ""
                done = directive.end()
                yield line_directive(text.count("\n", 0, done) + 1, name)
        yield text[done:]
        yield "#endif\n" * once
        self._open.pop()

    def _replacement(self, directive: re.Match[str], folders: list[str]) -> str | None:
        word = directive[1]
        if word.startswith(("el", "endif")):
            del self._branches[-1:]
        if word.startswith(("if", "el")):
            self._branches.append(next(self._numbers))
        if _is_pragma_once(directive):
            return ""
        header = _HEADER.fullmatch(directive[2]) if word == "include" else None
        if header is None:
            return None
        if header[2]:
            self._follow(header[2], self._search)
            return None
        candidates = _candidates(header[1], [*folders, *self._search])
        path = next(filter(os.path.isfile, candidates), None)
        text = None if path is None else self._files.read(path).text
        if path is None or text is None:
            for candidate in candidates:  # The compiler may know it. If not, the user is about to write it.
                self._files.read(candidate)
            return None
        self._inclusions += 1
        if self._inclusions > _MOST_INCLUSIONS:
            raise CompileError(
                f"the native source includes headers more than {_MOST_INCLUSIONS:,} times",
                code="native-file",
                hint="include a large library as <name.h>, with its folder in options=['-I...']",
            )
        return "".join(self._expand(text, path, [os.path.dirname(path)]))

    def _follow(self, header: str, folders: list[str]) -> None:
        """Note a header that the compiler will read from one of the user's folders, and all that it includes."""
        pending = [(header, folders)]
        while pending:
            path = next(filter(os.path.isfile, _candidates(*pending.pop())), None)
            if path is None or path in self._left_in_place:
                continue
            text = self._left_in_place[path] = self._files.read(path).text or ""
            for word, rest in _DIRECTIVE.findall(without_comments(text) + "\n"):
                if word == "include" and (inner := _HEADER.fullmatch(rest)):
                    beside = [os.path.dirname(path)] if inner[1] else []
                    pending.append((inner[1] or inner[2], [*beside, *self._search]))


def _candidates(header: str, folders: list[str]) -> list[str]:
    paths = [os.path.join(folder, header) for folder in folders]
    # Tidying `link/../x.h` by its spelling alone would name another file.
    return [
        os.path.join(os.path.realpath(p), name) if ".." in p else os.path.normpath(os.path.join(p, name))
        for p, name in map(os.path.split, paths)
    ]


def _is_pragma_once(directive: re.Match[str]) -> bool:
    return directive[1] == "pragma" and directive[2].strip() == "once"


def _has_guard(directives: list[re.Match[str]]) -> bool:
    """Whether the whole file is `#ifndef X`, `#define X`, and all up to the matching `#endif`."""
    if len(directives) < 3:
        return False
    first, second, *inner, last = directives
    if (first[1], second[1], last[1]) != ("ifndef", "define", "endif") or first[2].split() != second[2].split()[:1]:
        return False
    depth = 0
    for directive in inner:
        if not depth and directive[1].startswith(("el", "endif")):
            return False
        depth += directive[1].startswith("if") - (directive[1] == "endif")
    return not (first.string[: first.start()] + last.string[last.end() :]).strip()
