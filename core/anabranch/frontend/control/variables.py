"""The local variables of one inlined copy of a function."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeAlias

from anabranch.frontend.source.liveness import Liveness
from anabranch.frontend.values.joins import JoinLayout
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import Unusable

Variables: TypeAlias = dict[str, Symbolic]
Layouts: TypeAlias = dict[str, JoinLayout | Unusable]
"""For each variable that a loop carries, how it differs between iterations."""
LoopHistory: TypeAlias = dict[Hashable, tuple[int, Layouts]]
"""For each copy of a loop, how often it has been translated, and the layouts that it had the last time."""


class Locals:
    """The variables of one inlined copy of a function, and which of them are live."""

    def __init__(self, cx: Translator, liveness: Liveness, variables: Variables, loop_history: LoopHistory) -> None:
        self.cx = cx
        self.liveness = liveness
        self.variables = variables
        self.loop_history = loop_history
        """One history is shared by all the functions of a translation."""
        self.live = 0
        """The variables that the current statement, or one after it, may read."""
        self.retained = tuple(variables.values())
        """The values that more than a variable holds: the arguments, and the items of loops that are being unrolled."""
        self._arguments = len(self.retained)
        self.operands: list[Symbolic] = []
        """What the current statement has evaluated, and may still use though no variable holds it any more."""

    def holds(self, name: str, value: Symbolic) -> bool:
        return self.variables.get(name) is value

    def reachable_values(self) -> list[Symbolic]:
        """The `live_values`, but for arguments that no variable holds any more."""
        return self.live_values()[self._arguments :]

    def held(self, live: int, variables: Variables) -> list[Symbolic]:
        """All that may still be used, where these variables are live. A closure can reach what its callers hold."""
        callers = [value for frame in self.cx.frames[:-1] for value in frame.live_values()]
        return callers + self._own(live, variables)

    def live_values(self) -> list[Symbolic]:
        """All that the current statement, or a later one, may use."""
        return self._own(self.live, self.variables)

    def _own(self, live: int, variables: Variables) -> list[Symbolic]:
        return [*self.retained, *(variables[name] for name in self.liveness.names(live) if name in variables)]


def is_usable(variables: Variables, name: str) -> bool:
    """Whether a variable is assigned, and has one type."""
    return name in variables and not isinstance(variables[name], Unusable)
