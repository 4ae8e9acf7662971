"""Finds a function's syntax tree in a text, and proves that it is what the function was compiled from.

The text may have been edited since, or may only share a file name. So each candidate is compiled again, and
compared with the function's own code.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import itertools
import math
import sys
import threading
import warnings
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TypeAlias

from anabranch.frontend.source.texts import Lines
from anabranch.spi import interrupt_safe

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda

_SILENCING = interrupt_safe(threading.Lock())
_NAMING = frozenset({*dis.hasname, *dis.haslocal, *dis.hasfree})
_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.arg: "arg", ast.Attribute: "attr"}
_ROUNDING = 4 * sys.float_info.epsilon
_OPERATORS = ("BINARY_", "COMPARE_", "UNARY_", "IS_OP", "CONTAINS_OP")


def find(function: FunctionType, lines: Lines) -> FunctionNode | None:
    """The function's node, if these lines are what it was compiled from."""
    code = function.__code__
    if code.co_firstlineno > len(lines):
        return None
    with silenced():
        nodes = (mangled(node, code.co_qualname) for node in _nodes(code, lines))
        return next((node for node in nodes if _compiles_to(node, function)), None)


def find_reprinted(function: FunctionType, lines: Lines) -> FunctionNode | None:
    """The node of a function that was compiled from `ast.unparse` of itself, and so lost its lines and its class."""
    code = function.__code__
    with silenced():
        for node in (inner for statement in _parse("".join(lines)) for inner in ast.walk(statement)):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                reprinted = ast.parse(ast.unparse(mangled(node, code.co_qualname))).body[0]
                if isinstance(reprinted, ast.FunctionDef) and _compiles_to(reprinted, function):
                    return node
    return None


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Hide warnings while text is parsed again, since Python has already shown them."""
    with _SILENCING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _nodes(code: CodeType, lines: Lines) -> Iterator[FunctionNode]:
    """Functions that start on the right line. The whole file is parsed only if the indented block is not enough."""
    if code.co_name != "<lambda>":
        for node in _parse(_block(code, lines)):
            node = node.body[0] if isinstance(node, ast.If) else node
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                yield node
    for statement in _parse("".join(lines)):
        for inner in ast.walk(statement):
            if isinstance(inner, FunctionNode) and getattr(inner, "name", "<lambda>") == code.co_name:
                first = min(part.lineno for part in (inner, *getattr(inner, "decorator_list", ())))
                if first == code.co_firstlineno:
                    yield inner


def _block(code: CodeType, lines: Lines) -> str:
    """The function's lines, padded so that they keep their numbers and columns."""
    start = code.co_firstlineno - 1
    indent = _indent(lines[start])
    end = max((line for _, _, line in code.co_lines() if line), default=start + 1)
    while end < len(lines) and (_indent(lines[end]) > indent or lines[end].lstrip()[:1] in ("", "#")):
        end += 1
    padding = "\n" * (start - 1) + "if 1:\n" if indent else "\n" * start
    return padding + "".join(lines[start:end])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parse(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text.removeprefix("\ufeff")).body
    except (SyntaxError, ValueError):
        return []


def mangled(node: FunctionNode, qualname: str) -> FunctionNode:
    """The node with each `__name` spelled `_Class__name`, as Python does anywhere inside a class."""
    path = qualname.split(".")
    classes = [outer for outer, inner in itertools.pairwise(path) if "<locals>" not in (outer, inner)]
    if not classes or not classes[-1].strip("_"):
        return node
    for inner in ast.walk(node):
        field = _NAME_FIELDS.get(type(inner))
        if field and (name := getattr(inner, field)).startswith("__") and not name.endswith("__"):
            setattr(inner, field, f"_{classes[-1].lstrip('_')}{name}")
    return node


def _compiles_to(node: FunctionNode, function: FunctionType) -> bool:
    code = function.__code__
    modules = [name for name in code.co_names if isinstance(function.__globals__.get(name), ModuleType)]
    try:
        if _same_code(_compile(node, code, modules), code):
            return True
        again = _compile(node, code, _maybe_imported(code))
    except SyntaxError:
        return False
    if not any(name.startswith("@py") for name in (*code.co_names, *code.co_varnames)):
        return _same_code(again, code)
    # pytest has rewritten the asserts, so only the other lines can be compared.
    asserts = [inner for inner in ast.walk(node) if isinstance(inner, ast.Assert)]
    skipped = {line for inner in asserts for line in range(inner.lineno, (inner.end_lineno or 0) + 1)}
    return _parameters(again) == _parameters(code) and _operands(again, skipped) == _operands(code, skipped)


def _maybe_imported(code: CodeType) -> set[str]:
    """The names that the function's module may have imported.

    Python compiles `name.f()` as a method call unless the module imports `name`, so the code shows which it did.
    """
    names = {*code.co_names, *code.co_varnames, *code.co_freevars}
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG" or step.is_jump_target]
    for owner, step in itertools.pairwise(steps):
        flagged = sys.version_info >= (3, 12) and step.opname == "LOAD_ATTR" and (step.arg or 0) & 1
        if (flagged or step.opname == "LOAD_METHOD") and not step.is_jump_target and owner.opname != "LOAD_ATTR":
            names.difference_update(_names(owner)[-1:])
    return names


def _compile(node: FunctionNode, code: CodeType, imported: Iterable[str]) -> CodeType:
    """Compile the node inside a function that binds its free variables, in a module that has its imports."""
    imports = "".join(f"import {name}\n" for name in imported if name.isidentifier())
    own_name = "" if code.co_name in (*code.co_freevars, "<lambda>") else f"global {code.co_name}"
    module = ast.parse(f"{imports}def outer({', '.join(code.co_freevars)}):\n {own_name or 'pass'}")
    outer = module.body[-1]
    assert isinstance(outer, ast.FunctionDef)
    outer.body.append(ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else _bare(node))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    return _last_code(_last_code(compiled))


def _bare(node: ast.FunctionDef) -> ast.FunctionDef:
    """A copy without decorators and type parameters, which Python evaluates outside the function."""
    bare = copy.copy(node)
    bare.decorator_list = []
    vars(bare)["type_params"] = []
    return bare


def _last_code(code: CodeType) -> CodeType:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]


def _parameters(code: CodeType) -> Hashable:
    named = code.co_argcount + code.co_kwonlyargcount
    return code.co_argcount, code.co_posonlyargcount, code.co_varnames[:named]


def _same_code(a: CodeType, b: CodeType) -> bool:
    if _outline(a) != _outline(b):
        return False
    if a.co_code == b.co_code and [*map(_constant, a.co_consts)] == [*map(_constant, b.co_consts)]:
        return True
    return _same_constant(_steps(a), _steps(b))


def _steps(code: CodeType) -> tuple[object, ...]:
    """The instructions, each with its constant in place, since floats that were flushed to zero share one number."""
    return tuple(
        (step.opcode, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.arg)
        for step in dis.get_instructions(code)
    )


def _outline(code: CodeType) -> Hashable:
    return len(code.co_code), _parameters(code), code.co_names, code.co_varnames, code.co_freevars


def _same_constant(a: object, b: object) -> bool:
    """Whether two constants match, allowing for the floating-point mode in which Python read and folded each."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same_constant, a, b))
    if isinstance(a, float) and isinstance(b, float) and a != b and not math.isnan(a):
        return math.isclose(a, b, rel_tol=_ROUNDING) or (0 in (a, b) and abs(a - b) < sys.float_info.min)
    return _constant(a) == _constant(b)


def _constant(value: object) -> Hashable:
    if isinstance(value, CodeType):
        return value.co_name
    return value if isinstance(value, frozenset) else repr(value)


def _names(step: dis.Instruction) -> tuple[str, ...]:
    if step.opcode not in _NAMING:
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _operands(code: CodeType, skipped: set[int]) -> set[Hashable]:
    """The names, constants and operators outside some lines, each with its place."""
    found: set[Hashable] = set()
    for step in dis.get_instructions(code):
        place = step.positions
        if place is None or not place.end_col_offset or place.lineno in skipped:
            continue
        if step.opname.startswith(_OPERATORS):
            found.add((step.opname, step.argrepr, place))
        elif step.opcode in _NAMING:
            found.update((name, place.lineno) for name in _names(step))
        elif step.opcode in dis.hasconst and step.argval is not None:
            found.add((_constant(step.argval), place))
    return found
