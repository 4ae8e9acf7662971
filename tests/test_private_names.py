"""A name that begins with an underscore is used only by the module that defines it."""

import ast
from pathlib import Path

PROJECT = Path(__file__).parents[1]
OF_NAMED_TUPLES = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
ALLOWED = {
    # The suite ships with the core, and tests drivers that the public interface keeps from users.
    "plugins/anabranch_conformance/support/internals.py": {"_philox", "_state", "_view"},
    # Stored pickles name it in the package.
    "core/anabranch/runtime/arrays/__init__.py": {"_unpickle"},
    # These are llvmlite's, PyOpenCL's and pytest's, and only spelled like names of ours.
    "backends/anabranch_cpu/forking.py": {"_lock"},
    "backends/anabranch_opencl/pyopencl_internals.py": {"_build"},
    "plugins/anabranch_conformance/runner/worker.py": {"_file"},
}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in OF_NAMED_TUPLES


def defined(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                yield name


def used(tree):
    """Subclasses may use the private names of their bases, through `self`, `cls` and `super()`."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self" | "cls") | ast.Call(ast.Name("super"))):
                pass
            case ast.Attribute(_, name):
                yield node.lineno, name
            case ast.ImportFrom(_, names):
                yield from ((node.lineno, each.name) for each in names)


def trespasses(sources):
    trees = {path: ast.parse(text) for path, text in sources.items()}
    own = {path: set(filter(is_private, defined(tree))) for path, tree in trees.items()}
    ours = set().union(*own.values())
    return [
        f"{path}:{line}: {name}"
        for path, tree in trees.items()
        for line, name in used(tree)
        if name in ours and name not in own[path] | ALLOWED.get(path, set())
    ]


def test_no_module_uses_the_private_names_of_another():
    files = [path for folder in ("core", "backends", "plugins") for path in (PROJECT / folder).rglob("*.py")]
    sources = {path.relative_to(PROJECT).as_posix(): path.read_text(encoding="utf-8") for path in files}
    assert len(sources) > 100
    assert trespasses(sources) == []


def test_a_trespass_is_noticed():
    owner = "class A:\n    def __init__(self):\n        self._mine = 1\ndef _helper(a):\n    return a._mine"
    other = "from owner import _helper\nprint(a._mine, sys._getframe())"
    assert trespasses({"owner.py": owner, "other.py": other}) == ["other.py:1: _helper", "other.py:2: _mine"]
