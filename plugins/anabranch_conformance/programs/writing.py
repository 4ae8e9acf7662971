"""A script as it is being written: its inputs and its body, each line tried on the model."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Set
from typing import Any

from anabranch_conformance.programs.model import Model, Shadow, UnsoundError
from anabranch_conformance.programs.stages import Shape
from anabranch_conformance.support.capabilities import needed_for

_WHOLE = {"int32": 12, "uint8": 3, "int64": 2, "bool": 1, "int8": 1, "int16": 1, "uint16": 1, "uint32": 1}
_ROUNDED = {"float32": 20, "float64": 3, "float16": 3, "complex64": 2, "complex128": 0.3}


class Writer(random.Random):
    """The lines so far, and the random choices of one script.

    Each script has its own bias, as in swarm testing. One with a little of everything would seldom fuse.
    """

    def __init__(self, seed: int, capabilities: Set[str], large: bool) -> None:
        super().__init__(seed)
        self.large = large
        self.shares_host_memory = "dlpack" in capabilities
        self.is_function = self.chance(0.3)
        """Whether the body runs under `ab.fuse`, and not in a flow."""
        self.may_fault = False
        self.model = Model()
        self.inputs: list[str] = []
        """Lines ahead of the body."""
        self.body: list[str] = []
        self.parameters: list[str] = []
        self.arrays: list[str] = []
        """The names that later steps may use, with the latest result last."""
        self.unread: set[str] = set()
        """The results that no later step has started from."""
        self.at_first: list[str] = []
        """Lines that come between the recording of the flow and its first run."""
        self.traps: list[tuple[str, Any]] = []
        """Each input that makes an item fault once it is not zero there, with that item."""
        self.indent = ""
        exact = {"strict-math", "ieee-specials"} <= capabilities
        weights = {**_WHOLE, **(_ROUNDED if exact else {})}
        self.dtypes = {name: weight for name, weight in weights.items() if needed_for(name) <= capabilities}
        # Most arrays have one of two dtypes, since each mixture is another compile.
        self.usual_dtype = self.any_dtype(power=2)
        self._variety = self.choice((0, 0, 0, 0.1, 0.3))
        self.shape = self._first_shape()
        self._bias: dict[object, float] = {}
        self._count = 0

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def bias(self, feature: object) -> float:
        """Returns how much this script favours something."""
        if feature not in self._bias:
            self._bias[feature] = self.choice((0.03, 0.03, 1, 1, 4))
        return self._bias[feature]

    def pick(self, weights: dict[Any, float]) -> Any:
        return self.choices(list(weights), [weight * self.bias(key) for key, weight in weights.items()])[0]

    def any_dtype(self, power: int = 1) -> str:
        return self.choices(list(self.dtypes), [weight**power for weight in self.dtypes.values()])[0]

    def dtype(self) -> str:
        return self.any_dtype(power=0) if self.chance(self._variety) else self.usual_dtype

    def extent(self) -> int:
        """Returns the length of a row. Short ones are compiled in, so there are few of those."""
        return self.choice((1, 3, 4)) if self.chance(0.1) else self.randint(19, 44)

    def _first_shape(self) -> Shape:
        axes = self.choices((1, 2, 3, 4), (28, 55, 14, 3))[0]
        if axes == 1:
            return (
                self.randint(300_000, 900_000) if self.large else self.choice((self.extent(), self.randint(60, 900))),
            )
        if axes == 2 and self.large:
            return self.randint(300, 900), self.randint(400, 1000)
        rows = self.choice((1, 2, 3)) if self.chance(0.06) else self.randint(17, 60)
        shape = (rows, self.extent()) if axes == 2 else (*self.choices((1, 2, 3, 7), k=axes - 1), self.extent())
        if axes == 2 and self.chance(0.1):
            shape = (rows, rows)
        if axes == 3 and self.chance(0.6):
            shape = (self.randint(5, 20), self.extent(), 3)
        return (shape[0] * 300_000 // math.prod(shape), *shape[1:]) if self.large else shape

    def __getitem__(self, expression: str) -> Shadow:
        value: Shadow = eval(expression, self.model.names)
        return value

    def name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def host_data(self, shape: Shape, dtype: str) -> str:
        return f'data({self.randrange(100)}, {shape}, "{dtype}")'

    def line(self, text: str) -> None:
        """Adds a line to the body, unless the model raises."""
        exec(text, self.model.names)
        self.body.append(self.indent + text)

    def local(self, expression: str, prefix: str = "t") -> str:
        name = self.name(prefix)
        self.line(f"{name} = {expression}")
        return name

    def given(self, expression: str, name: str | None = None) -> str:
        """Makes something ahead of the body, which gets most arrays as arguments and the rest as globals."""
        name = name or self.name("a")
        exec(f"{name} = {expression}", self.model.names)
        self.inputs.append(f"{name} = {expression}")
        if isinstance(self[name], Shadow) and self.chance(0.9):
            self.parameters.append(name)
        return name

    def attempt(self, step: Callable[[], object]) -> bool:
        """Takes a step, and returns whether it was sound. If it was not, its lines are taken back."""
        with self._undone_if_unsound():
            step()
            return True
        return False

    @contextlib.contextmanager
    def _undone_if_unsound(self) -> Iterator[None]:
        lists: list[list[Any]] = [self.inputs, self.body, self.parameters, self.arrays, self.at_first, self.traps]
        before, indent = [(each, each.copy()) for each in lists], self.indent
        try:
            yield
        except (UnsoundError, ValueError):  # NumPy refuses a view with the second.
            for each, old in before:
                each[:] = old
            self.indent = indent
