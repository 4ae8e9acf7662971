"""A kernel as JSON, and back. The form is plain data: loading it runs nothing, and verifies what it built.

A value is the number that its definition was given, or `[type, literal]` for a constant. Float literals are the hex of
a big-endian double, which keeps infinities, NaNs and signed zeros exact.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable
from typing import Any, get_args

from anabranch.errors import Location
from anabranch.ir import statements as nodes
from anabranch.ir.kernel import VERSION, Abi, Kernel, MathMode, Site, Slot, params_format
from anabranch.ir.opcodes import Opcode
from anabranch.ir.types import Type
from anabranch.ir.values import Const, Coordinate, Field, Memory, Space, Value, Variable
from anabranch.ir.verifier import MalformedKernelError, verify

_FORMAT = "anabranch-ir"
_COORDINATES = {"index": "item", "local_index": "local", "group_index": "group"}


def to_json(kernel: Kernel) -> str:
    """Return the whole kernel as JSON, locations and names included. Equal kernels give equal text."""
    return json.dumps(_JsonWriter(kernel).document(), separators=(",", ":"))


def from_json(text: str | bytes) -> Kernel:
    """Return the kernel that `to_json` wrote, verified.

    Anything else, a higher `VERSION` included, raises `MalformedKernelError`.
    """
    try:
        document = json.loads(text)
        if document["format"] != _FORMAT or not 1 <= document["version"] <= VERSION:
            raise MalformedKernelError(f"this is not {_FORMAT} of version {VERSION} or older")
        kernel = _JsonReader(document).kernel()
        verify(kernel)
    except MalformedKernelError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise MalformedKernelError(f"the serialised kernel is damaged: {error!r}") from error
    return kernel


class _JsonWriter:
    """Turns one kernel into plain data, numbering its values and source locations as it meets them."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.numbers: dict[Value, int] = {}
        self.places: dict[Location | None, int] = {}

    def document(self) -> dict[str, Any]:
        kernel = self.kernel
        return {
            "format": _FORMAT,
            "version": VERSION,
            "name": kernel.name,
            "group": kernel.group,
            "math": kernel.math,
            "wide": kernel.wide,
            "optimise": kernel.optimise,
            "low_thresholds": kernel.low_thresholds,
            "slots": [[slot.element.value, slot.reads, slot.writes] for slot in kernel.abi.slots],
            "memories": [
                [m.space, m.element.value, m.name, m.size, m.data.hex(), m.may_alias] for m in kernel.memories
            ],
            "fields": [[field.name, *self.define(field)] for field in kernel.fields],
            **{key: self.defines(getattr(kernel, key)) for key in _COORDINATES},
            "sites": [
                [site.kind, site.message, self.place(site.location), [type.value for type in site.value_types]]
                + [site.builtin] * bool(site.builtin)
                for site in kernel.sites
            ],
            "faults": kernel.faults and kernel.memories.index(kernel.faults),
            "fault_offset": kernel.fault_offset and self.use(kernel.fault_offset),
            "body": self.region(kernel.body),
            "places": list(self.places),
        }

    def place(self, location: Location | None) -> int:
        return self.places.setdefault(location, len(self.places))

    def define(self, value: Value) -> list[Any]:
        self.numbers[value] = len(self.numbers)
        return [self.numbers[value], value.type.value, value.bounds]

    def defines(self, values: Iterable[Value]) -> list[Any]:
        return [self.define(value) for value in values]

    def use(self, value: Value) -> Any:
        if not isinstance(value, Const):
            return self.numbers[value]
        return [value.type.value, struct.pack(">d", value.value).hex() if value.type.is_float else value.value]

    def uses(self, values: Iterable[Value]) -> list[Any]:
        return [self.use(value) for value in values]

    def region(self, region: nodes.Region) -> list[Any]:
        return [[self.statement(statement) for statement in region.statements], self.uses(region.yields)]

    def statement(self, statement: nodes.Statement) -> dict[str, Any]:
        entry = {"do": type(statement).__name__, "at": self.place(statement.where), "args": self.uses(statement.args)}
        entry |= self.details(statement)
        if statement.regions:
            entry["regions"] = [self.region(region) for region in statement.regions]
        if isinstance(statement, nodes.For) and statement.proceed is not None:
            entry["proceed"] = self.use(statement.proceed)
        entry["results"] = self.defines(_results(statement))
        return entry

    def details(self, statement: nodes.Statement) -> dict[str, Any]:
        """Return the entries that only this kind of statement has."""
        match statement:
            case nodes.Op():
                return {"opcode": statement.opcode, "exact": statement.exact}
            case nodes.Access():
                spelling = statement.subscript
                return {
                    "memory": self.kernel.memories.index(statement.memory),
                    "subscript": spelling and [spelling.array, self.uses(spelling.indices)],
                    **({"kind": statement.kind} if isinstance(statement, nodes.Atomic) else {}),
                }
            case nodes.Check():
                return {"site": statement.site}
            case nodes.Collective():
                return {"kind": statement.kind}
            case nodes.If():
                return {"unlikely": statement.unlikely, "chooses_version": statement.chooses_version}
            case nodes.For():
                return {"variables": self.defines([statement.counter, *statement.carried])}
            case nodes.While():
                return {"variables": self.defines(statement.carried)}
            case nodes.Print():
                return {"template": statement.template}
            case nodes.Breakpoint():
                return {"names": statement.names, "stops": statement.stops}
        return {}


def _results(statement: nodes.Statement) -> tuple[Value, ...]:
    return (statement,) if isinstance(statement, Value) else getattr(statement, "results", ())


def _one_of(choices: Any, name: str) -> Any:
    if name not in get_args(choices):
        raise ValueError(f"{name!r} is not one of {get_args(choices)}")
    return name


class _JsonReader:
    """Builds a kernel from what `_JsonWriter` made. Damaged data may raise any error, which `from_json` reports."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.values: dict[int, Value] = {}
        self.places = [place and Location(*place) for place in document["places"]]
        self.memories = tuple(
            Memory(Space(space), Type(element), name, size, bytes.fromhex(data), may_alias)
            for space, element, name, size, data, may_alias in document["memories"]
        )

    def kernel(self) -> Kernel:
        document = self.document
        fields = tuple(self.define(Field(name, Type(entry[1])), entry) for name, *entry in document["fields"])
        coordinates = {key: self.coordinates(kind, document[key]) for key, kind in _COORDINATES.items()}
        group = document["group"] and tuple(document["group"])
        slots = tuple(Slot(Type(element), reads, writes) for element, reads, writes in document["slots"])
        sites = tuple(
            Site(kind, message, self.places[place], tuple(map(Type, types)), *builtin)
            for kind, message, place, types, *builtin in document["sites"]
        )
        return Kernel(
            name=document["name"],
            body=self.region(*document["body"]),
            abi=Abi(document["name"], len(document["index"]), group, slots, params_format(fields)),
            memories=self.memories,
            fields=fields,
            group=group,
            math=_one_of(MathMode, document["math"]),
            wide=document["wide"],
            optimise=document.get("optimise", True),
            low_thresholds=document.get("low_thresholds", False),
            sites=sites,
            faults=None if document["faults"] is None else self.memories[document["faults"]],
            fault_offset=None if document["fault_offset"] is None else fields[document["fault_offset"]],
            **coordinates,
        )

    def coordinates(self, kind: Any, entries: list[Any]) -> Any:
        return tuple(
            self.define(Coordinate(kind, axis, Type(entry[1]), entry[2]), entry) for axis, entry in enumerate(entries)
        )

    def define(self, value: Value, entry: list[Any]) -> Any:
        number, type, bounds = entry
        if Type(type) is not value.type:
            raise ValueError(f"value {number} is {value.type}, not {type}")
        value.bounds = bounds and (int(bounds[0]), int(bounds[1]))
        self.values[number] = value
        return value

    def use(self, entry: Any) -> Value:
        if not isinstance(entry, list):
            return self.values[entry]
        type = Type(entry[0])
        return Const(struct.unpack(">d", bytes.fromhex(entry[1]))[0] if type.is_float else entry[1], type)

    def uses(self, entries: list[Any]) -> tuple[Value, ...]:
        return tuple([self.use(entry) for entry in entries])

    def region(self, statements: list[Any], yields: list[Any]) -> nodes.Region:
        return nodes.Region([self.statement(entry) for entry in statements], self.uses(yields))

    def statement(self, entry: dict[str, Any]) -> nodes.Statement:
        build = self.compound if "regions" in entry else self.access if "memory" in entry else self.simple
        statement = build(entry, self.uses(entry["args"]))
        statement.where = self.places[entry["at"]]
        for value, definition in zip(_results(statement), entry["results"], strict=True):
            self.define(value, definition)
        return statement

    def simple(self, entry: dict[str, Any], args: tuple[Value, ...]) -> nodes.Statement:
        match entry["do"]:
            case "Op":
                return nodes.Op(Opcode(entry["opcode"]), args, Type(entry["results"][0][1]), entry["exact"])
            case "Check":
                return nodes.Check(args[0], entry["site"], args[1:])
            case "Barrier":
                return nodes.Barrier()
            case "Collective":
                return nodes.Collective(_one_of(nodes.CollectiveKind, entry["kind"]), *args)
            case "Print":
                return nodes.Print(entry["template"], args)
            case "Breakpoint":
                return nodes.Breakpoint(entry["names"], args, entry["stops"])
        raise ValueError(f"{entry['do']!r} is not a simple statement")

    def access(self, entry: dict[str, Any], args: tuple[Value, ...]) -> nodes.Statement:
        memory = self.memories[entry["memory"]]
        access: nodes.Access
        if entry["do"] == "Atomic":
            access = nodes.Atomic(_one_of(nodes.AtomicKind, entry["kind"]), memory, args[0], args[1:])
        else:
            access = {"Load": nodes.Load, "Store": nodes.Store}[entry["do"]](memory, *args)
        if entry["subscript"]:
            array, indices = entry["subscript"]
            access.subscript = nodes.Subscript(array, self.uses(indices))
        return access

    def compound(self, entry: dict[str, Any], args: tuple[Value, ...]) -> nodes.Statement:
        variables = [self.define(Variable(Type(variable[1])), variable) for variable in entry.get("variables", ())]
        match entry["do"], [self.region(*region) for region in entry["regions"]]:
            case "If", [then, otherwise]:
                branch = nodes.If(args[0], then, otherwise, entry["unlikely"])
                branch.chooses_version = entry.get("chooses_version", False)
                return branch
            case "While", [head, body]:
                return nodes.While(variables, args, head, body)
            case "For", [body]:
                proceed = self.use(entry["proceed"]) if "proceed" in entry else None
                return nodes.For(variables[0], args[0], args[1], variables[1:], args[2:], body, proceed)
        raise ValueError(f"{entry['do']!r} does not have these regions")
