"""A generated kernel with its launches."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from anabranch_conformance.comparing import Case, Setting
from anabranch_conformance.fuzzer.grammar.tree import SourceNode

Shape = tuple[int, ...]
_PARAMETERS = "PARAMETERS"


@dataclass(frozen=True)
class LaunchInputs:
    """The grid and the arguments of one launch."""

    grid: Shape
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class GeneratedKernel:
    """A kernel's source as a tree, and its launches.

    Compiling costs more than running, so a kernel is launched a few times, on other grids and scalars.
    """

    tree: SourceNode
    """The source, in which the word PARAMETERS stands for those arguments that the text mentions."""
    launches: tuple[LaunchInputs, ...]
    group: Shape | None
    features: Counter[str]
    """How often each production was used."""
    setting: Setting = field(default_factory=Setting)
    float_type: str | None = None
    tolerance: float = 0.0

    def cases(self) -> list[Case]:
        """Returns a case for each launch."""
        text = textwrap.dedent(str(self.tree)) + "\n"
        names = mentioned(self.launches[0].arguments, text[text.index(_PARAMETERS) :])
        source = text.replace(_PARAMETERS, ", ".join(names))
        options = self.group, self.setting, self.float_type, self.tolerance
        return [
            Case(source, each.grid, {name: each.arguments[name] for name in names}, *options) for each in self.launches
        ]


def mentioned(names: Iterable[str], text: str) -> list[str]:
    """Returns those of the names that occur in `text` as words."""
    words = set(re.findall(r"\w+", text))
    return [name for name in names if name in words]
