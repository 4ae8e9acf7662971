"""Prints a kernel's statements. Every spelling comes from the dialect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anabranch import ir
from anabranch.codegen.analysis.uses import use_counts
from anabranch.codegen.c.dialect import CDialect
from anabranch.codegen.c.legalising import legalise
from anabranch.codegen.c.missing_spellings import reporting_missing_spellings
from anabranch.codegen.c.templates import fill
from anabranch.ir import Opcode, Type

_LONGEST_INLINED = 60
"""The most characters in an operation that is written in place at its one use. A longer one is named."""


def print_c(dialect: CDialect) -> str:
    """Return the source text of the dialect's kernel, which is as `Backend.compile` gets it.

    Besides writing the statements, it stops items outside the grid, so a driver may round a launch up; builds missing
    atomics from "cas"; and leaves nothing that C leaves undefined. The compiler below must fuse and rearrange nothing
    itself: a multiply-add that may be fused arrives as `MULADD`, if the target lists that.

    Where the target does not list "check", a kernel has a second body without the checks that a launch's parameters
    prove. Listing it gives one body, whose checks are lowered here.
    """
    with reporting_missing_spellings(dialect):
        return _CPrinter(legalise(dialect), dialect).source()


class _CPrinter:
    """Writes one legalised kernel as lines of text."""

    def __init__(self, kernel: ir.Kernel, dialect: CDialect) -> None:
        self.kernel = kernel
        self.dialect = dialect
        self.uses = use_counts(kernel.body)
        self.lines: list[str] = []
        self.depth = 1
        self.names = 0
        self.texts: dict[ir.Value, str] = {field: dialect.field(at) for at, field in enumerate(kernel.fields)}
        """The name or the expression that stands for each value."""
        self.inlined: set[ir.Value] = set()

    def source(self) -> str:
        kernel, dialect = self.kernel, self.dialect
        names = {value: f"{value.kind}{value.axis}" for value in self.uses if isinstance(value, ir.Coordinate)}
        self.texts.update(names.items())
        for name, coordinate in sorted({name: coordinate for coordinate, name in names.items()}.items()):
            value = dialect.spell(Opcode.CONVERT, Type.U32, coordinate.type, dialect.coordinate(coordinate))
            self.line(dialect.constant.format(type=dialect.types[coordinate.type], name=name, value=value))
        self.statements(kernel.body)
        used = {statement.memory for statement in kernel.body.walk() if isinstance(statement, ir.Access)}
        memories = [memory for memory in kernel.memories if memory in used and memory.space is not ir.Space.GLOBAL]
        return "\n".join(dialect.frame(memories, self.lines)) + "\n"

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def text(self, value: ir.Value) -> str:
        return self.dialect.literal(value.value, value.type) if isinstance(value, ir.Const) else self.texts[value]

    def fresh_name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def declare(self, template: str, type: Type, value: str) -> str:
        """Declare a local with a new name, and return the name."""
        name = self.fresh_name()
        self.line(template.format(type=self.dialect.types[type], name=name, value=value))
        return name

    def name(self, value: ir.Value, expression: str) -> None:
        """Evaluate a value's expression at this point, and give it a name if it is used."""
        if self.uses[value]:
            self.texts[value] = self.declare(self.dialect.constant, value.type, expression)
        else:
            self.line(fill(self.dialect.discard, expression))

    def statements(self, region: ir.Region) -> None:
        # An operation is not moved into a nested region, where it might run more often.
        used_here = {*region.yields, *(arg for statement in region.statements for arg in statement.args)}
        used_here -= {statement.stop for statement in region.statements if isinstance(statement, ir.For)}
        for statement in region.statements:
            if not isinstance(statement, ir.Op):
                self.statement(statement)
                continue
            expression = self.dialect.operation(statement, [self.text(arg) for arg in statement.args])
            if self.uses[statement] == 1 and statement in used_here and len(expression) <= _LONGEST_INLINED:
                self.texts[statement] = expression
                self.inlined.add(statement)
            else:
                self.name(statement, expression)

    def statement(self, statement: ir.Statement) -> None:
        dialect, args = self.dialect, [self.text(arg) for arg in statement.args]
        match statement:
            case ir.Load():
                self.name(statement, dialect.load(statement.memory, args[0]))
            case ir.Store():
                self.line(dialect.store(statement.memory, args[0], args[1]))
            case ir.Atomic():
                self.name(statement, dialect.atomic(statement, args[0], args[1:]))
            case ir.Collective():
                self.name(statement, dialect.collective(statement, args[0]))
            case ir.Barrier():
                self.line(dialect.barrier)
            case ir.If():
                self.branch(statement)
            case ir.For():
                self.for_loop(statement)
            case ir.While():
                self.while_loop(statement)
            case _:
                self.line(dialect.own_statement(statement, args))

    def branch(self, branch: ir.If) -> None:
        # A side that only hands on earlier values needs no block: the results start as those values.
        empty = next((side for side in reversed(branch.regions) if not side.statements), None)
        starts = empty.yields if empty else [ir.Const(0, result.type) for result in branch.results]
        self.declare_variables(branch.results, starts)
        condition = self.text(branch.condition)
        if branch.unlikely:
            condition = fill(self.dialect.unlikely, condition)
        if empty is branch.then:
            condition = self.negated(condition)
        for position, side in enumerate(side for side in branch.regions if side is not empty):
            if position:
                self.lines.pop()
            with self.block("} else" if position else f"if ({condition})"):
                self.statements(side)
                self.assign(branch.results, side.yields)

    def for_loop(self, loop: ir.For) -> None:
        self.begin_loop(loop)
        self.texts[loop.counter] = counter = self.fresh_name()
        type = loop.counter.type
        start = self.dialect.variable.format(type=self.dialect.types[type], name=counter, value=self.text(loop.start))
        test = self.dialect.spell(Opcode.LT, type, Type.BOOL, counter, self.text(loop.stop))
        with self.block(f"for ({start} {test}; {counter}++)"):
            self.statements(loop.body)
            proceed = loop.proceed and self.text(loop.proceed)
            if proceed and self.reads(loop.proceed, loop.carried):
                proceed = self.declare(self.dialect.constant, Type.BOOL, proceed)
            self.assign(loop.carried, loop.body.yields)
            if proceed:
                self.leave_unless(proceed)

    def while_loop(self, loop: ir.While) -> None:
        self.begin_loop(loop)
        with self.block("for (;;)"):
            self.head(loop)
            self.leave_unless(self.text(loop.condition))
            self.statements(loop.body)
            self.assign(loop.carried, loop.body.yields)

    def head(self, loop: ir.While) -> None:
        """Write a loop's head. Where a branch only makes the condition false, as `and` does, it leaves at once."""
        statements = loop.head.statements
        branch = next((each for each in reversed(statements) if not isinstance(each, ir.Op)), None)
        if isinstance(branch, ir.If) and loop.condition in branch.results and not loop.head.effects().synchronises:
            for leaving, staying in (branch.regions, branch.regions[::-1]):
                outcome = leaving.yields[branch.results.index(loop.condition)]
                if not leaving.statements and isinstance(outcome, ir.Const) and not outcome.value:
                    at = statements.index(branch)
                    self.statements(ir.Region(statements[:at], branch.args))
                    condition = self.text(branch.condition)
                    self.leave_unless(condition if staying is branch.then else self.negated(condition))
                    self.statements(staying)
                    self.declare_variables(branch.results, staying.yields)
                    self.statements(ir.Region(statements[at + 1 :]))
                    return
        self.statements(loop.head)

    def begin_loop(self, loop: ir.Loop) -> None:
        self.declare_variables(loop.carried, loop.inits)
        self.texts.update(zip(loop.results, map(self.text, loop.carried), strict=True))

    def leave_unless(self, condition: str) -> None:
        self.line(f"if ({self.negated(condition)}) {{ break; }}")

    def negated(self, condition: str) -> str:
        return self.dialect.spell(Opcode.NOT, Type.BOOL, Type.BOOL, condition)

    def declare_variables(self, variables: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.texts[variable] = self.declare(self.dialect.variable, variable.type, self.text(value))

    def assign(self, variables: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
        """Assign to the variables as if all at once: a value that reads one assigned before its own is saved first."""
        texts = [self.text(value) for value in values]
        for position, value in enumerate(values):
            if self.reads(value, variables[:position]):
                texts[position] = self.declare(self.dialect.constant, value.type, texts[position])
        for variable, text in zip(variables, texts, strict=True):
            if text != self.texts[variable]:
                self.line(f"{self.texts[variable]} = {text};")

    def reads(self, value: ir.Value | None, variables: Sequence[ir.Value]) -> bool:
        """Return whether the text of a value mentions any of the variables."""
        if isinstance(value, ir.Op) and value in self.inlined:
            return any(self.reads(arg, variables) for arg in value.args)
        return value in variables
