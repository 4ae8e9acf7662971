"""Stores a function as its lines of text, and rebuilds it from them.

A rebuilt function has the stored syntax tree for the front end to read, but no bytecode of it: its code is a fixed stub
with the same parameters. So nothing can run the stored text, even by mistake.
"""

from __future__ import annotations

import ast
from types import CodeType, FunctionType
from typing import Any, NoReturn

from anabranch.errors import ModuleError
from anabranch.frontend import Definition, ast_recovery, attach, definition_of
from anabranch.modules import symbols
from anabranch.modules.fields import Fields, require
from anabranch.modules.mentions import SCOPES, mentions_of

ON_HOST = "<on the host>"
"""The global that the stub hands its arguments to. No source can spell it."""

_MOST_CHARACTERS = 2 << 20
_LAST_LINE = 1 << 24


def describe(function: FunctionType) -> dict[str, Any]:
    """The fields of a function's record that hold its text and its place."""
    definition = definition_of(function, may_yield=True)
    node = definition.node
    return {
        "qualified_name": function.__code__.co_qualname,
        "file": definition.filename,
        "line": node.lineno,
        "lines": [line.removeprefix("\ufeff").rstrip("\r\n") for line in definition.own_lines],
        "start": node.col_offset,
        "end": node.end_col_offset,
    }


def rebuild(record: Fields) -> FunctionType:
    """The function of a record, still without its globals and defaults."""
    name, qualname, filename = record.text("name"), record.text("qualified_name"), record.text("file")
    lines, first = record.list_of("lines", str), record.number("line", 1, _LAST_LINE)
    require(0 < sum(map(len, lines)) <= _MOST_CHARACTERS, "it has no text, or more than 2 Mi characters")
    require(not any("\n" in line or "\r" in line for line in lines), "one of its lines holds a line break")
    with ast_recovery.silenced():
        node = ast_recovery.mangled(_parse(lines, first, record.number("start"), record.number("end")), qualname)
        _check_syntax(node)
    for inner in list(ast.walk(node))[1:]:
        _hide_special_names(inner)
    definition = Definition(node, filename, lines, first)
    special = mentions_of(definition).special
    require(special is None, f"it uses the special name `{special}`")

    def refuse(*_args: object) -> NoReturn:
        message = f"`{name}` was loaded as the source of a kernel, and cannot be run as Python"
        raise ModuleError(message, code="not-runnable", hint="launch the kernel, as in kernel[n](...)")

    code = _stub(node.args).replace(co_name=name, co_qualname=qualname, co_filename=filename, co_firstlineno=first)
    function = FunctionType(code, {"__name__": "anabranch_stored", ON_HOST: refuse})
    attach(function, definition)
    return function


def _hide_special_names(node: ast.AST) -> None:
    """Make the special names in a nested scope fail where they are used. Version 1 did not look for them there."""
    for inner in ast.walk(node) if isinstance(node, SCOPES) else ():
        if isinstance(inner, ast.Attribute) and symbols.is_special(inner.attr, is_outer=False):
            inner.attr = "<special>"
        elif isinstance(inner, ast.Name) and inner.id.startswith("__") and symbols.is_special(inner.id):
            inner.id = "<special>"


def _parse(lines: list[str], first: int, start: int, end: int) -> ast_recovery.FunctionNode:
    """The tree, with the lines and columns that it had in its file. Columns count bytes."""
    encoded = [line.encode() for line in lines]
    encoded[-1] = encoded[-1][:end]
    text = b"\n".join(encoded)
    if text.startswith(b"lambda", start):
        wrapped = b"(\n" + b" " * start + text[start:] + b"\n)"
    else:
        wrapped = (b"if 1:\n" if start else b"\n") + text
    statements = ast.parse(wrapped.decode()).body
    if len(statements) == 1 and isinstance(statements[0], ast.If) and not statements[0].orelse:
        statements = statements[0].body
    found = [statement.value if isinstance(statement, ast.Expr) else statement for statement in statements]
    if len(found) != 1 or not isinstance(found[0], ast_recovery.FunctionNode):
        raise ValueError("its text is not one function")
    node = found[0]
    require((node.lineno, node.end_lineno) == (2, len(lines) + 1), "its text is not one function")
    return ast.increment_lineno(node, first - 2)


def _check_syntax(node: ast_recovery.FunctionNode) -> None:
    """Refuse what the parser lets through, such as a `break` outside a loop. The code that this makes is dropped."""
    shared = {name for inner in ast.walk(node) if isinstance(inner, ast.Nonlocal) for name in inner.names}
    module = ast.parse(f"def outer({', '.join(shared)}): pass")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node]
    compile(module, "<stored>", "exec", dont_inherit=True)


def _stub(declared: ast.arguments) -> CodeType:
    """The code that a rebuilt function runs. Of the stored text, only the names of the parameters get into it."""

    def bare(parameters: list[ast.arg]) -> list[ast.arg]:
        return [ast.arg(parameter.arg) for parameter in parameters]

    parameters = ast.arguments(
        posonlyargs=bare(declared.posonlyargs),
        args=bare(declared.args),
        vararg=ast.arg(declared.vararg.arg) if declared.vararg else None,
        kwonlyargs=bare(declared.kwonlyargs),
        kw_defaults=[None] * len(declared.kwonlyargs),
        kwarg=ast.arg(declared.kwarg.arg) if declared.kwarg else None,
        defaults=[],
    )
    passed: list[ast.expr] = [ast.Name(given.arg, ast.Load()) for given in (*declared.posonlyargs, *declared.args)]
    stub = ast.Expression(ast.Lambda(parameters, ast.Call(ast.Name(ON_HOST, ast.Load()), passed, [])))
    holder = compile(ast.fix_missing_locations(stub), "<stored>", "eval", dont_inherit=True)
    return next(constant for constant in holder.co_consts if isinstance(constant, CodeType))
