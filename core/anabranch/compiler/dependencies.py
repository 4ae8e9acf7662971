"""The values outside a kernel that it was compiled against, as data from which a launcher can build guards."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

from anabranch.compiler.signature import constant_key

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


class Dependencies:
    """Reads values for the compiler, each only once, and remembers them."""

    def __init__(self) -> None:
        self.found: dict[tuple[Kind, int, Any], Dependency] = {}

    def read(self, name: str, kind: Kind, holder: Any, key: Any = None) -> Any:
        place = (kind, id(holder), key)
        if place not in self.found:
            self.found[place] = Dependency(name, kind, holder, key, fetch(kind, holder, key))
        return self.found[place].value
