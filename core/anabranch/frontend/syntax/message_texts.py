"""Turns the expressions that `print`, `assert` and `raise` show into pieces of a template."""

from __future__ import annotations

import ast
import re
import string

from anabranch.errors import CompileError
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.symbolic import Symbolic

_PERCENT_FIELD = re.compile(r"%([-+ #0]*)(\d*)(\.\d+)?[hlL]?(.?)", re.DOTALL)


class Wording:
    """The making of one template from the user's expressions."""

    def __init__(self, frame: Frame, template: Template) -> None:
        self.frame = frame
        self.template = template

    def text(self, node: ast.expr) -> str:
        """The piece that shows an expression, which may build a string with an f-string, `%`, `.format` or `+`."""
        match node:
            case ast.JoinedStr():
                return "".join([self.text(part) for part in node.values])
            case ast.FormattedValue():
                spec = self.constant_text(node.format_spec) if node.format_spec else ""
                conversion = "" if node.conversion < 0 else "!" + chr(node.conversion)
                return self.show(self.frame.evaluate(node.value), node.value, conversion, spec)
            case ast.BinOp(op=ast.Add()) if self._is_string(node):
                return self.text(node.left) + self.text(node.right)
            case ast.BinOp(ast.Constant(str(pattern)), ast.Mod()):
                return self._percent(node, pattern)
            case ast.Call(ast.Attribute(ast.Constant(str(pattern)), "format")):
                return self._format(node, pattern)
            case ast.Call(args=[argument]) if self._is_string(node):
                return self.text(argument)
        return self.show(self.frame.evaluate(node), node)

    def texts(self, nodes: list[ast.expr]) -> list[str]:
        """A piece for each argument of a call."""
        pieces = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                pieces += [self.show(item, node) for item in self.frame.items([node])]
            else:
                pieces.append(self.text(node))
        return pieces

    def constant_text(self, node: ast.expr) -> str:
        """The string that an expression gives while compiling."""
        count = len(self.template.values)
        text = self.text(node)
        if len(self.template.values) > count:
            raise self.frame.at(node).error(code="not-constant", message="this must be known while compiling")
        return text.format()

    def show(self, value: Symbolic, node: ast.expr, conversion: str = "!s", spec: str = "") -> str:
        """The piece that shows a value. `repr` differs from `str` only for strings, since numbers are shown bare."""
        self.template.spelling = self.frame.spelling(node)
        if conversion in ("!r", "!a") and isinstance(value.host, str):
            return self.template.constant((repr if conversion == "!r" else ascii)(value.host), "", spec)
        return value.format(self.frame.at(node), self.template, conversion and "!s", spec)

    def _is_string(self, node: ast.expr) -> bool:
        """Whether an expression is seen to be a string without translating it."""
        match node:
            case ast.JoinedStr() | ast.Constant(str()) | ast.BinOp(ast.Constant(str()), ast.Mod()):
                return True
            case ast.Call(ast.Attribute(ast.Constant(str()), "format")):
                return True
            case ast.Call(ast.Name("str"), [argument], []) if not isinstance(argument, ast.Starred):
                return self.frame.evaluate(node.func).host is str
            case ast.BinOp(left, ast.Add(), right):
                return self._is_string(right) or self._is_string(left)
        return False

    def _arguments(self, nodes: list[ast.expr]) -> list[tuple[Symbolic, ast.expr]]:
        return [(value, node) for node in nodes for value in self.frame.items([node], keep=True)]

    def _format(self, node: ast.Call, pattern: str) -> str:
        """The piece for `"...".format(...)`."""
        given = {str(number): argument for number, argument in enumerate(self._arguments(node.args))}
        given |= {str(keyword.arg): self._arguments([keyword.value])[0] for keyword in node.keywords}
        try:
            fields = list(string.Formatter().parse(pattern))
        except ValueError as error:
            raise self._refusal(node, str(error)) from None
        pieces, count = [], 0
        for literal, name, spec, conversion in fields:
            pieces.append(escape(literal))
            if name == "":
                name, count = str(count), count + 1
            if name is not None:
                if name not in given:
                    raise self._refusal(node, f"no argument is {{{name}}}")
                pieces.append(self.show(*given[name], f"!{conversion}" if conversion else "", spec or ""))
        return "".join(pieces)

    def _percent(self, node: ast.BinOp, pattern: str) -> str:
        """The piece for `"..." % values`."""
        if isinstance(node.right, ast.Tuple):
            given = self._arguments(node.right.elts)
        elif issubclass((value := self.frame.evaluate(node.right)).python_class, tuple):
            given = [(item, node.right) for item in self.frame.iterate(value, node.right)]
        else:
            given = [(value, node.right)]
        pieces, end = [], 0
        for field in _PERCENT_FIELD.finditer(pattern):
            pieces.append(escape(pattern[end : field.start()]))
            end = field.end()
            if field[0] != "%%" and not given:
                raise self._refusal(node, "there are more fields than values")
            pieces.append("%" if field[0] == "%%" else self._percent_field(*given.pop(0), *field.groups("")))
        if given:
            raise self._refusal(node, "there are more values than fields")
        return "".join(pieces) + escape(pattern[end:])

    def _percent_field(self, value: Symbolic, node: ast.expr, flags: str, width: str, precision: str, kind: str) -> str:
        if kind in ("s", "r", "a"):
            return self.show(value, node, f"!{kind}", ("<" if "-" in flags else ">") + width + precision)
        if kind not in tuple("diuoxXeEfFgG"):
            raise self._refusal(node, f"a kernel has no field `%{kind}`")
        if kind in "diu":
            value, kind = self.frame.at(node).frames[-1].invoke(int, [value]), "d"
        sign = "+" if "+" in flags else " " * (" " in flags)
        options = "<" * ("-" in flags) + sign + "#" * ("#" in flags) + "0" * ("0" in flags and "-" not in flags)
        return self.show(value, node, "", options + width + precision + kind)

    def _refusal(self, node: ast.expr, problem: str) -> CompileError:
        message = f"this cannot be formatted: {problem}"
        return self.frame.at(node).error(code="bad-call", message=message, hint="write an f-string")
