"""The promises of a `Driver` and its queues about programs, launches and threads. These rules call it directly."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from anabranch_conformance.support.bare_driver import affine_kernel, builder, random_bytes
from anabranch_conformance.support.races import DEPTHS, THREADS, run_together
from anabranch_conformance.support.slow_work import SlowWork

Opcode, Type = ir.Opcode, ir.Type


@pytest.fixture
def triple(bare):
    return bare.load(affine_kernel(bare.target, 3))


def test_threads_may_allocate_and_free_at_once(bare):
    def allocate(_):
        return bare.allocate(256)

    def allocate_or_free(number):
        return allocate(number) if number % 2 else bare.free(spare.pop())

    held, spare = [], [allocate(number) for number in range(THREADS * len(DEPTHS))]
    for depth in DEPTHS:
        held += run_together(allocate, bare.driver, depth)
        held += run_together(allocate_or_free, bare.driver, depth)[1::2]
    for buffers in run_together(
        lambda number: [allocate(number) for _ in range(50)]
    ):  # A race in native code needs speed.
        held += buffers
    for seed, buffer in enumerate(held):
        bare.write(bare.first, buffer, 0, random_bytes(256, seed))
    found = [bare.read(bare.first, buffer, 0, 256) for buffer in held]
    bare.finish(bare.first)
    spoiled = sum(not np.array_equal(data, random_bytes(256, seed)) for seed, data in enumerate(found))
    assert not spoiled, "threads that allocated at once were given the same memory"


def test_threads_may_load_at_once(bare):
    kernels = [affine_kernel(bare.target, 20 + number) for number in range(THREADS)]
    binaries = [bare.compile(kernel) for kernel in kernels]
    for depth in DEPTHS[::2]:
        programs = run_together(lambda number: bare.load(kernels[number], binaries[number]), bare.driver, depth)
        assert [bare.apply(program) for program in programs] == [*range(20, 20 + THREADS)]


@pytest.mark.parametrize("depth", DEPTHS[::2])
def test_threads_may_make_queues_and_use_one_program_on_them_at_once(bare, triple, depth):
    queues = run_together(lambda _: bare.queue(), bare.driver, depth)
    assert len({id(queue) for queue in [*queues, bare.first]}) == THREADS + 1, "a queue is not new"
    sources, targets = ([bare.allocate(256) for _ in queues] for _ in range(2))
    data = [random_bytes(256, number) for number in range(THREADS)]
    for step in (
        lambda n: bare.write(queues[n], sources[n], 0, data[n]),
        lambda n: queues[n].launch(*triple.command(64, [sources[n]], n)),
        lambda n: queues[n].copy(targets[n], 0, sources[n], 0, 256),
    ):
        run_together(step, bare.first, depth)
    found = run_together(lambda n: bare.read(queues[n], targets[n], 0, 256), bare.first, depth)
    run_together(lambda n: bare.finish(queues[n]), bare.first, depth)
    for number in range(THREADS):
        np.testing.assert_array_equal(found[number].view(np.uint32), data[number].view(np.uint32) * 3 + number)


def test_a_queue_keeps_its_order_when_it_passes_from_thread_to_thread(bare, triple):
    slow, buffer, expected = SlowWork(bare), bare.buffer_with(np.zeros(4, np.uint8)), 0
    slow.queue(bare.first, 0.03)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for term in range(1, 7):
            command, expected = triple.command(1, [buffer], term), expected * 3 + term
            if term % 3:
                (one, other)[term % 3 - 1].submit(bare.first.launch, *command).result()
            else:
                bare.first.launch(*command)
        assert one.submit(bare.contents, buffer, 4).result().view(np.uint32)[0] == expected


@pytest.mark.parametrize("across_queues", [False, True])
def test_each_kind_of_work_waits_for_each_other_kind(bare, triple, across_queues):
    """Hardware has separate engines for copies and for kernels, and drivers take short cuts with small transfers."""
    slow, first = SlowWork(bare), bare.first
    for nbytes, later in itertools.product((16, 128 << 10), ("write", "copy", "launch", "read")):
        second = bare.queue() if across_queues else first
        old, new = random_bytes(nbytes), random_bytes(nbytes, 1)
        spare, zeros = bare.buffer_with(new), np.zeros_like(old)
        earlier_kinds = {kind: bare.buffer_with(old) for kind in ("write", "copy", "launch", "read")}
        source = bare.buffer_with(zeros)
        slow.queue(first, 0.02)
        first.launch(*triple.command(nbytes // 4, [earlier_kinds["launch"]], 0))
        first.copy(earlier_kinds["copy"], 0, source, 0, nbytes)
        bare.write(first, earlier_kinds["write"], 0, zeros)
        read_first = bare.read(first, earlier_kinds["read"], 0, nbytes)
        if across_queues:
            second.wait(first.mark(spi.MarkOptions()))
        between = {"write": zeros, "copy": zeros, "launch": (old.view(np.uint32) * 3).view(np.uint8), "read": old}
        found = {}
        for earlier, buffer in earlier_kinds.items():
            if later == "write":
                bare.write(second, buffer, 0, new)
            elif later == "copy":
                second.copy(buffer, 0, spare, 0, nbytes)
            elif later == "launch":
                second.launch(*triple.command(nbytes // 4, [buffer], 1))
            else:
                found[earlier] = bare.read(second, buffer, 0, nbytes)
        bare.finish(second)
        bare.finish(first)
        assert np.array_equal(read_first, old), f"a {later} of {nbytes} bytes overtook a read"
        for earlier, buffer in earlier_kinds.items():
            launched = (between[earlier].view(np.uint32) * 3 + 1).view(np.uint8)
            expected = {"launch": launched, "read": between[earlier]}.get(later, new)
            result = found[earlier] if found else bare.contents(buffer, nbytes)
            assert np.array_equal(result, expected), f"a {later} of {nbytes} bytes overtook a {earlier}"


def test_a_queue_holds_over_a_thousand_pieces_of_work(bare, triple):
    """The core stops at 1,024."""
    buffer, expected = bare.buffer_with(np.zeros(4, np.uint8)), 0
    SlowWork(bare).queue(bare.first, 0.03)
    for term in range(1030):
        bare.first.launch(*triple.command(1, [buffer], term))
        expected = (expected * 3 + term) % 2**32
    assert bare.contents(buffer, 4).view(np.uint32)[0] == expected


def test_a_chain_of_waits_through_many_queues_of_any_priority(bare, triple):
    buffer, expected = bare.buffer_with(np.zeros(4, np.uint8)), 0
    queues = [bare.queue(priority=priority) for priority in (-(2**40), -1000, 0, 1000, 2**40) * 4]
    mark = SlowWork(bare).mark(0.03)
    for term, queue in enumerate(queues):
        queue.wait(mark)
        queue.launch(*triple.command(1, [buffer], term))
        mark, expected = queue.mark(spi.MarkOptions()), (expected * 3 + term) % 2**32
    queues[-1].wait(mark)  # A queue may wait for a mark of its own.
    bare.first.wait(mark)
    assert bare.contents(buffer, 4).view(np.uint32)[0] == expected


def test_freeing_a_buffer_and_closing_a_queue_leave_other_work_alone(bare, triple):
    idle, before, buffer, after = (
        bare.queue(),
        bare.allocate(256),
        bare.buffer_with(random_bytes(256)),
        bare.allocate(256),
    )
    SlowWork(bare).queue(bare.first, 0.03)
    bare.first.launch(*triple.command(64, [buffer], 1))
    bare.close_queue(idle)
    bare.free(before)
    bare.free(after)
    for _ in range(3):
        bare.write(bare.queue(), bare.allocate(256), 0, random_bytes(256, 1))
    np.testing.assert_array_equal(bare.contents(buffer, 256).view(np.uint32), random_bytes(256).view(np.uint32) * 3 + 1)


def test_code_that_cannot_be_loaded_is_a_compile_error_and_harms_nothing(bare):
    kernel = affine_kernel(bare.target, 5)
    with pytest.raises(ab.CompileError):
        bare.load(kernel, spi.Binary(code=b"no compiler made this " * 20, source=""))
    assert bare.apply(bare.load(kernel)) == 5


def test_every_field_of_a_long_parameter_block_arrives_whole(bare):
    """It passes 256 bytes, where push constants end. Fields of two sizes alternate, so there is padding."""
    wide = [type for type, name in [(Type.I64, "int64"), (Type.F64, "float64")] if name in bare.target.capabilities]
    types = [Type.I32, *wide[:1], Type.U32, Type.F32, *wide[1:], Type.U32] * 18
    b = builder(bare.target, "fields")
    outs = {type: b.buffer(f"out_{type.name}", type) for type in dict.fromkeys(types)}
    for position, type in enumerate(types):
        b.store(outs[type], position, b.field(f"field{position}", type))
    random = np.random.default_rng(0)
    values = [
        type.dtype.type(random.normal()) if type.is_float else random_bytes(type.nbytes, seed).view(type.dtype)[0]
        for seed, type in enumerate(types)
    ]
    buffers = {type: bare.buffer_with(np.zeros(len(types) * type.nbytes, np.uint8)) for type in outs}
    bare.first.launch(*bare.load(b.finish()).command(1, list(buffers.values()), *(value.item() for value in values)))
    found = {type: bare.contents(buffer, len(types) * type.nbytes).view(type.dtype) for type, buffer in buffers.items()}
    assert [found[type][position] for position, type in enumerate(types)] == values


def test_many_slots_each_get_their_buffer_or_are_refused(bare):
    b = builder(bare.target, "slots")
    for slot in range(40):
        memory = b.buffer(f"data{slot}", Type.U32)
        if slot % 7 != 1:  # A slot that the kernel never uses still takes its place.
            b.store(memory, 0, slot + 1)
    try:
        program = bare.load(b.finish())
    except ab.UnsupportedError:
        return
    buffers = [bare.buffer_with(np.zeros(4, np.uint8)) for _ in range(40)]
    bare.first.launch(*program.command(1, buffers))
    found = [bare.contents(buffer, 4).view(np.uint32)[0] for buffer in buffers]
    assert found == [(slot + 1) * (slot % 7 != 1) for slot in range(40)]


@pytest.mark.needs("small-ints")
def test_any_byte_but_zero_is_true_and_true_is_stored_as_one(bare):
    b = builder(bare.target, "truth")
    source, same, opposite = (b.buffer(name, Type.BOOL) for name in ("source", "same", "opposite"))
    b.store(same, b.index[0], value := b.load(source, b.index[0]))
    b.store(opposite, b.index[0], b.not_(value))
    buffers = [bare.buffer_with(np.arange(256, dtype=np.uint8)) for _ in range(3)]
    bare.first.launch(*bare.load(b.finish()).command(256, buffers))
    assert [bare.contents(buffer, 256).tolist() for buffer in buffers[1:]] == [[0] + [1] * 255, [1] + [0] * 255]


def test_no_operation_traps_where_its_result_is_unspecified(bare):
    """Each result is stored, so that it must be computed, but only the mark that follows them is looked at."""
    b = builder(bare.target, "speculate")
    data, at = b.buffer("data", Type.I32), b.mul(b.index[0], 3)
    x, y = b.load(data, at), b.load(data, b.add(at, 1))
    results = [b.convert(b.bitcast(x, Type.F32), Type.I32)]
    for type in [Type.I32, Type.U32, *[Type.I64, Type.U64] * ("int64" in bare.target.capabilities)]:
        left, right = b.shl(b.convert(x, type), type.bits - 32), b.convert(y, type)
        for opcode in (Opcode.QUOT, Opcode.REM, Opcode.FLOORDIV, Opcode.MOD, Opcode.SHL, Opcode.SHR):
            results.append(b.convert(b.op(opcode, left, right), Type.I32))
    for result in results:
        x = b.add(b.mul(x, 3), result)
    b.store(data, at, x)
    b.store(data, b.add(at, 2), 1)
    rows = np.array([(x, y, 0) for x in (0, -1, -(2**31), 2**31 - 1, 0x7F800000) for y in (0, -1, 64)], np.int32)
    buffer = bare.buffer_with(rows.ravel().view(np.uint8))
    bare.first.launch(*bare.load(b.finish()).command(len(rows), [buffer]))
    assert bare.contents(buffer, rows.nbytes).view(np.int32)[2::3].all()


def test_a_target_that_lists_fma_rounds_it_once(bare):
    if Opcode.FMA not in bare.target.operations:
        pytest.skip("the target lacks the operation fma")
    b = builder(bare.target, "fused")
    data = b.buffer("data", Type.F32)
    b.store(data, 0, b.op(Opcode.FMA, *(b.load(data, at) for at in range(3))))
    buffer = bare.buffer_with(np.array([1 + 2**-13, 1 - 2**-13, -1], np.float32).view(np.uint8))
    bare.first.launch(*bare.load(b.finish()).command(1, [buffer]))
    assert bare.contents(buffer, 4).view(np.float32)[0] == -(2**-26)


def test_a_debug_target_prints(bare, capfd):
    if not bare.target.debug:
        pytest.skip("the device lacks a debug target")

    @ab.kernel
    def tell(x):
        print("item", ab.index(), "has", x[ab.index()])

    tell[2](np.array([5, -7], np.int32))
    assert sorted(capfd.readouterr().out.splitlines()) == ["item 0 has 5", "item 1 has -7"]
