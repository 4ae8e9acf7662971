"""The protocol of symbolic values, which are what expressions stand for while a kernel is translated.

To add a kind of value, write one subclass of `Symbolic`, in a module of this folder that `frontend.translation` imports
directly or not. Override what the kind supports: every other use of it gets the usual error. Its values come from:

- constants, if the class names `host_types` and overrides `from_host`;
- operators and functions that are given one of its values, through `binary` and `intercept`;
- functions that are given none, such as a constructor, through a handler in `frontend.library`.

tests/core/frontend/values/test_new_kind.py adds dual numbers so.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from anabranch import ir
from anabranch.codegen import Target
from anabranch.errors import CompileError
from anabranch.frontend.memory.extents import Extents
from anabranch.frontend.memory.strided_views import ArrayRegistry
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.descriptions import with_article
from anabranch.frontend.model.emitter import Emitter, escape
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.model.signature import Options, Sample
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.representation import Integer, Number
from anabranch.frontend.values.message_templates import Template

Named: TypeAlias = "dict[str, Symbolic]"
"""The keyword arguments of a call."""

_FIX_THE_SHAPE = (
    "reduce or store an expression where it is written, as in `(a[s:e] * 2).sum()`, which takes any length; or make "
    "the array as large as it can need to be, from constants, int arguments and arguments' shapes, and slice it"
)

_KINDS: dict[type, type[Symbolic]] = {}
"""The kind of value that each Python class is lifted to."""


@dataclass(slots=True)
class Operation:
    """One use of an arithmetic or bitwise operator."""

    symbol: str
    """The operator as Python spells it, such as "+" or "@", or else "abs"."""
    literal: bool = False
    """Whether the operands mention no variable, so that a Python int is exact and does not wrap."""
    in_place: bool = False
    """Whether it is an augmented assignment, such as `+=`."""


class Symbolic:
    """The value of an expression while a kernel is translated. It is never changed once it is made.

    A method may emit IR through `cx`. One that may return None declines by doing so, and the front end then asks the
    other operand, or reports the error.
    """

    __slots__ = ()

    # Constants

    host: object = MISSING
    """The Python object that the value merely names, such as None, a dtype or a function. Otherwise `MISSING`."""

    def __init_subclass__(cls, host_types: Iterable[type] = ()) -> None:
        """`host_types` are the Python classes whose instances `lift` gives to this kind's `from_host`."""
        _KINDS.update(dict.fromkeys(host_types, cls))

    @classmethod
    def from_host(cls, cx: Translator, constant: Any, name: str) -> Symbolic | None:
        """The value of a constant of one of the `host_types`. `name` is what the user calls it."""
        return None

    def to_host(self) -> object:
        """The object that stands for the value in the user's Python code, when that is run while compiling."""
        return Sealed(self)

    @property
    def python_class(self) -> type:
        """The class that the value has when the kernel's body runs as plain Python."""
        return type(self)

    # Messages

    def describe(self) -> str:
        """A phrase for an error message, such as "a 2-D float32 array"."""
        return with_article(self.python_class.__name__)

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        """The piece of a template that shows the value in `print`, or in the message of an `assert`."""
        return escape(f"<{self.describe()}>")

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        """The value's entry in an `ir.Breakpoint`, or None to hide it. `keep` numbers each IR value that it needs."""
        return None

    # Use as a number

    @property
    def is_number(self) -> bool:
        """Whether `as_number` succeeds."""
        return False

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        """The real number that the value is. `role` names what needs one, for the error."""
        raise self.not_a_number(cx, role)

    def constant_integer(self) -> int | None:
        """The integer that the value is, if that is known while compiling."""
        return None

    # Operators. Of two operands the left is asked first and then the right, so `self` may be either.

    operator_hint: ClassVar[str | None] = None
    """Advice for a binary operator that both operands decline. Without any, the error says that it needs numbers."""

    def unary(self, cx: Translator, operation: Operation) -> Symbolic | None:
        """The result of `-`, `+`, `~` or `abs`."""
        return None

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        """The result of an arithmetic or bitwise operator."""
        return None

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        """The result of `==`, `!=`, `<`, `<=`, `>` or `>=`. It need not be a bool."""
        return None

    def identical(self, left: Symbolic, right: Symbolic) -> bool | None:
        """The result of `is`, which is decided while compiling."""
        return None

    def truth(self, cx: Translator) -> ir.Value:
        """The value as a condition."""
        return promotion.truth(cx, self.as_number(cx, "a condition"))

    # Attributes and calls

    is_callable: bool = False
    """Whether `call` is tried. If not, a call is refused before its arguments are evaluated."""

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        """The value of `self.name`, which the user wrote as `spelling`."""
        raise self.no_attribute(cx, name)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        """The callee of `self.name(...)`, as a rule a `methods.Method`. If it declines, the `attribute` is called."""
        return None

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        """The result of calling the value."""
        raise self.not_callable(cx)

    def intercept(self, cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic | None:
        """The result of a function, such as `np.exp`, that has this value among its arguments.

        As with NumPy's `__array_function__`, each argument is asked before the function gets its usual meaning.
        """
        return None

    # Use as a container

    has_assignable_items: ClassVar[bool] = False
    """Whether `place` is tried. If not, `self[index] = ...` is refused before the index is evaluated."""

    def length(self, cx: Translator) -> Symbolic:
        """The result of `len`."""
        raise cx.error(code="bad-operand", message=f"{self.describe()} has no length")

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        """The value of `self[index]`. `spelling` is the source text of `self`."""
        raise self.not_subscriptable(cx)

    def place(self, cx: Translator, index: Symbolic) -> Place:
        """The target of an assignment to `self[index]`."""
        raise self.not_subscriptable(cx)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        """The truth of `item in self`."""
        raise cx.error(
            code="bad-operand",
            message=f"`in` needs a tuple, not {self.describe()}",
            hint="compare with the limits, as in `0 <= i < n`, or search in a loop",
        )

    def iterate(self, cx: Translator) -> Sequence[Symbolic] | None:
        """The items for a `for` loop, which is unrolled, and for `*`, unpacking, `min` and `max`."""
        return None

    def unpack(self, cx: Translator, count: int) -> Sequence[Symbolic] | None:
        """The items for `count` variables, where `iterate` declined since only the run knows how many there are."""
        return None

    # Control flow. A value that differs between paths is taken apart, down to its numbers, and put together again.

    def kept(self, cx: Translator) -> Symbolic:
        """The value that a variable, a parameter or a container holds. One that is computed lazily is computed now."""
        return self

    is_reference: ClassVar[bool] = False
    """Whether the parts only say where the contents are. A loop is then first assumed to leave them unchanged."""

    @property
    def parts(self) -> Sequence[Symbolic] | None:
        """The values that this one is made of, or None if it cannot be taken apart. They hold all of its IR values."""
        return None

    @property
    def structure(self) -> object:
        """All that the value is besides its parts, such as a shape. It is compared with `==`."""
        return type(self)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        """A value of the same structure with other parts. A kind that has `parts` must override it."""
        raise NotImplementedError

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        """The parts that a value has when it is given this one's structure. Override it to promote other kinds."""
        return other.parts if type(other) is type(self) and other.structure == self.structure else None

    def adopt(self, cx: Translator, other: Symbolic) -> Symbolic:
        """A value that has unified with this one, in a form that `parts_of` takes. Override it if that needs IR."""
        return other

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        """A value whose structure holds both this one and the other. Its own parts do not matter."""
        own, others = self.parts, self.parts_of(other)
        return self if own is not None and others is not None and len(own) == len(others) else None

    def is_same(self, other: Symbolic) -> bool:
        """Whether another object is surely the same value, so that a join has nothing to choose."""
        return False

    # The usual errors, for a kind that adds a hint

    def not_a_number(self, cx: Translator, role: str, hint: str | None = None) -> CompileError:
        return cx.error(code="bad-operand", message=f"{role} needs a number, not {self.describe()}", hint=hint)

    def no_attribute(self, cx: Translator, name: str, hint: str | None = None) -> CompileError:
        return missing_attribute(cx, self.describe(), name, hint)

    def not_callable(self, cx: Translator) -> CompileError:
        return cx.error(code="unsupported-call", message=f"{self.describe()} cannot be called")

    def not_subscriptable(self, cx: Translator, hint: str | None = None) -> CompileError:
        return cx.error(code="bad-subscript", message=f"{self.describe()} cannot be indexed in a kernel", hint=hint)


class Place(Protocol):
    """The target of an assignment. An augmented assignment finds it once, and then loads and stores."""

    def load(self, cx: Translator) -> Symbolic: ...
    def store(self, cx: Translator, value: Symbolic) -> None: ...


class Caller(Protocol):
    """A function whose body is being translated, as values see it."""

    node: ast.stmt | ast.expr
    """The source of what is emitted next."""
    destinations: dict[ast.AST, str]
    """The variable that each call is assigned to."""
    unused: ast.expr | None
    """The latest expression that is a statement by itself, so that nothing takes its value."""
    operands: list[Symbolic]
    """What the current statement has evaluated."""

    def holds(self, name: str, value: Symbolic) -> bool:
        """Whether a variable has this very value now."""

    def invoke(self, function: object, args: list[Symbolic], named: Named | None = None) -> Symbolic:
        """Translate a call of a Python object, made at the current node."""

    def live_values(self) -> Iterable[Symbolic]:
        """All that the current statement, or a later one, may use."""

    def reachable_values(self) -> Iterable[Symbolic]:
        """The same, but for arguments that no variable of the function holds any more."""


class Translator(Emitter):
    """The state of one translation, which is passed around as `cx`: an emitter that also keeps symbolic values."""

    def __init__(
        self, name: str, ndim: int, options: Options, target: Target, lessons: set[Hashable], sample: Sample | None
    ) -> None:
        super().__init__(name, ndim, options, target)
        self.lessons = frozenset(lessons)
        """What earlier attempts at this translation found out too late, such as that a new array is written."""
        self._learned = lessons
        self.arrays = ArrayRegistry()
        self.extents = Extents(self, sample)
        self.allocations: Counter[Hashable] = Counter()
        """How many private arrays each expression has made, in each region."""
        self.joined_sites: dict[Hashable, set[Hashable]] = {}
        """For the site of a small array, those of all that it has been joined with."""
        self.unshared: list[tuple[Hashable, set[Hashable]]] = []
        """The site of each small array that was changed in place, and those of the others that were live."""
        self.has_copied_views = False
        """Whether a join has made a small array of a view."""
        self.frames: list[Caller] = []
        """The functions whose bodies are being translated, outermost first."""
        self._lifted: dict[int, tuple[object, Symbolic]] = {}

    def learn(self, lesson: Hashable) -> None:
        """Have the kernel translated again, with this among the `lessons`. This attempt may go on, or raise."""
        self._learned.add(lesson)

    @property
    def site(self) -> Hashable:
        """A name for this copy of the current node, which is the same in each attempt."""
        return self.frames[-1].node, self.inline_path

    def extent(self, value: Symbolic, subject: str) -> int:
        """The value of an integer that a shape or a length needs. `subject` names that, for the error."""
        return self.constant(promotion.require_integer(self, value.as_number(self, subject), subject), subject)

    def constant(self, integer: Integer, subject: str, hint: str = _FIX_THE_SHAPE) -> int:
        """The value of such an integer. What it needs of the arguments' extents and ints is compiled in."""
        if (known := self.extents.pin_width(integer)) is None and (known := self.extents.pin(integer)) is None:
            # Once they are constants, a join may leave them so. First axes come last, since they vary the most.
            untried = self.extents.joined - self.lessons
            loops = self.extents.loops_behind(integer)
            for lesson in loops or [source for source in untried if source.axis] or untried:
                self.learn(lesson)
            message = f"{subject} must be known while compiling, but depends on data, the item or a long loop"
            raise self.error(code="not-constant", message=message, hint=hint)
        return known

    @contextmanager
    def scratch(self) -> Iterator[ir.Region]:
        """Drop all that the block emits. It serves to find types."""
        sites = len(self.sites)
        with self.inside() as region:
            yield region
        del self.sites[sites:]

    def lift_once(self, constant: object, make: Callable[[], Symbolic]) -> Symbolic:
        """The value that `make` gives for a large constant, the first time that it is met."""
        if id(constant) not in self._lifted:  # the constant is kept too, so that its id stays its own
            self._lifted[id(constant)] = (constant, make())
        return self._lifted[id(constant)][1]


def lift(cx: Translator, constant: object, name: str) -> Symbolic:
    """The value of a Python object in a kernel: a literal, a global, a default or a `Const` argument, say.

    `name` is what the user calls it. The kind is the one that claims the nearest of the object's classes.
    """
    if isinstance(constant, Symbolic):
        return constant
    for base in constant.__class__.__mro__:
        if base in _KINDS and (value := _KINDS[base].from_host(cx, constant, name)) is not None:
            return value
    raise AssertionError("`HostObject` takes every object")


def missing_attribute(cx: Translator, owner: str, name: str, hint: str | None = None) -> CompileError:
    """The error for an attribute that is not there. `owner` describes what lacks it."""
    return cx.error(code="bad-attribute", message=f"{owner} has no attribute `{name}` here", hint=hint)
