"""Uniformity analysis: which values are the same for items that run together, such as a group or SIMD lanes."""

from __future__ import annotations

from collections.abc import Mapping

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.ir import Opcode

Stride = int | None
"""The change in a value from one item to the next: 0 if it is uniform, and None if it follows no such rule."""


class Uniformity:
    """An analysis of which values are the same for items that run together, as a group or a vector's lanes do.

    It finds the stride of each value of a region among the items that reach it together: the constant by which the
    value grows from one item to the next. That is 0 for a uniform value, and None if there is no such constant.
    """

    def __init__(self, region: ir.Region, seeds: Mapping[ir.Value, Stride]) -> None:
        """Analyse a region. `seeds` gives the strides of values from outside it, which are otherwise uniform."""
        self._strides = dict(seeds)
        self._irregular_carried: set[ir.Value] = set()
        # Carried values are taken to keep their first stride until a sweep shows otherwise.
        while True:
            known = len(self._irregular_carried)
            self._sweep(region)
            if len(self._irregular_carried) == known:
                break

    @classmethod
    def in_group(cls, kernel: ir.Kernel) -> Uniformity:
        """Return the analysis of a kernel's body among the items of one group."""
        axes = [axis for axis, size in enumerate(kernel.group or ()) if size > 1]
        return cls(kernel.body, {place[axis]: None for place in (kernel.index, kernel.local_index) for axis in axes})

    def stride(self, value: ir.Value) -> Stride:
        """Return the constant by which a value grows from one item to the next, or None if there is none."""
        return self._strides.get(value, 0)

    def is_uniform(self, value: ir.Value) -> bool:
        """Return whether a value is the same for all the items."""
        return self._strides.get(value, 0) == 0

    def irregular(self) -> set[ir.Value]:
        """Return the values that have no stride."""
        return {value for value, stride in self._strides.items() if stride is None}

    def diverges(self, statement: ir.If | ir.Loop) -> bool:
        """Return whether the items may take different sides of a branch, or leave a loop at different iterations."""
        if isinstance(statement, ir.For):
            limits = (statement.start, statement.stop, statement.proceed or statement.stop)
            return not all(map(self.is_uniform, limits))
        assert isinstance(statement, ir.If | ir.While)
        return not self.is_uniform(statement.condition)

    def _sweep(self, region: ir.Region) -> None:
        strides = self._strides
        for statement in region.statements:
            if isinstance(statement, ir.Op):
                stride: Stride = 0
                for arg in statement.args:
                    if (step := strides.get(arg, 0)) is None:
                        stride = None
                        break
                    stride = stride or step
                strides[statement] = stride and self._of_operation(statement)
            elif isinstance(statement, ir.Load):
                is_shared = statement.memory.space is not ir.Space.PRIVATE
                strides[statement] = 0 if is_shared and self.is_uniform(statement.index) else None
            elif isinstance(statement, ir.Collective):
                strides[statement] = None if statement.kind == "cumsum" else 0
            elif isinstance(statement, ir.If):
                self._sweep(statement.then)
                self._sweep(statement.otherwise)
                for result, *sides in zip(
                    statement.results, statement.then.yields, statement.otherwise.yields, strict=True
                ):
                    strides[result] = self._of_choice(statement.condition, *sides)
            elif isinstance(statement, ir.Loop):
                self._sweep_loop(statement)
            elif not isinstance(statement, (ir.Store, ir.Check)):
                strides.update(dict.fromkeys(statement.defines()))
                for inner in statement.regions:
                    self._sweep(inner)

    def _sweep_loop(self, loop: ir.Loop) -> None:
        strides = self._strides
        if isinstance(loop, ir.For):
            strides[loop.counter] = self.stride(loop.start)
        for carried, init in zip(loop.carried, loop.inits, strict=True):
            strides[carried] = None if carried in self._irregular_carried else self.stride(init)
        for region in loop.regions:
            self._sweep(region)
        diverges = self.diverges(loop)
        for carried, next_value, result in zip(loop.carried, loop.body.yields, loop.results, strict=True):
            if strides[carried] is not None and strides[carried] != self.stride(next_value):
                self._irregular_carried.add(carried)
            strides[result] = None if diverges else strides[carried]

    def _of_choice(self, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Stride:
        stride = self.stride(if_true)
        return stride if self.is_uniform(condition) and stride == self.stride(if_false) else None

    def _of_operation(self, op: ir.Op) -> Stride:
        """Return the stride of an operation whose operands all have one, and are not all uniform."""
        if op.opcode is Opcode.SELECT:
            return self._of_choice(*op.args)
        first, last, constant = self.stride(op.args[0]) or 0, self.stride(op.args[-1]) or 0, op.args[-1]
        match op.opcode:
            case Opcode.ADD:
                stride = first + last
            case Opcode.SUB:
                stride = first - last
            case Opcode.NEG | Opcode.NOT:
                stride = -first
            case Opcode.MUL if isinstance(constant, ir.Const):
                stride = first * int(constant.value)
            case Opcode.SHL if isinstance(constant, ir.Const) and 0 <= constant.value < op.type.bits:
                stride = first << int(constant.value)
            case Opcode.CONVERT if op.type.is_integer and op.type.bits <= op.args[0].type.bits:
                stride = first
            case _:
                return None
        # Strides wrap as values do, and are kept signed.
        half = 1 << 31 if op.type.bits == 32 else 1 << 63
        return (stride + half) % (2 * half) - half


def among_all_items(kernel: ir.Kernel) -> Uniformity:
    """Return the analysis of a kernel's body among all the items of the grid."""
    return Uniformity(kernel.body, dict.fromkeys((*kernel.index, *kernel.local_index, *kernel.group_index)))


def launch_invariants(kernel: ir.Kernel) -> set[ir.Value]:
    """Return the fields, and the operations on nothing but fields and constants."""
    found: set[ir.Value] = set(kernel.fields)
    for op in kernel.body.walk():
        if isinstance(op, ir.Op) and all(isinstance(arg, ir.Const) or arg in found for arg in op.args):
            found.add(op)
    return found


def synchronises(statement: ir.Statement) -> ir.Statement | None:
    """Return the first statement, at or inside this one, that may wait for the group, or None.

    As a rule that is a barrier or a collective.
    """
    return next((s for s in ir.Region([statement]).walk() if s.effects.synchronises), None)


def refuse_divergent_barriers(kernel: ir.Kernel) -> None:
    """Raise a `CompileError` if only some items of a group might reach a barrier or a collective."""
    if kernel.group is None:
        return
    uniformity = Uniformity.in_group(kernel)
    for statement in kernel.body.walk():
        if not isinstance(statement, ir.If | ir.Loop) or not uniformity.diverges(statement):
            continue
        if barrier := synchronises(statement):
            name = f"ab.group_{barrier.kind}()" if isinstance(barrier, ir.Collective) else "ab.barrier()"
            cause = f"`{statement.where.text}`" if statement.where else "a condition"
            raise CompileError(
                f"{name} depends on {cause}, which may differ between the items of a group",
                code="divergent-barrier",
                location=barrier.where,
                related=[("the items may part here", statement.where)],
                note="every item of a group must reach it, the same number of times",
                hint="move it out of the branch or loop, and guard only the work; an early return or break counts too",
            )
