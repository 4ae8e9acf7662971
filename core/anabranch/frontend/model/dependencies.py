"""The values outside a kernel that it was compiled against, as data from which a launcher can build guards."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from anabranch.frontend.model.signature import constant_key

MISSING: Any = object()
"""The value of a name that is not bound, such as a global that would hide a builtin."""

Kind: TypeAlias = Literal["item", "attribute", "contents"]


class Dependency(NamedTuple):
    """One value that was compiled in. It certainly still holds while this is true:

    - "item": `holder.get(key, MISSING) is value`
    - "attribute": `getattr(holder, key, MISSING) is value`
    - "contents": `(holder.shape, holder.dtype, holder.tobytes()) == value`
    """

    name: str
    """What the user calls it."""
    kind: Kind
    holder: Any
    key: Any
    value: Any

    def holds(self) -> bool:
        """Whether the value is still the same, or has been replaced by one that compiles alike."""
        now = fetch(self.kind, self.holder, self.key)
        if self.kind == "contents":
            return bool(now == self.value)
        return now is self.value or constant_key(now) == constant_key(self.value)


def fetch(kind: Kind, holder: Any, key: Any) -> Any:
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
    """Reads values for the compiler, each only once, and remembers them."""

    def __init__(self) -> None:
        self.found: dict[tuple[Kind, int, Any], Dependency] = {}
        self._namespaces: dict[type, Mapping[str, Any]] = {}

    def read(self, name: str, kind: Kind, holder: Any, key: Any = None) -> Any:
        place = (kind, id(holder), key)
        if place not in self.found:
            self.found[place] = Dependency(name, kind, holder, key, fetch(kind, holder, key))
        return self.found[place].value

    def computed(self, name: str, function: Callable[[], object]) -> Any:
        """What a function returns. Each launch calls it again."""
        return self.read(name, "attribute", _Computed(function), "value")

    def member(self, kind: type, key: str) -> Any:
        """What a class itself holds under a name, whatever its bases do, or `MISSING`."""
        return self.read(f"{kind.__name__}.{key}", "item", self._namespaces.setdefault(kind, vars(kind)), key)

    def entries(self, name: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """All of a dictionary."""
        if ("attribute", id(mapping), len) not in self.found:
            size = _Computed(mapping.__len__)
            self.found["attribute", id(mapping), len] = Dependency(name, "attribute", size, "value", size.value)
        return {key: self.read(name, "item", mapping, key) for key in mapping}
