"""Finds the files of rules, and turns the tests that pytest collects from them into named, ordered rules."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import pytest

from anabranch_conformance.runner.areas import AREAS, Area, area_of

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent
_RULES_FOLDER = PACKAGE_FOLDER / "rules"
DEVICE_PARAMETER = "_device_spec"
"""The pytest parameter that holds the name of a rule's device."""


class Rule(NamedTuple):
    """One test of the suite, with its parameters, on one device."""

    name: str
    """The name in the report, such as "test_casts::test_view_keeps_the_bits[float32]".

    It is the same on every device.
    """
    spec: str
    """The device, as it was asked for."""
    area: Area
    device_at: int = 0
    """How many characters of its parameters come before the device, in pytest's name for it."""

    def name_with(self, device: str) -> str:
        """Returns the name as pytest has it, with the device among the parameters."""
        function, _, rest = self.name.removesuffix("]").partition("[")
        parts = rest[: self.device_at].removesuffix("-"), device, rest[self.device_at :]
        return f"{function}[{'-'.join(filter(None, parts))}]"


def rule_files() -> dict[str, Path]:
    """Returns the files of rules by their names, such as "test_casts", in alphabetical order."""
    return dict(sorted((path.stem, path) for path in _RULES_FOLDER.glob("*/test_*.py")))


def is_in_rules_folder(path: Path) -> bool:
    return path.resolve().is_relative_to(_RULES_FOLDER)


def collector_for(path: Path, parent: pytest.Collector) -> pytest.Module:
    """Returns pytest's node for a file of rules, made as if the file lay directly in the package.

    A rule's folder is no part of its name, so neither `-k` nor `--deselect` may see it. The exception is a file that
    was reached by its path: its id stays a path, which can be given to pytest again.
    """
    while isinstance(parent.parent, pytest.Collector) and is_in_rules_folder(parent.path):
        parent = parent.parent
    root = parent.config.rootpath
    if not path.is_relative_to(root):  # Left alone, pytest would drop the file from the id.
        nodeid = path.name
    else:
        nodeid = (path.parents[2] / path.name if parent.config.option.pyargs else path).relative_to(root).as_posix()
    module: pytest.Module = pytest.Module.from_parent(parent, path=path, name=path.name, nodeid=nodeid)
    return module


def rule_of(item: pytest.Item) -> Rule | None:
    """Returns the rule that an item is, or None for a test that takes no device or is no part of the suite."""
    spec = getattr(getattr(item, "callspec", None), "params", {}).get(DEVICE_PARAMETER)
    if spec is None or not is_in_rules_folder(item.path):
        return None
    function, _, parameters = item.name.partition("[")
    dashed = f"-{parameters[:-1]}-"
    rest = dashed.replace(f"-{spec}-", "-", 1)[1:-1]
    name = f"{item.path.stem}::{function}" + (f"[{rest}]" if rest else "")
    return Rule(name, spec, area_of(item.path.stem), max(dashed.find(f"-{spec}-"), 0))


def put_in_order(items: list[pytest.Item]) -> dict[pytest.Item, Rule]:
    """Sorts the rules among `items` by area, and returns the rule of each. Other tests keep their places."""
    rules = {item: rule for item in items if (rule := rule_of(item))}
    ordered = iter(sorted(rules, key=lambda item: AREAS.index(rules[item].area)))
    items[:] = [next(ordered) if item in rules else item for item in items]
    return rules
