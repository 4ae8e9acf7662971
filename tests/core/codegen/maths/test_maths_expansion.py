"""What the expansions of the maths functions may contain, and where their coefficients come from."""

import fit_coefficients
import pytest
from mpmath import mp

import anabranch as ab
from anabranch import ir
from anabranch.codegen.maths import coefficients, expand
from anabranch.ir import Opcode, Type
from anabranch.ir.opcodes import SIGNATURES

every_function = pytest.mark.parametrize("opcode", sorted(ir.MATHS))


def expanded(opcode, type, *, has_fma=True, wide=True, fast=False):
    builder = ir.KernelBuilder("probe", 1, index_type=Type.I32)
    builder.exact = True
    args = tuple(builder.field(f"arg{index}", type) for index in range(SIGNATURES[opcode][0]))
    result = expand(builder, opcode, args, has_fma=has_fma, has_float64=wide, has_int64=wide, fast=fast)
    builder.store(builder.buffer("out", type), builder.index[0], result)
    kernel = builder.finish()
    ir.verify(kernel)
    return kernel.body


@every_function
@pytest.mark.parametrize("type", [Type.F32, Type.F64], ids=str)
def test_only_the_promised_operations_appear(opcode, type):
    for has_fma in (False, True):
        allowed = ir.BASIC | {Opcode.COPYSIGN, Opcode.MULADD} | ({Opcode.FMA} if has_fma else set())
        for fast in (False, True):
            body = expanded(opcode, type, has_fma=has_fma, fast=fast)
            assert {op.opcode for op in body.walk() if isinstance(op, ir.Op)} <= allowed


@every_function
def test_float32_needs_no_wide_type(opcode):
    values = [value for value in expanded(opcode, Type.F32, wide=False).walk() if isinstance(value, ir.Value)]
    assert max(value.type.bits for value in values) == 32


@every_function
def test_the_common_path_has_no_loop_and_no_table(opcode):
    *statements, _ = expanded(opcode, Type.F64).statements
    for statement in statements:
        assert isinstance(statement, ir.Op) or (statement.unlikely and not statement.otherwise.statements)


def test_float64_without_wide_integers_is_refused():
    with pytest.raises(ab.UnsupportedError, match="float64 exp") as caught:
        expanded(Opcode.EXP, Type.F64, wide=False)
    assert caught.value.code == "float64-maths-unsupported"


@pytest.mark.parametrize(("name", "width"), [("EXP", 32), ("ERF", 32), ("SIN", 64), ("LOG_RATIO", 64)])
def test_polynomials_are_what_the_script_fits(name, width):
    with mp.workdps(fit_coefficients.DIGITS):
        fitted, _ = fit_coefficients.fitted(fit_coefficients.fits(width)[name], width)
    assert getattr(coefficients, name)[width] == fitted


@pytest.mark.parametrize("width", [32, 64])
def test_constants_are_what_the_script_computes(width):
    with mp.workdps(fit_coefficients.DIGITS):
        for name, (_, numbers) in fit_coefficients.constants(width).items():
            assert getattr(coefficients, name)[width] == numbers
    assert fit_coefficients.inverse_pi() == coefficients.INVERSE_PI
