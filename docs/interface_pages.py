"""Rewrite the reference for plugins, interface*.md, from the docstrings of `anabranch.spi`.

    python docs/interface_pages.py

A page's sections are laid out by hand. In each, a pair of comments says which names are described between the two:

    <!-- begin docstrings: Backend, Binary -->
    <!-- end docstrings -->

`*` stands for every public name that the page has not asked for, so a new name needs no edit. A module's name, such as
`spi.driver`, stands for its own docstring. The source is only parsed, so every version of Python gives the same text.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import griffe

ROOT = Path(__file__).resolve().parents[1]
PAGES = {"interface.md": "spi", "interface-ir.md": "spi.ir", "interface-codegen.md": "spi.codegen"}
"""Each page, and the namespace that it describes. A name that two namespaces export is on the earlier page."""

_BLOCK = re.compile(r"(<!-- begin docstrings: (.*?) -->\n).*?(<!-- end docstrings -->)", re.S)
_LABELS = {"abstractmethod": "abstract", "classmethod": "class method"}

Names: TypeAlias = dict[str, griffe.Object]


class Reference:
    """The public names for plugins in one source tree, and the pages that describe them."""

    def __init__(self, root: Path = ROOT) -> None:
        self._docs = root / "docs"
        self._package = griffe.load("anabranch", search_paths=[root / "core"], allow_inspection=False)
        self._names: dict[str, Names] = {page: {} for page in PAGES}
        self._page_of: dict[str, str] = {}
        """The page of each public object, by the dotted path of its definition."""
        for page, namespace in PAGES.items():
            for name in map(str, self._find(namespace).exports or ()):
                self._add(page, name, self._find(f"{namespace}.{name}"))
        for name in self._find("spi.hooks").members:
            if name.startswith("anabranch_"):
                self._add("interface.md", name, self._find(f"spi.hooks.{name}"))

    def text(self, page: str) -> str:
        """The text that a page should have."""
        old, names = (self._docs / page).read_text(encoding="utf-8"), self._names[page]
        others = sorted(names.keys() - {name for block in _BLOCK.finditer(old) for name in _listed(block)})

        def entries(name: str) -> list[str]:
            if name == "*":
                return ["## Other names", *(self._entry(page, each) for each in others)] if others else []
            if name.startswith("spi."):  # A table in a module's docstring lists its files, which are not public.
                return [_docstring(self._find(name)).partition("\n\n|")[0]]
            if name not in names:
                raise SystemExit(f"{page} asks for {name}, which is not a public name of anabranch.{PAGES[page]}")
            return [self._entry(page, name)]

        def fill(block: re.Match[str]) -> str:
            body = "".join(f"{entry}\n\n" for name in _listed(block) for entry in entries(name))
            return f"{block[1]}\n{body}{block[3]}"

        return _BLOCK.sub(fill, old)

    def rewrite(self) -> None:
        """Bring every page up to date."""
        for page in PAGES:
            (self._docs / page).write_text(self.text(page), encoding="utf-8", newline="\n")

    def undocumented(self) -> Iterator[str]:
        """The public names and members that lack a docstring. A class's covers its constructor and its fields."""
        for name, value in (each for names in self._names.values() for each in names.items()):
            if not value.docstring:
                yield name
            for member in self._members(value) if isinstance(value, griffe.Class) else ():
                if not (member.docstring or member.name == "__init__" or _is_field(member)):
                    yield f"{name}.{member.name}"

    def _find(self, path: str) -> griffe.Object:
        found = _resolved(self._package)
        for part in path.split("."):
            found = _resolved(found.members[part])
        return found

    def _add(self, page: str, name: str, value: griffe.Object) -> None:
        if not value.is_module and self._page_of.setdefault(value.path, page) == page:
            self._names[page][name] = value

    def _public_bases(self, kind: griffe.Class) -> list[griffe.Class]:
        """The public classes from which a class inherits directly, or through private ones alone."""
        public = [base for base in kind.mro() if base.path in self._page_of]
        return [base for base in public if not any(base in other.mro() for other in public)]

    def _members(self, kind: griffe.Class) -> list[griffe.Object]:
        """The public members of a class and of its private bases, less bare overrides of a public base's."""
        bases = self._public_bases(kind)
        described = {each.path for base in bases for each in (base, *base.mro())}
        inherited = {name for base in bases for name in base.all_members} - {"__init__"}
        owners = [owner for owner in (kind, *kind.mro()) if owner.path not in described]
        members = {name: _resolved(each) for owner in reversed(owners) for name, each in owner.members.items()}
        shown = [
            each for name, each in members.items() if _is_public(each) and (each.docstring or name not in inherited)
        ]
        return sorted(shown, key=lambda each: each.name != "__init__")

    def _entry(self, page: str, name: str) -> str:
        """The section on one name."""
        value = self._names[page][name]
        if isinstance(value, griffe.Class):
            bases = ", ".join(self._link(page, base) for base in self._public_bases(value))
            items = [_item(name, member) for member in self._members(value)]
            gap = "\n\n" if any("\n\n" in item for item in items) else "\n"
            parts = [_docstring(value), bases and f"Inherits from {bases}.", gap.join(items)]
        else:
            declaration = _declaration(name, value)
            parts = [f"`{declaration}`" if declaration != name else "", _docstring(value)]
        return "\n\n".join(filter(None, [f"### `{name}`", *parts]))

    def _link(self, page: str, kind: griffe.Class) -> str:
        home = self._page_of[kind.path]
        return f"[`{kind.name}`]({home if home != page else ''}#{kind.name.lower()})"


def _listed(block: re.Match[str]) -> list[str]:
    return block[2].replace(",", " ").split()


def _resolved(member: griffe.Object | griffe.Alias) -> griffe.Object:
    return member.final_target if isinstance(member, griffe.Alias) else member


def _docstring(value: griffe.Object) -> str:
    return value.docstring.value if value.docstring else ""


def _is_public(member: griffe.Object) -> bool:
    """Whether a member has a public name, or is a written constructor or a special method with a docstring."""
    if member.name == "__init__":
        return bool(member.lineno) and not _inherits(member.parent, "Enum")
    return not member.name.startswith("_") or (member.name.endswith("__") and bool(member.docstring))


def _is_field(member: griffe.Object) -> bool:
    """Whether it is a field of a record, or a member of an enum."""
    owner = member.parent
    if owner is None or not member.is_attribute or "property" in member.labels:
        return False
    return "dataclass" in owner.labels or _inherits(owner, "NamedTuple") or _is_enum_member(member)


def _is_enum_member(member: griffe.Object) -> bool:
    return _inherits(member.parent, "Enum") and "class-attribute" in member.labels


def _inherits(kind: griffe.Object | None, base_name: str) -> bool:
    return isinstance(kind, griffe.Class) and any(str(base).endswith(base_name) for base in kind.bases)


def _item(class_name: str, member: griffe.Object) -> str:
    """A member as an item of a list. A method's docstring begins on a line of its own."""
    head = f"`{_declaration(class_name if member.name == '__init__' else member.name, member)}`"
    head += "".join(f" *({word})*" for label, word in _LABELS.items() if label in member.labels)
    text = ("<br>\n" if member.is_function else " — ").join(filter(None, [head, _docstring(member)]))
    return "-   " + textwrap.indent(text, "    ").lstrip()


def _declaration(name: str, value: griffe.Object) -> str:
    """A function's signature; a type alias's definition; or an attribute's type, and its value if that is plain."""
    if isinstance(value, griffe.Function):
        return value.signature(name=name).removesuffix(" -> None")
    assert isinstance(value, griffe.Attribute)
    if str(value.annotation) == "TypeAlias":
        return f"{name} = {value.value}"
    return name + f": {value.annotation}" * bool(value.annotation) + f" = {value.value}" * _has_plain_value(value)


def _has_plain_value(attribute: griffe.Attribute) -> bool:
    """Whether it is a constant or a default made of literals alone, and not a value that a constructor assigns."""
    is_assigned = attribute.labels == {"instance-attribute"} and not _is_field(attribute)
    if attribute.value is None or is_assigned or _is_enum_member(attribute):
        return False
    return not any(isinstance(node, ast.Name) for node in ast.walk(ast.parse(str(attribute.value))))


if __name__ == "__main__":
    Reference().rewrite()
