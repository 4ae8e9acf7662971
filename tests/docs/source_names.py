"""Finds the paths and dotted names of the source that a page puts in backticks, and says which do not exist.

| Form | Must be |
|---|---|
| `runtime/arrays/`, `hazards.py` | The end of the path of a folder or a file in the repository |
| `hazards.py::AccessMap.write` | Such a file, and a name that it defines |
| `anabranch.spi.ir`, `codegen.prepare`, `Backend.compile` | A module or a class, and names inside it |

A dotted name may also begin with a variable, as `value.bounds` does, and is then passed over. If a module has that
variable's name, as with `kernel.body`, either the module or some class must have the attribute.
"""

import functools
import re

import griffe
from manual_pages import ROOT

_FOLDERS = (".ci", "backends", "core", "docs", "plugins", "tests")
_FILE = r"[\w-]+\.(?:py|c|ll|md|toml|ini|txt|yml)"
_PATH = re.compile(rf"(\.?[A-Za-z_][\w-]+/[\w./-]*|{_FILE})(?:::([\w.]+)(?:\[.*\])?)?")
_DOTTED = re.compile(r"(\w+(?:\.\w+)+)(?:\(.*\))?")


@functools.cache
def _paths():
    """Each file and folder, by its path from the root with a slash in front. A folder is also there with one behind."""
    found = [*ROOT.iterdir(), *(path for folder in _FOLDERS for path in (ROOT / folder).rglob("*"))]
    files = {
        f"/{path.relative_to(ROOT).as_posix()}": path for path in found if path.is_file() and path.suffix != ".pyc"
    }
    folders = {text[: slash.start()] for text in files for slash in re.finditer("/", text)}
    return files | {folder + end: None for folder in folders for end in ("", "/")}


@functools.cache
def _owners():
    """The modules and classes with which a dotted name may begin, by their bare names."""
    loader = griffe.GriffeLoader(
        search_paths=[ROOT / each for each in ("core", "backends", "backends/webgpu", "plugins")],
        allow_inspection=False,
    )
    pending = [loader.load(path.name) for folder in loader.finder.search_paths for path in folder.glob("anabranch*")]
    owners = {"ab": [loader.modules_collection["anabranch"]]}
    for each in pending:
        owners.setdefault(each.name, []).append(each)
        pending += [one for one in each.members.values() if not one.is_alias and (one.is_module or one.is_class)]
    return owners


def _has(owner, names):
    try:
        functools.reduce(lambda found, name: found.all_members[name], names, owner)
    except (KeyError, griffe.AliasResolutionError):
        return False
    return True


def _exists(word):
    if match := _PATH.fullmatch(word):
        files = [path for text, path in _paths().items() if text.endswith(f"/{match[1]}")]
        if not match[2]:
            return bool(files)
        modules = (griffe.visit(path.stem, path, path.read_text(encoding="utf-8")) for path in files if path)
        first, *rest = match[2].split(".")
        defined = [module[first] for module in modules if first in module.members]
        return any(_has(each, rest) for each in defined if not each.is_alias)
    if match := _DOTTED.fullmatch(word):
        first, *rest = match[1].split(".")
        owners = _owners().get(first, [])
        classes = (each for named in _owners().values() for each in named if each.is_class)
        may_be_variable = any(owner.is_module and not owner.is_init_module for owner in owners)
        if may_be_variable and any(rest[0] in each.members for each in classes):
            return True
        if owners or first[0].isupper() or first.startswith("anabranch"):
            return any(_has(owner, rest) for owner in owners)
    return True


def missing_names(text):
    """The words in backticks, outside fenced blocks, that look like names in the source but are not."""
    spans = re.findall(r"`([^`]+)`", re.sub(r"(?ms)^```.*?^```$", "", text))
    return [word for span in spans for word in span.split() if not _exists(word)]
