"""The text form of a kernel. It holds all that affects the generated code, so it also serves as a cache key."""

from __future__ import annotations

import struct
from collections.abc import Iterable

from anabranch.ir import statements as nodes
from anabranch.ir.kernel import VERSION, Kernel
from anabranch.ir.values import Const, Memory, Value


def to_text(kernel: Kernel, *, debug: bool = False) -> str:
    """Return the kernel as text for people. It holds all that affects the generated code, and is part of cache keys.

    With `debug`, it also has what only a debug target uses: locations, subscripts and the names of memories.
    """
    return _TextPrinter(kernel, debug).text()


class _TextPrinter:
    """Writes one kernel as text, numbering its values as it meets them."""

    def __init__(self, kernel: Kernel, debug: bool) -> None:
        self.kernel = kernel
        self.debug = debug
        self.lines: list[str] = []
        self.memories = {memory: f"@{number}" for number, memory in enumerate(kernel.memories)}
        self.names: dict[Value, str] = {field: f"${number}" for number, field in enumerate(kernel.fields)}
        for coordinate in (*kernel.index, *kernel.local_index, *kernel.group_index):
            self.names[coordinate] = f"{coordinate.kind}{coordinate.axis}"

    def text(self) -> str:
        kernel = self.kernel
        self.lines.append(
            f"kernel {kernel.name!r} version={VERSION} ndim={kernel.ndim} group={kernel.group} math={kernel.math}"
            f" wide={kernel.wide} faults={kernel.faults is not None}"
            + " unoptimised" * (not kernel.optimise)
            + " low_thresholds" * kernel.low_thresholds
        )
        for memory, name in self.memories.items():
            self.lines.append(
                f"  {name}: {memory.space} {memory.element}[{memory.size or ''}]"
                + " may_alias" * memory.may_alias
                + f" = {memory.data.hex()}" * bool(memory.data)
                + f"  # {memory.name!r}" * self.debug
            )
        for field in kernel.fields:
            self.lines.append(f"  {self.names[field]}: {field.type}" + f" in {field.bounds}" * bool(field.bounds))
        self.region(kernel.body, "  ")
        return "\n".join(self.lines) + "\n"

    def name(self, value: Value) -> str:
        if not isinstance(value, Const):
            return self.names.setdefault(value, f"%{len(self.names)}")
        if value.value != value.value:
            return f"nan({struct.pack('>d', value.value).hex()}):{value.type}"
        return repr(value)

    def uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def defines(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def region(self, region: nodes.Region, indent: str) -> None:
        for statement in region.statements:
            results = statement.results if isinstance(statement, nodes.Loop) else statement.defines()
            line = indent + f"{self.defines(results)} = " * bool(results) + self.heading(statement)
            self.lines.append(f"{line}  # {statement.where!r}" if self.debug else line)
            for number, inner in enumerate(statement.regions):
                if number:
                    self.lines.append(indent + ("else" if isinstance(statement, nodes.If) else "do"))
                self.region(inner, indent + "  ")
            if isinstance(statement, nodes.For) and statement.proceed is not None:
                self.lines.append(f"{indent}  proceed {self.name(statement.proceed)}")
        if region.yields:
            self.lines.append(f"{indent}yield {self.uses(region.yields)}")

    def heading(self, statement: nodes.Statement) -> str:
        """Return a statement's own line, without its results and its regions."""
        args = self.uses(statement.args)
        match statement:
            case _ if type(statement).__module__ != nodes.__name__:
                return f"{self.foreign(statement)} {args}"
            case nodes.Op():
                return f"{statement.opcode}{'.exact' * statement.exact} {args}"
            case nodes.Access():
                verb = f"atomic.{statement.kind}" if isinstance(statement, nodes.Atomic) else type(statement).__name__
                heading = f"{verb.lower()} {self.memories[statement.memory]}, {args}"
                if self.debug and statement.subscript:
                    heading += f" as {statement.subscript.array!r}[{self.uses(statement.subscript.indices)}]"
                return heading
            case nodes.Check():
                return f"check #{statement.site} {args}"
            case nodes.Collective():
                return f"group.{statement.kind} {args}"
            case nodes.If():
                return f"if{'.unlikely' * statement.unlikely}{'.versions' * statement.chooses_version} {args}"
            case nodes.Loop():
                heading = "while"
                if isinstance(statement, nodes.For):
                    heading = f"for {self.defines([statement.counter])} in range({self.uses(statement.args[:2])})"
                return f"{heading} carrying ({self.defines(statement.carried)}) from ({self.uses(statement.inits)})"
            case nodes.Print():
                return f"print {statement.template!r}, {args}"
            case nodes.Breakpoint():
                return f"{'breakpoint' if statement.stops else 'step'} {statement.names!r}, {args}"
            case nodes.Barrier():
                return "barrier"
        return f"{self.foreign(statement)} {args}"

    def foreign(self, statement: nodes.Statement) -> str:
        """Return the class and the attributes of a kind of statement that has no text of its own."""
        held = {name: self.attribute(value) for name, value in sorted(vars(statement).items()) if name != "where"}
        return f"{type(statement).__module__}.{type(statement).__qualname__} {held}"

    def attribute(self, value: object) -> object:
        match value:
            case Value():
                return self.name(value)
            case Memory():
                return self.memories[value]
            case nodes.Region():
                return "region"
            case tuple() | list():
                return [self.attribute(each) for each in value]
        return value
