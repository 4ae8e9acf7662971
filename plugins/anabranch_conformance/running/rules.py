"""What the runner knows of a collected test."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import pytest

from anabranch_conformance.areas import AREAS, Area, area_of

FOLDER = Path(__file__).resolve().parent.parent
DEVICE_PARAMETER = "_device_spec"


class Rule(NamedTuple):
    name: str
    """Such as "test_casts::test_view_keeps_the_bits[float32]": the same on every device."""
    spec: str
    """The device, as it was asked for."""
    area: Area


def rule_of(item: pytest.Item) -> Rule | None:
    """None for a test that takes no device, or is no part of the suite."""
    spec = getattr(getattr(item, "callspec", None), "params", {}).get(DEVICE_PARAMETER)
    if spec is None or item.path.resolve().parent != FOLDER:
        return None
    function, _, parameters = item.name.partition("[")
    rest = f"-{parameters[:-1]}-".replace(f"-{spec}-", "-", 1)[1:-1]
    return Rule(f"{item.path.stem}::{function}" + (f"[{rest}]" if rest else ""), spec, area_of(item.path.stem))


def put_in_order(items: list[pytest.Item]) -> dict[pytest.Item, Rule]:
    """Sorts the rules by area. Other tests keep their places."""
    rules = {item: rule for item in items if (rule := rule_of(item))}
    ordered = iter(sorted(rules, key=lambda item: AREAS.index(rules[item].area)))
    items[:] = [next(ordered) if item in rules else item for item in items]
    return rules
