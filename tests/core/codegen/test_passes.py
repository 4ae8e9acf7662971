"""What every pass may rely on: declared effects, bounds that belong to a place, and the optimiser's switch."""

import ast
import dataclasses
from pathlib import Path

import numpy as np
import pytest
from frontend_rig import target, translate

import anabranch as ab
from anabranch import codegen, ir
from anabranch.ir import Type

ROOT = Path(__file__).parents[3]


class Shuffle(ir.Statement, ir.Value):
    """A third party's statement, which declares nothing."""

    def __init__(self, value, distance=1):
        ir.Value.__init__(self, value.type)
        self.args, self.distance = (value,), distance


class Clock(Shuffle):
    effects = ir.Effects()


class Twice(ir.Statement):
    def __init__(self, body):
        self.body, self.regions = body, (body,)


def sketch():
    b = ir.KernelBuilder("k", 1)
    return b, b.buffer("x", Type.I64)


def count(kind, region):
    return sum(isinstance(statement, kind) for statement in region.walk())


@pytest.mark.parametrize(("kind", "kept", "loads"), [(Shuffle, 1, 2), (Clock, 0, 1)])
def test_a_statement_that_declares_no_effects_has_them_all(kind, kept, loads):
    b, x = sketch()
    first = b.load(x, 0)
    b.emit(kind(first))
    b.store(x, 1, b.add(first, b.load(x, 0)))
    simplified = codegen.simplify(b.finish())
    assert (count(kind, simplified.body), count(ir.Load, simplified.body)) == (kept, loads)


@pytest.mark.parametrize(("kind", "inside"), [(Shuffle, 1), (Clock, 0)])
def test_no_load_is_hoisted_past_unknown_effects(kind, inside):
    b, x = sketch()
    out = b.buffer("out", Type.I64)

    def body(k):
        b.store(out, k, b.add(b.load(x, 0), b.emit(kind(k))))

    b.for_(0, b.grid[0], body)
    codegen.hoist_from_loops(b.current)
    (loop,) = (statement for statement in b.current.walk() if isinstance(statement, ir.For))
    assert count(ir.Load, loop.body) == inside


@pytest.mark.parametrize("kind", [Shuffle, Clock])
def test_a_foreign_result_is_never_uniform(kind):
    b, _ = sketch()
    result = b.emit(kind(b.grid[0]))
    assert codegen.Uniformity(b.current, {}).stride(result) is None


def test_a_foreign_statement_has_its_own_text():
    def text(make):
        b, _ = sketch()
        b.emit(make(b.grid[0]))
        return ir.to_text(b.finish())

    makers = [
        Shuffle,
        Clock,
        lambda value: Shuffle(value, 2),
        lambda value: Shuffle(ir.Const(1, Type.I64)),
        lambda _: ir.Barrier(),
        lambda _: ir.Statement(),
    ]
    assert len(set(map(text, makers))) == len(makers)
    assert text(Shuffle) == text(Shuffle)


def test_the_regions_of_a_foreign_statement_are_rewritten_as_if_they_repeat():
    b, x = sketch()
    index = b.add(b.index[0], 1)
    b.store(x, index, 1)
    b.emit(Twice(b.region(lambda: b.store(x, index, b.add(b.load(x, index), 1)) and None)))
    simplified = codegen.simplify(b.finish())
    ir.verify(simplified)
    twice = simplified.body.statements[-1]
    assert twice.body is twice.regions[0]
    assert count(ir.Load, twice.body) == 1


def test_bounds_are_claimed_only_where_a_value_is_defined():
    b, x = sketch()
    outer = b.add(b.grid[0], b.load(x, 0))
    with b.inside():
        assert b.claim(outer, (0, 9)).bounds is None
        assert b.claim(b.neg(outer), (-9, 0)).bounds == (-9, 0)


def test_no_pass_writes_bounds_itself():
    writers = {
        path.relative_to(ROOT).as_posix()
        for folder in ("core", "backends")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr == "bounds" and isinstance(node.ctx, ast.Store)
    }
    assert writers == {f"core/anabranch/ir/{name}.py" for name in ("values", "builder", "serial")}


@pytest.mark.parametrize(("version", "wraps"), [(1, 0), (2, 1)])
def test_a_backend_that_lists_every_opcode_gets_only_those_of_its_version(version, wraps):
    listing = dataclasses.replace(target(), operations=frozenset({*ir.Opcode, "check"}), ir_version=version)
    prepared = codegen.prepare(translate("x[i] = x[n[i]]").kernel, listing)
    assert sum(isinstance(op, ir.Op) and op.opcode is ir.Opcode.WRAP for op in prepared.body.walk()) == wraps


def test_only_the_choice_of_a_version_is_split():
    b, x = sketch()
    b.if_(b.lt(b.grid[0], 5), lambda: b.store(x, 0, 1) and None, unlikely=True)
    assert codegen.split_versions(b.finish()) is None
    assert codegen.split_versions(codegen.prepare(translate("x[i] = 1").kernel, target())) is not None


def smooth(x, out):
    i = ab.index()
    out[i] = x[i - 1] + x[i] * (2 + i - i) + x[i]


@pytest.mark.parametrize("device", ["cpu", "opencl", "webgpu", "sim"])
def test_the_optimiser_can_be_turned_off_on_any_device(device, monkeypatch):
    x, sources = np.arange(100, dtype=np.int32), []
    for setting in ("", "off"):
        monkeypatch.setenv("ANABRANCH_OPTIMISER", setting)
        kernel, out = ab.kernel(smooth), np.zeros_like(x)
        with ab.device(device):
            kernel[100](x, out)
            compiled = kernel[100].compile(x, out)
            with pytest.raises(ab.KernelError, match="index 100 is out of range"):
                kernel[101](x, out.copy())
        np.testing.assert_array_equal(out, np.roll(x, 1) + 3 * x)
        sources.append(compiled.source)
        prepared = codegen.prepare(compiled._specialisation.translation.kernel, compiled._specialisation.target)
        loads = sum(isinstance(s, ir.Load) and s.memory.name == "x" for s in prepared.body.walk())
        assert (loads == 3) == (setting == "off" or device == "sim")
    assert sources[0] != sources[1]
    assert device != "cpu" or "items run one by one" in compiled.explain()


@pytest.mark.parametrize("setting", ["0", "of", "on,off"])
def test_a_setting_that_means_nothing_is_refused(setting, monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", setting)
    with pytest.raises(ab.CompileError, match="ANABRANCH_OPTIMISER cannot be") as caught, ab.device("cpu"):
        ab.kernel(smooth)[4](np.ones(4), np.ones(4))
    assert caught.value.location.filename == __file__
