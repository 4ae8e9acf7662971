"""`ANABRANCH_OPTIMISER=check` names the pass that goes wrong, and accuses none that does not."""

import dataclasses

import numpy as np
import pytest

import anabranch as ab
import anabranch_cpu.compiler
from anabranch import codegen, ir
from anabranch_cpu.compiler import plan_ir
from anabranch_cpu.compiler.plan import interleaving, row_loops
from anabranch_cpu.compiler.plan.check_elimination import span, speculation


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "check")
    with ab.device("cpu"):
        yield


def blamed(function, grid, *args, **options):
    """The error of a launch, which must have changed nothing."""
    before = [np.copy(arg) for arg in args]
    with pytest.raises(ab.CompileError) as caught:
        ab.kernel(**options)(function)[grid](*args)
    assert caught.value.code == "miscompiled"
    np.testing.assert_equal(list(args), before)
    return caught.value


def list_lengths(following, out):
    i = ab.index()
    node, length = following[i], 0
    while node >= 0:
        length += 1
        node = following[node]
    out[i] = length


def lists():
    return np.maximum(np.arange(100, dtype=np.int32) - 7, -1), np.zeros(100, np.int32)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_bounds_that_escape_their_branch_are_blamed_on_narrowing(device, monkeypatch):
    def claim_anywhere(builder, value, bounds):
        value.bounds = bounds if value.bounds in (None, (value.type.lowest, value.type.highest)) else value.bounds
        return value

    monkeypatch.setattr("anabranch.codegen.optimise.narrowing._Narrowing.claim", claim_anywhere)
    with ab.device(device):
        error = blamed(list_lengths, 100, *lists())
    assert error.message.startswith("the pass 'narrow-integers' miscompiled the kernel list_lengths: a value that")
    assert error.message.endswith("is -1")
    assert error.location.filename == __file__
    assert "ANABRANCH_OPTIMISER=off" in error.hint
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "off")
    following, out = lists()
    with ab.device(device):
        ab.kernel(list_lengths)[100](following, out)
    assert out.tolist() == [i // 7 for i in range(100)]


def swap_fields(p):
    i = ab.index()
    p[2 * i] = 5
    p[2 * i + 1] = p[2 * i + 1 - i // 1000 - 1] + p[2 * i + 1]


def test_a_store_that_moves_past_a_load_is_blamed(monkeypatch):
    monkeypatch.setattr(interleaving, "_may_move", lambda *_: True)
    error = blamed(swap_fields, 100, np.arange(200))
    assert "'gather-records'" in error.message
    assert "of the memory of 'p' becomes" in error.message


def shift(x, out):
    i = ab.index()
    out[i] += x[i + 1] * (i % 3)


def look_up(table, keys, out):
    i = ab.index()
    out[i] += 1
    out[i] += table[keys[i]]


def test_a_span_that_is_one_too_long_is_blamed_on_the_plan(monkeypatch):
    require = span.SpanConditions.require_not_negative
    monkeypatch.setattr(
        span.SpanConditions,
        "require_not_negative",
        lambda self, slope, rest, path: require(self, slope, self.builder.add(rest, 1), path),
    )
    monkeypatch.setattr(row_loops, "is_idempotent", lambda body: True)
    assert (
        "'plan' miscompiled the kernel shift: element 99 of 'x' is used"
        in blamed(shift, 99, np.ones(99), np.ones(99)).message
    )


def test_an_item_that_runs_twice_is_blamed_on_the_plan(monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "check,low-thresholds")
    monkeypatch.setattr(speculation, "is_idempotent", lambda body: True)
    keys = np.where(np.arange(200) == 50, -1, 1)
    assert "'plan' miscompiled" in blamed(look_up, 200, np.ones(5), keys, np.zeros(200)).message


def test_a_false_stride_and_a_ragged_step_are_blamed_on_the_plan(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(codegen.Uniformity, "_of_operation", lambda self, op: self.stride(op.args[0]))
        assert "from lane to lane" in blamed(shift, 99, np.ones(100), np.ones(99)).message
    monkeypatch.setattr(row_loops, "ItemSchedule", lambda lanes=1, **more: plan_ir.ItemSchedule(lanes))
    assert "are said to be whole steps" in blamed(shift, 99, np.ones(100), np.ones(99)).message


def without(kind):
    def drop(kernel, target):
        body = ir.Region([statement for statement in kernel.body.statements if not isinstance(statement, kind)])
        return dataclasses.replace(kernel, body=body)

    return drop


def never_leave(kernel, target):
    for loop in kernel.body.walk():
        if isinstance(loop, ir.While):
            loop.body.yields = loop.carried
    return dataclasses.replace(kernel)


def narrow_a_parameter(kernel, target):
    kernel.fields[1].bounds = (0, 0)
    return dataclasses.replace(kernel)


def refuse_all(kernel, target):
    check = next(statement for statement in kernel.body.walk() if isinstance(statement, ir.Check))
    check.args = (ir.Const(False, ir.Type.BOOL), *check.values)
    return dataclasses.replace(kernel)


@pytest.mark.parametrize(
    ("run", "items", "problem"),
    [
        (without(ir.Store), 100, "element 0 of the memory of 'out' becomes"),
        (without(ir.Check), 101, "element 100 of 'following' is used, and it has 100"),
        (without(ir.Load), 100, "it uses a value that is not in scope"),
        (never_leave, 100, "a loop has not ended"),
        (narrow_a_parameter, 100, "it changed the bounds of a parameter"),
        (refuse_all, 100, "it made up a fault of item (0,), index 0 is out of range"),
    ],
)
def test_a_backends_own_pass_is_checked_too(run, items, problem, monkeypatch):
    passes = (codegen.Pass("mine", run), *anabranch_cpu.compiler.PASSES)
    monkeypatch.setattr(anabranch_cpu.compiler, "PASSES", passes)
    message = blamed(list_lengths, items, *lists()).message
    assert message.startswith("the pass 'mine' miscompiled")
    assert problem in message


def test_a_lost_fault_is_blamed(monkeypatch):
    def insist(x):
        assert x[0] > ab.index()

    def drop_asserts(kernel, target):
        kept = [s for s in kernel.body.statements if not isinstance(s, ir.Check)]
        return dataclasses.replace(kernel, body=ir.Region(kept))

    monkeypatch.setattr(
        anabranch_cpu.compiler, "PASSES", (codegen.Pass("mine", drop_asserts), *anabranch_cpu.compiler.PASSES)
    )
    assert "it lost the fault of item (3,)" in blamed(insist, 4, np.array([3])).message


def racing(x, count, out):
    out[ab.index()] = x[0]
    x[0] = ab.index()


def taking_places(x, count, out):
    out[ab.atomic_add(count, 0, 1)] = ab.index()


def summing_floats(x, count, out):
    ab.atomic_add(x, 0, 0.1 * ab.index() ** 3)
    out[ab.index()] = 1


def reading_unset_memory(x, count, out):
    own = ab.private(4, np.float64)
    own[ab.index() % 4] = 1
    out[ab.index()] = own[count[0]]


def rounding(x, count, out):
    out[ab.index()] = np.exp(x[ab.index()] / 7) + np.sin(ab.index())


@pytest.mark.parametrize("device", ["cpu", "opencl", "webgpu"])
@pytest.mark.parametrize("function", [racing, taking_places, summing_floats, reading_unset_memory, rounding])
def test_no_pass_is_blamed_for_a_result_that_may_vary(function, device):
    out = np.full(100, np.nan)
    with ab.device(device):
        ab.kernel(function)[100](np.arange(100.0), np.zeros(1, np.int32), out)
    assert not np.isnan(out[:: 4 if function is reading_unset_memory else 1]).any()


def test_faults_flows_and_overlapping_arguments_behave_as_ever():
    x, out = ab.asarray(np.arange(50.0)), ab.zeros(50)
    kernel = ab.kernel(shift)
    kernel[50](x, out)
    kernel[49](out, ab.zeros(49))
    with pytest.raises(ab.KernelError, match="index 50 is out of range"):
        ab.synchronize()
    out[...] = 0
    with ab.flow():
        kernel[49](x, out)
    assert out.numpy()[:4].tolist() == [0, 2, 6, 0]

    @ab.kernel
    def through(a, b, bits):
        i = ab.index()
        a[i] = i
        bits[2 * i] += 1
        b[i] += b[i]

    whole = np.zeros(41, np.int64)
    through[40](whole[1:], whole[:0:-1][::-1], whole[1:].view(np.int32))
    assert whole[1:].tolist() == [2 * (i + 1) for i in range(40)]
