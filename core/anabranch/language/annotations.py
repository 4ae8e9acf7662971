"""Annotations for the parameters of kernels, written so that type checkers understand them too."""

from __future__ import annotations

import enum
from typing import Annotated, Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Element_co = TypeVar("Element_co", covariant=True)


class Marker(enum.Enum):
    """The tag by which the front end recognises `Const` or `In` inside `Annotated`."""

    CONST = "const"
    IN = "in"


class KernelArray(Protocol[Element_co]):
    """An array as the body of a kernel sees it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> Any: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


Const: TypeAlias = Annotated[T, Marker.CONST]
"""`n: ab.Const[int]` makes `n` a compile-time constant: each new value compiles the kernel again."""

In: TypeAlias = Annotated[KernelArray[T], Marker.IN]
"""`x: ab.In[ab.float32]` is an array that the kernel only reads."""
