"""Fills in a dialect's templates, with parentheses wherever precedence could matter."""

from __future__ import annotations

import re

_OPERAND = re.compile(r"\{(\d)\}")
_INNERMOST = re.compile(r"[(\[][^()\[\]]*[)\]]")


def fill(template: str, *operands: str, **words: str) -> str:
    """Return the template with expressions in place of `{0}`, `{1}` and so on, and plain words in place of `{name}`."""
    for name, word in words.items():
        template = template.replace(f"{{{name}}}", word)

    def operand(match: re.Match[str]) -> str:
        before, after = template[: match.start()], template[match.end() :]
        stands_alone = before.endswith(("(", "[", ", ")) and after.startswith((")", "]", ","))
        text = operands[int(match[1])]
        return text if stands_alone else grouped(text)

    return _OPERAND.sub(operand, template)


def grouped(expression: str) -> str:
    """Return the expression, in parentheses if an operand needs them. A binary operator is known by its spaces."""
    outline, removed = expression, 1
    while removed and " " in outline:
        outline, removed = _INNERMOST.subn("", outline)
    return f"({expression})" if " " in outline or expression.startswith(("-", "!")) else expression
