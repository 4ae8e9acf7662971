"""What the shared printer cannot know about C."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from anabranch.spi import codegen, ir

Opcode, Space, Type = ir.Opcode, ir.Space, ir.Type

NUMBERS = {Type.I32: "int", Type.U32: "unsigned", Type.F32: "float"}
PRELUDE = """\
enum { false, true };
typedef struct { int item[3], local[3], group[3]; void (*barrier)(void); } Place;
#define BITS(T, value) *(int *)&(T){value}
#define CAS(T, at, old, new) *(T *)&(int){__sync_val_compare_and_swap((int *)at, BITS(T, old), BITS(T, new))}"""


class TinyC(codegen.CDialect):
    types: ClassVar = {Type.BOOL: "_Bool", Type.U8: "unsigned char", **NUMBERS}
    operations: ClassVar[Mapping[ir.Opcode | tuple[ir.Opcode, ir.Type], str]] = {
        **codegen.CDialect.operations,
        **{Opcode(name): f"__builtin_{name}f({{0}})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
        **{(Opcode.BITCAST, type): "*({type} *)&(" + name + "){ {0} }" for type, name in NUMBERS.items()},
        Opcode.ABS: "__builtin_fabsf({0})",
        Opcode.MIN: "{0} < {1} ? {0} : {1}",
        Opcode.MAX: "{0} < {1} ? {1} : {0}",
    }
    atomics: ClassVar = {("cas", type): "CAS({type}, &{0}, {1}, {2})" for type in NUMBERS}
    spaces: ClassVar = {Space.GLOBAL: "", Space.SHARED: "static", Space.PRIVATE: "", Space.CONSTANT: "static const"}
    barrier = "place->barrier();"

    def coordinate(self, coordinate: ir.Coordinate) -> str:
        return f"place->{coordinate.kind}[{coordinate.axis}]"

    def heading(self) -> Sequence[str]:
        return [f"static void kernel(const Place *place, {', '.join(self.parameters())})"]

    def frame(self, memories: Sequence[ir.Memory], body: Sequence[str]) -> list[str]:
        buffers = "".join(f"buffers[{slot}], " for slot in range(len(self.kernel.buffers)))
        entry = f"void run_item(const Place *place, void **buffers, Params *p) {{ kernel(place, {buffers}*p); }}"
        return [PRELUDE, *super().frame(memories, body), entry]
