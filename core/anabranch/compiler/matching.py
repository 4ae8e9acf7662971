"""Finds a function's syntax tree in a text, and proves that it is what the function was compiled from.

The text may have been edited since, or may only share a file name. So each candidate is compiled again, and
compared with the function's own code.
"""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import threading
import warnings
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TypeAlias

from anabranch.compiler.texts import Lines

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda

_SILENCING = threading.Lock()
# How a method is called depends on whether its owner was imported, which the function's own text does not show.
_CALL_PLUMBING = frozenset({"PUSH_NULL", "EXTENDED_ARG"})
_NAMING = frozenset({*dis.hasname, *dis.haslocal, *dis.hasfree})
_OPERATORS = ("BINARY_", "COMPARE_", "UNARY_", "IS_OP", "CONTAINS_OP")


def find(function: FunctionType, lines: Lines) -> FunctionNode | None:
    code = function.__code__
    if code.co_firstlineno > len(lines):
        return None
    with _SILENCING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has already shown the warnings about this text
        return next((node for node in _nodes(code, lines) if _compiles_to(node, function)), None)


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


def _compiles_to(node: FunctionNode, function: FunctionType) -> bool:
    code = function.__code__
    try:
        again = _compile(node, function)
    except SyntaxError:
        return False
    if _parameters(again) != _parameters(code):
        return False
    if _essence(again) == _essence(code):
        return True
    if any(name.startswith("@py") for name in (*code.co_names, *code.co_varnames)):  # pytest rewrote the asserts
        asserts = [inner for inner in ast.walk(node) if isinstance(inner, ast.Assert)]
        skipped = {line for inner in asserts for line in range(inner.lineno, (inner.end_lineno or 0) + 1)}
        return _operands(again, skipped) == _operands(code, skipped)
    return _steps(again) == _steps(code)


def _compile(node: FunctionNode, function: FunctionType) -> CodeType:
    """Compile the node inside a function that binds its free variables, in a module that has its imports."""
    code = function.__code__
    modules = [name for name in code.co_names if isinstance(function.__globals__.get(name), ModuleType)]
    imports = "".join(f"import {name}\n" for name in modules if name.isidentifier())
    own_name = "" if code.co_name in (*code.co_freevars, "<lambda>") else f"global {code.co_name}"
    module = ast.parse(f"{imports}def outer({', '.join(code.co_freevars)}):\n {own_name or 'pass'}")
    outer = module.body[-1]
    assert isinstance(outer, ast.FunctionDef)
    outer.body.append(ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else _bare(node))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    return _last_code(_last_code(compiled))


def _bare(node: ast.FunctionDef) -> ast.FunctionDef:
    """Without what Python evaluates outside the function."""
    bare = copy.copy(node)
    bare.decorator_list = []
    vars(bare)["type_params"] = []
    return bare


def _last_code(code: CodeType) -> CodeType:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]


def _parameters(code: CodeType) -> Hashable:
    named = code.co_argcount + code.co_kwonlyargcount
    return code.co_argcount, code.co_posonlyargcount, tuple(map(_unmangled, code.co_varnames[:named]))


def _essence(code: CodeType) -> Hashable:
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, tuple(map(_constant, code.co_consts))


def _constant(value: object) -> Hashable:
    if isinstance(value, CodeType):
        return value.co_name
    return value if isinstance(value, frozenset) else repr(value)


def _unmangled(name: object) -> object:
    """`__x` for `_Class__x`, which is what Python calls it inside a class."""
    return name[name.index("__") :] if isinstance(name, str) and name.startswith("_") and "__" in name else name


def _operand(instruction: dis.Instruction) -> Hashable:
    if instruction.opcode in _NAMING:
        return _unmangled(instruction.argval)
    if instruction.opcode in dis.hasconst:
        return _constant(instruction.argval)
    return None if instruction.opcode in dis.hasjrel else instruction.arg


def _steps(code: CodeType) -> list[Hashable]:
    """The instructions, less what depends on the code around the function. Positions stand in for jump targets."""
    return [
        (step.opname, _operand(step), None if "CALL" in step.opname else step.positions)
        if step.opname not in ("LOAD_METHOD", "LOAD_ATTR", "KW_NAMES")
        else _operand(step)
        for step in dis.get_instructions(code)
        if step.opname not in _CALL_PLUMBING and step.positions and step.positions.end_col_offset != 0
    ]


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
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            found.update((_unmangled(name), place.lineno) for name in names)
        elif step.opcode in dis.hasconst and step.argval is not None:
            found.add((_constant(step.argval), place))
    return found
