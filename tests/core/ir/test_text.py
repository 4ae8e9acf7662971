"""The text form is a cache key, so whatever changes the code must change the text."""

import math

import pytest
from ir_samples import everything

from anabranch import ir
from anabranch.errors import Location
from anabranch.ir import Const, Type


def first(kernel, kind):
    return next(statement for statement in kernel.body.walk() if isinstance(statement, kind))


def test_a_small_kernel_reads_as_it_was_built():
    b = ir.KernelBuilder("double", 1)
    x, (i,) = b.buffer("x", Type.F32), b.index
    b.if_(b.lt(i, 4), lambda: b.store(x, i, b.mul(b.load(x, i), 2)) and None)
    assert ir.to_text(b.finish()).splitlines()[1:] == [
        "  @0: global f32[]",
        "  $0: i64 in (1, 1073741824)",
        "  %2: bool = lt item0, 4:i64",
        "  if %2",
        "    %3: f32 = load @0, item0",
        "    %4: f32 = mul %3, 2.0:f32",
        "    store @0, item0, %4",
        "  else",
    ]


CODE = {
    "math": lambda k: (k, "math", "fast"),
    "wide": lambda k: (k, "wide", False),
    "group": lambda k: (k, "group", (4, 2)),
    "aliasing": lambda k: (k.memories[0], "may_alias", False),
    "shared size": lambda k: (k.memories[2], "size", 9),
    "table": lambda k: (k.memories[4], "data", b"\1\2\3\5"),
    "field bounds": lambda k: (k.fields[3], "bounds", (0, 100)),
    "opcode": lambda k: (first(k, ir.Op), "opcode", ir.Opcode.LE),
    "exact": lambda k: (first(k, ir.Op), "exact", True),
    "site": lambda k: (first(k, ir.Check), "site", 0),
    "unlikely": lambda k: (first(k, ir.If), "unlikely", False),
    "proceed": lambda k: (first(k, ir.For), "proceed", None),
    "atomic": lambda k: (first(k, ir.Atomic), "kind", "exchange"),
    "collective": lambda k: (first(k, ir.Collective), "kind", "sum"),
    "template": lambda k: (first(k, ir.Print), "template", "{}{}"),
    "stops": lambda k: (first(k, ir.Breakpoint), "stops", True),
}
DEBUG = {
    "location": lambda k: (first(k, ir.Load), "where", Location("kernels.py", 8)),
    "subscript": lambda k: (first(k, ir.Load), "subscript", ir.Subscript("y", ())),
    "name": lambda k: (k.memories[0], "name", "y"),
}


@pytest.mark.parametrize("change", CODE | DEBUG)
def test_each_change_shows_in_the_text_that_needs_it(change):
    kernel = everything()
    assert ir.to_text(kernel, debug=True) == ir.to_text(everything(), debug=True)
    setattr(*(CODE | DEBUG)[change](kernel))
    assert ir.to_text(kernel, debug=True) != ir.to_text(everything(), debug=True)
    assert (ir.to_text(kernel) != ir.to_text(everything())) == (change in CODE)


def test_constants_with_different_bits_have_different_text():
    def text(constant):
        b = ir.KernelBuilder("k", 1)
        b.neg(constant)
        return ir.to_text(b.finish())

    floats = [Const(x, Type.F64) for x in (0.0, -0.0, math.nan, -math.nan, 0.1, math.nextafter(0.1, 1))]
    constants = [*floats, Const(0.0, Type.F32), Const(0, Type.I32), Const(0, Type.U32)]
    assert len(set(map(text, constants))) == len(constants)
