"""The algorithms by name, and the launch of one on seeded data."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import zlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from anabranch_conformance.comparing import Case
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import substitute
from anabranch_conformance.support.capabilities import needed_for

F = TypeVar("F", bound=Callable[..., Any])

COMMON_DTYPES = ("int32", "uint32", "int64")
FEW_ITEMS = (41, 79)
"""The range of the grid's length, for an algorithm that is slow in plain Python."""
FEWER_ITEMS = (19, 41)
"""The same for one on whole arrays, which is slower still."""


@dataclass(frozen=True)
class Algorithm:
    """One kernel of the corpus, with the function that draws its arguments."""

    kernel: Callable[..., Any]
    inputs: Callable[[Draw], Inputs]
    dtypes: tuple[str, ...]
    items: tuple[int, int]
    """The least and the most items in a row of the grid."""
    group: int | None
    needs: frozenset[str]
    """The capabilities that it needs, besides those of its arrays."""
    float_type: str | None
    tolerance: float

    def case(self, dtype: str, seed: int) -> Case:
        """Returns one launch, on the data that `seed` gives."""
        random = np.random.default_rng([zlib.crc32(self.kernel.__name__.encode()), seed % 2**64])
        n = int(random.integers(*self.items, endpoint=True))
        draw = Draw(random, dtype, n + -n % (self.group or 1))
        drawn = self.inputs(draw)
        arguments = {name: drawn[name] for name in inspect.signature(self.kernel).parameters}
        source, group = _source(self.kernel, dtype), (self.group,) if self.group else None
        return Case(source, draw.grid, arguments, group, float_type=self.float_type, tolerance=self.tolerance)

    def needed_by(self, case: Case) -> set[str]:
        """Returns the capabilities that a device must have for one of its cases."""
        dtypes = {value.dtype.name for value in case.arguments.values() if isinstance(value, np.ndarray)}
        needs = set(self.needs).union(*map(needed_for, dtypes))
        if "uint32" in dtypes:  # The algorithms keep such data in Python ints, which must hold it.
            needs.add("int64")
        if "int64" in dtypes and "ab.atomic_" in case.source:
            needs.add("atomics64")
        return needs


ALGORITHMS: dict[str, Algorithm] = {}


def algorithm(
    inputs: Callable[[Draw], Inputs],
    *,
    also: tuple[str, ...] = (),
    items: tuple[int, int] = (67, 200),
    group: int | None = None,
    needs: tuple[str, ...] = (),
    float_type: str | None = None,
    tolerance: float = 0.0,
) -> Callable[[F], F]:
    """Adds a kernel to the corpus. `also` names the dtypes that it takes besides int32, uint32 and int64."""

    def add(kernel: F) -> F:
        if kernel.__name__ in ALGORITHMS:
            raise ValueError(f"two algorithms are named {kernel.__name__}")
        dtypes = (*also, *COMMON_DTYPES)
        ALGORITHMS[kernel.__name__] = Algorithm(
            kernel, inputs, dtypes, items, group, frozenset(needs), float_type, tolerance
        )
        return kernel

    return add


def corpus_case(name: str, dtype: str, seed: int, capabilities: Set[str]) -> Case | None:
    """Returns one launch of an algorithm, or None if it does not take `dtype` or the device cannot run it."""
    chosen, dtype = ALGORITHMS[name], np.dtype(dtype).name
    if dtype not in chosen.dtypes:
        return None
    case = chosen.case(dtype, seed)
    return case if chosen.needed_by(case) <= set(capabilities) else None


@functools.cache
def _source(kernel: Callable[..., Any], dtype: str) -> str:
    """Returns the source of the kernel, after the constants and helpers of its module that it uses."""
    wanted = {kernel.__name__}
    kept: list[ast.stmt] = []
    for node in reversed(ast.parse(inspect.getsource(sys.modules[kernel.__module__])).body):
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name in wanted:
                if isinstance(node, ast.FunctionDef):
                    node.decorator_list = []
                    node.body = node.body[bool(ast.get_docstring(node)) :]
                wanted |= {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)} - _locals(node)
                kept.insert(0, node)
    return ast.unparse(substitute(ast.Module(kept, []), dtype)) + "\n"


def _locals(definition: ast.stmt) -> set[str]:
    nodes = list(ast.walk(definition))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}
