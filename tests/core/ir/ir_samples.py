"""A kernel with every kind of statement, memory and constant."""

import math

from anabranch import ir
from anabranch.errors import Location
from anabranch.ir import Const, Space, Type


def everything():
    b = ir.KernelBuilder("größe", 2, group=(2, 4), math="strict", wide=True)
    b.watch()
    b.where = Location("kernels.py", 7, 4, 9, "    x[i] = 1")
    x, counts = b.buffer("x", Type.F32, may_alias=True), b.buffer("counts", Type.U64)
    scale, count = b.field("scale", Type.F32), b.field("count", Type.I64, (0, 99))
    tile, own = b.allocate(Space.SHARED, Type.I8, 8, "tile"), b.allocate(Space.PRIVATE, Type.BOOL, 2, "own")
    table, (row, column) = b.table(Type.I16, b"\1\2\3\4", "table"), b.index

    b.check(b.lt(column, count), ir.Site("index", "{} is past {}", b.where), [column, count])
    value = b.load(x, column)
    value.subscript = ir.Subscript("x", (row, Const(3, Type.I64)))
    b.store(tile, b.local_index[1], b.load(table, 1))
    b.store(own, b.group_index[0], Const(True, Type.BOOL))
    b.emit(ir.Barrier())
    b.where, b.exact = None, True
    for special in (-0.0, math.inf, -math.nan, 0.1):
        value = b.add(value, special)
    b.exact = False
    (value,) = b.if_(b.lt(value, scale), lambda: [b.neg(value)], lambda: [value], unlikely=True)
    (value,) = b.while_(lambda v: b.lt(v, 9), lambda v: [b.mul(v, 2)], [value])
    counter, total = ir.Variable(Type.I64, (0, 98)), ir.Variable(Type.F32)
    with b.inside() as body:
        body.yields = (b.add(total, b.convert(counter, Type.F32)),)
        proceed = b.lt(total, 50)
    (value,) = b.emit(ir.For(counter, Const(0, Type.I64), count, [total], [value], body, proceed)).results
    b.atomic("cas", counts, 0, 2**64 - 1, 1)
    b.emit(ir.Print("{} {}\n", [row, value]))
    b.emit(ir.Breakpoint({"pair": [0, 1]}, [row, value], stops=False))
    b.store(x, column, b.emit(ir.Collective("cumsum", value)))
    return b.finish()
