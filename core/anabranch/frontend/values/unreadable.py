"""The contents of variables that it is an error to read."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.errors import CompileError
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator


class Unreadable(Symbolic):
    """The content of a variable that an expression may not read."""

    def refusal(self, cx: Translator, name: str) -> CompileError:
        """The error for reading the variable of that name."""
        raise NotImplementedError


class Unusable(Unreadable):
    """A variable that paths left in states that cannot be unified."""

    def __init__(self, cause: CompileError | None = None) -> None:
        self.cause = cause
        """The error from unifying them, or None if the variable is unassigned on some path."""

    def refusal(self, cx: Translator, name: str) -> CompileError:
        if self.cause is None:
            return cx.error(
                code="maybe-unassigned",
                message=f"`{name}` may not have been assigned here",
                hint=f"give `{name}` a value before the branch or loop that sets it",
            )
        error = cx.error(self.cause.code, f"`{name}` has no single type here: {self.cause.message}", self.cause.hint)
        if self.cause.location is not None:
            error.related.insert(0, ("the paths meet after", self.cause.location))
        return error


UNASSIGNED = Unusable()


class Keywords(Unreadable):
    """A helper's `**` parameter, which can only be passed on."""

    is_reference = True

    def __init__(self, items: Named) -> None:
        self.items = items

    def refusal(self, cx: Translator, name: str) -> CompileError:
        return cx.error(code="unsupported-syntax", message=f"`{name}` can only be passed on, as `**{name}`")

    @property
    def parts(self) -> Sequence[Symbolic]:
        return tuple(self.items.values())

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return Keywords(dict(zip(self.items, parts, strict=True)))
