"""Runs the passes that ship on integers of a few bits, and compares kernels on every possible input.

The IR's own types are shrunk, so no rule is copied here. Only the meaning of each operation is written again.
"""

import contextlib
import functools
import itertools
import operator
import os

import numpy as np

from anabranch import ir
from anabranch.ir import Opcode, Type

BITS = int(os.environ.get("ANABRANCH_PROOF_BITS", "3"))
"""Of int32. An int64 has twice as many."""
SHORT, LONG = (Type.I32, Type.U32), (Type.I64, Type.U64)
UNARY = [*map(Opcode, ("neg", "abs", "not", "popcount"))]
BINARY = [*map(Opcode, "add sub mul quot rem min max and or xor shl shr floordiv mod wrap eq ne lt le".split())]  # noqa: SIM905


@contextlib.contextmanager
def shrunk(bits=BITS):
    kept = {type: dict(vars(type)) for type in (*SHORT, *LONG)}
    for type in kept:
        type.bits = bits * type.nbytes // 4
        type.lowest = -(1 << type.bits - 1) if type.is_signed else 0
        type.highest = type.lowest + (1 << type.bits) - 1
    try:
        yield
    finally:
        for type, attributes in kept.items():
            vars(type).update(attributes)


def numbers(type):
    return range(type.lowest, type.highest + 1)


def intervals(ends):
    return list(itertools.combinations_with_replacement(sorted(set(ends)), 2))


def landmarks(type):
    """The numbers of a long type on either side of each limit that matters to a short one."""
    edges = (type.lowest, Type.I32.lowest - 1, Type.I32.lowest, -1, 0, Type.I32.bits - 1, Type.I32.bits)
    edges += (Type.I32.highest, Type.I32.highest + 1, Type.U32.highest, Type.U32.highest + 1, type.highest)
    return [edge for edge in edges if edge in numbers(type)]


def operations_on(type):
    return [opcode for opcode in (*UNARY, *BINARY) if opcode is not Opcode.WRAP or type.is_signed]


class Sketch(ir.KernelBuilder):
    """A kernel whose inputs are fields, and whose results are each stored once."""

    def __init__(self):
        super().__init__("k", 1)
        self.fields[0].bounds = self.index[0].bounds = (1, 1)
        self._outputs = functools.cache(lambda type: self.buffer("out", type))

    def input(self, type, bounds=None):
        return self.field(f"x{len(self.fields)}", type, bounds)

    def apply(self, opcode, x, y):
        return self.op(opcode, x) if opcode in UNARY else self.op(opcode, x, y)

    def show(self, *values):
        for value in values:
            self.store(self._outputs(value.type), 0, value)


def _quotient(a, b):
    return np.sign(a) * np.sign(b) * (abs(a) // abs(b))


_MEANINGS = {
    **{Opcode(name): getattr(operator, name) for name in "add sub mul neg abs xor floordiv mod eq ne lt le".split()},  # noqa: SIM905
    Opcode.DIV: operator.truediv,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.NOT: operator.invert,
    Opcode.SHL: operator.lshift,
    Opcode.SHR: operator.rshift,
    Opcode.MIN: np.minimum,
    Opcode.MAX: np.maximum,
    Opcode.QUOT: _quotient,
    Opcode.REM: lambda a, b: a - b * _quotient(a, b),
    Opcode.WRAP: lambda a, b: np.where(a < 0, a + b, a),
    Opcode.SELECT: np.where,
    Opcode.CONVERT: lambda a: a + 0,
    Opcode.BITCAST: lambda a: a,
}


class Run:
    """A kernel on all its inputs at once. It asserts each value's bounds wherever the value is computed.

    `shown` has, for each store: where it ran, what it stored, where that is unspecified, and the value. An unspecified
    result is `junk`. With `like_c` it is a failure, as is all else that C leaves undefined.
    """

    def __init__(self, kernel, junk, like_c=False):
        self.junk, self.like_c, self.shown, self.unspecified = junk, like_c, [], []
        ranges = [
            np.arange(f.bounds[0], f.bounds[1] + 1) if f.bounds else np.array(numbers(f.type)) for f in kernel.fields
        ]
        self.values = dict(zip(kernel.fields, (axis.ravel() for axis in np.meshgrid(*ranges)), strict=True))
        self.everywhere = np.ones(self.values[kernel.fields[0]].size, bool)
        self.open = {}
        with np.errstate(all="ignore"):
            self.region(kernel.body, self.everywhere)

    def get(self, value):
        return np.full(self.everywhere.size, value.value) if isinstance(value, ir.Const) else self.values[value]

    def define(self, value, data, on):
        self.values[value] = data
        if value.bounds:
            wrong = on & ((data < value.bounds[0]) | (data > value.bounds[1]))
            assert not wrong.any(), f"{spelled(value)} is {data[wrong][0]}, not in {value.bounds}"

    def region(self, region, on):
        for statement in region.statements:
            getattr(self, f"run_{type(statement).__name__.lower()}")(statement, on)
        return [self.get(value) for value in region.yields]

    def run_store(self, store, on):
        self.shown.append((on, self.get(store.value), self.open.get(store.value, ~self.everywhere), store.value))

    def run_op(self, op, on):
        args, type = [self.get(arg) for arg in op.args], op.type
        undefined = ~self.everywhere
        if op.opcode in (Opcode.QUOT, Opcode.REM, Opcode.FLOORDIV, Opcode.MOD):
            overflows = (args[0] == type.lowest) & (args[1] == -1) & (op.opcode in (Opcode.QUOT, Opcode.REM))
            undefined = (args[1] == 0) | overflows
        elif op.opcode in (Opcode.SHL, Opcode.SHR):
            undefined = (args[1] < 0) | (args[1] >= type.bits)
        if op.opcode is Opcode.POPCOUNT:
            exact = np.bitwise_count(args[0] % (1 << type.bits)).astype(int)
        else:
            exact = _MEANINGS[op.opcode](*args[:-1], np.where(undefined, 1, args[-1]).astype(args[-1].dtype))
        result = (
            exact
            if not type.is_integer
            else (np.where(undefined, self.junk, exact) - type.lowest) % (1 << type.bits) + type.lowest
        )
        if self.like_c:
            wraps = (
                type.is_signed
                and op.opcode not in ir.CASTS
                and (result != exact) | ((op.opcode is Opcode.SHL) & (args[0] < 0))
            )
            assert not (on & (undefined | wraps)).any(), f"C leaves this {op.opcode} undefined"
        self.open[op] = functools.reduce(
            operator.or_, (self.open[arg] for arg in op.args if arg in self.open), undefined
        )
        self.define(op, result, on)

    def run_if(self, branch, on):
        condition = self.get(branch.condition)
        sides = self.region(branch.then, on & condition), self.region(branch.otherwise, on & ~condition)
        for result, *values in zip(branch.results, *sides, strict=True):
            self.define(result, np.where(condition, *values), on)

    def run_for(self, loop, on):
        counter, stop = self.get(loop.start), self.get(loop.stop)

        def continues(running):
            nonlocal counter
            running, counter = running & (counter < stop), counter + 1
            self.define(loop.counter, counter - 1, running)
            return running

        self.run_loop(loop, on, continues)

    def run_while(self, loop, on):
        self.run_loop(loop, on, lambda running: running & self.region(loop.head, running)[0])

    def run_loop(self, loop, on, continues):
        state, running = [self.get(init) for init in loop.inits], on
        for iteration in itertools.count():
            assert iteration < 1000, "a loop does not end"
            for variable, data in zip(loop.carried, state, strict=True):
                self.define(variable, data, running)
            if not (running := continues(running)).any():
                break
            state = [np.where(running, *pair) for pair in zip(self.region(loop.body, running), state, strict=True)]
        for result, data in zip(loop.results, state, strict=True):
            self.define(result, data, on)


def prove(sketch, transform, like_c=False):
    """The transformed kernel shows what the sketch does wherever that is specified, and all its bounds are true."""
    before = sketch.finish()
    wanted = Run(before, junk=0).shown
    after = transform(before)
    ir.verify(after)
    # Junk of all ones is what would slip past a bound that is not negative.
    found = [entry for entry in Run(after, -1, like_c).shown if entry[0].any()]
    for (on, data, is_open, old), (now_on, now, _, new) in zip(
        [each for each in wanted if each[0].any()], found, strict=True
    ):
        wrong = (on != now_on) | (on & ~is_open & (data != now))
        assert not wrong.any(), (
            f"{spelled(old)} is {data[wrong][0]}, and became {spelled(new)}, which is {now[wrong][0]}"
        )
    return after


def spelled(value):
    if isinstance(value, ir.Op):
        return f"{value.opcode}.{value.type}({', '.join(map(spelled, value.args))})"
    return repr(value) if isinstance(value, ir.Const) else f"{getattr(value, 'name', 'variable')}{value.bounds or ''}"
