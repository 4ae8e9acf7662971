"""The areas of the suite, in order of dependence, and the files of rules in each."""

from __future__ import annotations

from typing import NamedTuple


class Area(NamedTuple):
    """A group of files of rules, which has one row in the report."""

    name: str
    files: tuple[str, ...]
    """The names of its files. Each stands for `test_NAME.py` and for every `test_NAME_*.py`."""
    basic: bool = False
    """Whether all later areas depend on it, and so are not run once it has failed."""


AREAS = (
    Area("the device", ("device",), basic=True),
    Area("memory and copies", ("memory",), basic=True),
    Area("queues and marks", ("queues",), basic=True),
    Area("first kernels", ("first_kernels",), basic=True),
    Area("capabilities", ("capabilities",)),
    Area("the driver contract", ("backend", "driver")),
    Area("arrays", ("arrays", "array_conversions", "contexts")),
    Area("launches", ("launching", "indexing", "boundaries", "large_shapes")),
    Area("numbers", ("arithmetic", "casts", "result_types", "widths")),
    Area("maths functions", ("maths",)),
    Area("control flow", ("control_flow", "helpers", "language")),
    Area("groups and atomics", ("groups", "atomics")),
    Area("special values", ("special_values",)),
    Area("thresholds", ("thresholds", "huge")),
    Area("faults", ("faults", "fault_delivery")),
    Area("streams", ("streams",)),
    Area("events", ("events",)),
    Area("scopes", ("scopes",)),
    Area("flows", ("flows",)),
    Area("modules", ("modules",)),
    Area("native source", ("native",)),
    Area("tuning", ("tuning",)),
    Area("algorithms", ("algorithms", "random")),
    Area("leaks", ("leaks",)),
    Area("real algorithms", ("corpus",)),
    Area("generated kernels", ("generated",)),
    Area("generated programs", ("fusion",)),
    Area("state machine", ("state_machine",)),
    Area("other", ()),
)


def area_of(file: str) -> Area:
    """Returns the area of a file of rules, such as "test_casts"."""
    return next((area for area in AREAS if any(f"{file}_".startswith(f"test_{n}_") for n in area.files)), AREAS[-1])
