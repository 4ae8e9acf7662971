"""The values outside a kernel that it was compiled against, as data from which a launcher can build guards."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Literal, TypeAlias, TypeVar

from anabranch.frontend.model.constant_keys import constant_key

T = TypeVar("T")

MISSING = object()
"""The value of a name that is not bound, such as a global that would hide a builtin."""

Lookup: TypeAlias = Literal["item", "attribute", "contents"]


_STABLE_PACKAGES = ("anabranch", "builtins", "cmath", "math", "numpy", "operator")


def is_stable(module_name: object) -> bool:
    """Whether a module's names are taken never to change, so that launches need not check them."""
    return str(module_name).partition(".")[0] in _STABLE_PACKAGES


def is_library(function: FunctionType) -> bool:
    """Whether a function comes from such a module, and so is not the user's."""
    return is_stable(function.__globals__.get("__name__"))


@dataclass(frozen=True, eq=False)
class Dependency:
    """One value that was compiled in. It certainly still holds while this is true:

    - "item": `holder.get(key, MISSING) is value`
    - "attribute": `getattr(holder, key, MISSING) is value`
    - "contents": `(holder.shape, holder.dtype, holder.tobytes()) == value`
    """

    name: str
    """The user's name for it."""
    kind: Lookup
    holder: Any
    key: Any
    value: Any

    def holds(self) -> bool:
        """Whether the value is still the same, or has been replaced by one that compiles alike."""
        now = fetch(self.kind, self.holder, self.key)
        if self.kind == "contents":
            return bool(now == self.value)
        return now is self.value or constant_key(now) == constant_key(self.value)


def fetch(kind: Lookup, holder: Any, key: Any) -> object:
    """The present value of a dependency, or `MISSING`."""
    if kind == "item":
        return holder.get(key, MISSING)
    if kind == "contents":
        return holder.shape, holder.dtype, holder.tobytes()
    try:
        return getattr(holder, key, MISSING)
    except ValueError:  # an empty closure cell
        return MISSING


class _Computed:
    """Holds, as an attribute, a value that is worked out each time."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function

    @property
    def value(self) -> object:
        return self.function()


class Dependencies:
    """Reads values for the front end, each only once, and remembers them."""

    def __init__(self) -> None:
        self.found: dict[tuple[Lookup, int, Any], Dependency] = {}
        self._namespaces: dict[type, Mapping[str, Any]] = {}

    def read(self, name: str, kind: Lookup, holder: Any, key: Any = None) -> Any:
        """Fetch a value, and record that the kernel depends on it."""
        place = (kind, id(holder), key)
        if place not in self.found:
            self.found[place] = Dependency(name, kind, holder, key, fetch(kind, holder, key))
        return self.found[place].value

    def computed(self, name: str, function: Callable[[], T]) -> T:
        """Call a function, and depend on its result. Each launch calls it again."""
        result: T = self.read(name, "attribute", _Computed(function), "value")
        return result

    def member(self, kind: type, key: str) -> object:
        """Read a class's own member, whatever its bases hold, or `MISSING`."""
        return self.read(f"{kind.__name__}.{key}", "item", self._namespaces.setdefault(kind, vars(kind)), key)

    def entries(self, name: str, mapping: Mapping[str, object]) -> dict[str, object]:
        """Read all of a dictionary, and depend on its size too."""
        if ("attribute", id(mapping), len) not in self.found:
            size = _Computed(mapping.__len__)
            self.found["attribute", id(mapping), len] = Dependency(name, "attribute", size, "value", size.value)
        return {key: self.read(name, "item", mapping, key) for key in mapping}
