"""Arguments whose classes the kernel's own source defines."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Instance:
    """The recipe for an object: a class of the source, and the keywords to call it with. An enum takes `value`.

    The oracle and the device each run the source, so each has classes of its own.
    """

    class_name: str
    fields: Mapping[str, Any]


def instantiate(value: Any, names: Mapping[str, Any], convert: Callable[[Any], Any]) -> Any:
    """Makes an `Instance` with the classes in `names`. Any other value, in one or not, goes through `convert`."""
    if not isinstance(value, Instance):
        return convert(value)
    return names[value.class_name](**{name: instantiate(each, names, convert) for name, each in value.fields.items()})
