import pytest
from ir_samples import everything

from anabranch import ir
from anabranch.errors import Location
from anabranch.ir import Const, Opcode, Space, Type

TRUE, INT, LONG, FLOAT = (Const(1, type) for type in (Type.BOOL, Type.I32, Type.I64, Type.F32))
SITE = ir.Site("assert", "", None)


def leak(b):
    with b.inside() as then:
        inner = b.neg(INT)
    b.emit(ir.If(TRUE, then, ir.Region()))
    b.neg(inner)


def leak_counter(b):
    b.for_(0, 1, lambda k: None)
    b.neg(b.current.statements[-1].counter)


BROKEN = [
    ("not in scope", leak),
    ("not in scope", leak_counter),
    ("not in scope", lambda b: b.neg(ir.Field("stranger", Type.I32))),
    ("defines a value again", lambda b: b.emit(b.neg(INT))),
    ("storage type", lambda b: b.neg(Const(1, Type.I8))),
    ("takes 2 operands", lambda b: b.op(Opcode.ADD, INT)),
    ("does not take", lambda b: b.add(INT, LONG)),
    ("does not take", lambda b: b.div(INT, INT)),
    ("does not take", lambda b: b.and_(FLOAT, FLOAT)),
    ("type is wrong", lambda b: b.operation(Opcode.LT, (INT, INT), Type.I32)),
    ("type is wrong", lambda b: b.saturate(FLOAT, Type.F64)),
    ("type is wrong", lambda b: b.operation(Opcode.CONVERT, (INT,), Type.BOOL)),
    ("sizes differ", lambda b: b.bitcast(FLOAT, Type.I64)),
    ("must be a bool", lambda b: b.select(INT, INT, INT)),
    ("must be a bool", lambda b: b.if_(INT, lambda: None)),
    ("must be a bool", lambda b: b.check(INT, SITE)),
    ("must be a bool", lambda b: b.emit(ir.For(ir.Variable(Type.I32), INT, INT, [], [], ir.Region(), INT))),
    ("must yield", lambda b: b.if_(TRUE, lambda: [INT], lambda: [LONG])),
    ("must yield", lambda b: b.while_(lambda: INT, lambda: None)),
    ("must yield", lambda b: b.for_(0, 1, lambda k, total: [k], [INT])),
    ("share a signed type", lambda b: b.for_(INT, LONG, lambda k: None)),
    ("carried types", lambda b: b.emit(ir.While([ir.Variable(Type.I32)], [LONG], ir.Region(), ir.Region()))),
    ("not the kernel's", lambda b: b.load(ir.Memory(Space.GLOBAL, Type.I32, "x"), 0)),
    ("signed integer", lambda b: b.load(b.buffer("x", Type.I32), Const(0, Type.U32))),
    ("element's type", lambda b: b.store(b.buffer("x", Type.I32), 0, FLOAT)),
    ("is constant", lambda b: b.store(b.table(Type.I32, bytes(4), "t"), 0, 1)),
    ("global or shared", lambda b: b.atomic("add", b.allocate(Space.PRIVATE, Type.I32, 1, "p"), 0, 1)),
    ("bad type", lambda b: b.atomic("xor", b.buffer("x", Type.F32), 0, 1)),
    ("number of operands", lambda b: b.atomic("cas", b.buffer("x", Type.I32), 0, 1)),
    ("no such site", lambda b: b.emit(ir.Check(TRUE, 0, []))),
    ("too many values", lambda b: b.check(TRUE, SITE, [INT] * 5)),
    ("must be integers", lambda b: b.check(TRUE, SITE, [FLOAT])),
    ("no groups", lambda b: b.emit(ir.Barrier())),
    ("no groups", lambda b: b.emit(ir.Collective("sum", INT))),
]


def test_a_sound_kernel_passes_and_is_left_alone():
    kernel = everything()
    ir.verify(kernel)
    assert ir.to_json(kernel) == ir.to_json(everything())


@pytest.mark.parametrize(("rule", "build"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_a_broken_rule_is_named_with_its_place(rule, build):
    b = ir.KernelBuilder("broken", 1)
    b.where = Location("kernels.py", 7)
    build(b)
    with pytest.raises(ir.MalformedKernelError, match=f"'broken'.*kernels.py:7.*{rule}"):
        ir.verify(b.finish())
