"""Faults that each break one sentence of the driver contract."""

import ctypes
import functools
import itertools
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from anabranch_cpu.queues import QueueMark
from anabranch_sim.scheduler import Mark, Wait
from anabranch_sim.work import Copy, Run
from faulty_backends.base import (
    Backend,
    Borrowed,
    Compiler,
    Driver,
    HostBackend,
    HostDriver,
    HostQueue,
    NativeBackend,
    Queue,
    fault,
)
from faulty_backends.compilers import OneItemAtATime
from faulty_backends.drivers import with_marks

NAMESAKES = "test_first_kernels::test_kernels_of_one_name_are_different_programs"


def rule_in(file):
    return lambda name, rule: fault(name, f"test_{file}::test_{rule}")


backend, driver, waits = rule_in("backend"), rule_in("driver"), rule_in("driver_waits")
extension, leak = rule_in("driver_extensions"), rule_in("leaks")

backend("no-toolchain", "the_backend_and_its_targets_are_well_formed")({"toolchain": ""})


@backend("ceiling-too-low", "no_device_has_a_priority_above_the_ceiling")
class HidesBelowItsCeiling(Backend):
    def priority_ceiling(self, has_gpu):
        return -2


@backend("ceiling-starts-the-driver", "the_ceiling_is_found_without_asking_for_a_device")
class AsksItsDevices(Backend):
    def priority_ceiling(self, has_gpu):
        return max(info.priority for info in self.devices())


ANOTHER_PROCESS = "another_process_finds_the_same_devices_and_compiles_for_this_one_without_opening_any"


@backend("binary-is-a-pointer", ANOTHER_PROCESS)
class KeepsItsCodeInMemory(Backend):
    def compile(self, kernel, target):
        kept = vars(self).setdefault("kept", {})
        kept[key := os.urandom(8)] = super().compile(kernel, target)
        return spi.Binary(code=key, source="")

    def open(self, index):
        opened, kept = super().open(index), vars(self).setdefault("kept", {})
        opened.load = lambda binary, abi, load=opened.load: load(kept[binary.code], abi)
        return opened


@backend("compile-needs-a-device", ANOTHER_PROCESS)
class CompilesThroughItsDriver(Backend):
    def compile(self, kernel, target):
        assert self.opened
        return super().compile(kernel, target)

    def open(self, index):
        self.opened = super().open(index)
        return self.opened


@backend("compile-edits-kernel", "compiling_leaves_the_kernel_alone")
class OptimisesInPlace(Backend):
    def compile(self, kernel, target):
        binary = super().compile(kernel, target)
        kernel.body.statements.pop()
        return binary


@backend("compile-not-thread-safe", "threads_may_compile_at_once")
class KeepsTheKernelInAField(Backend):
    def compile(self, kernel, target):
        self.kernel = kernel
        return super().compile(self.kernel, target)


@backend("name-is-an-identifier", "a_kernel_may_have_any_text_as_its_name")
class PastesTheName(Backend):
    def compile(self, kernel, target):
        if not kernel.name.isidentifier():
            raise ab.CompileError("expected an identifier")
        return super().compile(kernel, target)


@backend("close-leaves-a-thread", "closing_the_driver_stops_its_threads")
class NeverStopsItsWorker(Driver):
    def __init__(self, *args):
        super().__init__(*args)
        threading.Thread(target=threading.Event().wait, daemon=True).start()


@backend("fork-claimed", "a_backend_that_survives_a_fork_works_in_the_child")
class BelongsToOneProcess(Backend):
    def open(self, index):
        if vars(self).setdefault("process", os.getpid()) != os.getpid():
            raise ab.DeviceLostError("initialisation error")
        return super().open(index)


@backend("any-architecture", "an_offline_backend_refuses_an_unknown_architecture_and_compiles_for_its_own")
class FallsBackOnItsOwnTarget(HostBackend):
    def target(self, arch):
        return self.devices()[0].target


@backend("explains-nothing", "an_explaining_backend_tells_of_a_check_that_is_left")
class HasNoRemarks(HostBackend):
    def explain(self, kernel, target):
        return []


@fault("loads-cached-by-name", NAMESAKES)
class CachesProgramsByName(Driver):
    def load(self, binary, abi):
        return vars(self).setdefault("loaded", {}).setdefault(abi.name, super().load(binary, abi))


@fault("compiles-cached-by-abi", NAMESAKES)
class CachesBinariesByAbi(Backend):
    def compile(self, kernel, target):
        return vars(self).setdefault("compiled", {}).setdefault(kernel.abi, super().compile(kernel, target))


@fault("host-address-aligned", "test_memory::test_every_alignment_of_both_ends_and_of_the_size")
class AlignsTheHostsAddress(HostQueue):
    def write(self, dst, at, data):
        self.copy(dst, at, self._native.address(data) & ~3, 0, data.nbytes)


@fault("read-rounded-up", "test_memory::test_every_alignment_of_both_ends_and_of_the_size")
class ReadsWholeWords(HostQueue):
    def read(self, src, at, into):
        self.copy(self._native.address(into), 0, src, at, into.nbytes + -into.nbytes % 4)


@driver("allocate-not-thread-safe", "threads_may_allocate_and_free_at_once")
class BumpsAPointerWithNoLock(HostDriver):
    """No call comes between the read and the write, so the interpreter by itself would never switch there."""

    top = 0

    def __init__(self):
        super().__init__()
        self.arena = super().allocate(1 << 30)

    def allocate(self, nbytes):
        start = self.top
        self.top = start + nbytes
        return self.arena + start

    def free(self, buffer):
        pass


@driver("allocate-shares-its-result", "threads_may_allocate_and_free_at_once")
class ReturnsItsLatestBuffer(Driver):
    def allocate(self, nbytes):
        self.latest = super().allocate(nbytes)
        return self.latest

    def free(self, buffer):
        pass


@driver("load-not-thread-safe", "threads_may_load_at_once")
class KeepsTheBinaryInAField(Driver):
    def load(self, binary, abi):
        self.binary = binary
        return super().load(self.binary, abi)


@driver("arguments-kept-in-program", "threads_may_make_queues_and_use_one_program_on_them_at_once[1]")
class SetsArgumentsAndThenLaunches(Queue):
    def launch(self, program, grid, buffers, params):
        program.arguments = buffers, params
        super().launch(program, grid, *program.arguments)


@driver("stream-for-each-thread", "a_queue_keeps_its_order_when_it_passes_from_thread_to_thread")
class HasAStreamForEachThread(Queue):
    def _submit(self, work):
        streams = vars(self).setdefault("streams", {})
        if isinstance(work, Mark):
            for stream in streams.values():
                self._scheduler.submit(self._backlog, Wait(self._backlog, stream.mark(spi.MarkOptions())))
        elif threading.current_thread() is not threading.main_thread():
            if threading.get_ident() not in streams:
                streams[threading.get_ident()] = Queue(self._driver)
            return streams[threading.get_ident()]._submit(work)
        return super()._submit(work)


@driver("small-writes-overtake-kernels", "each_kind_of_work_waits_for_each_other_kind[False]")
class WritesSmallDataAtOnce(Queue):
    def write(self, dst, at, data):
        super().write(dst, at, data)
        earlier = list(self._backlog.pending)[:-1]
        if data.nbytes <= 64 and not any(isinstance(work, Copy) and dst is work.buffers[0] for work in earlier):
            self._backlog.pending.rotate()


@driver("copies-ignore-waits", "each_kind_of_work_waits_for_each_other_kind[True]")
class HasACopyEngineThatNeverWaits(Queue):
    def copy(self, *args):
        super().copy(*args)
        if len(self._backlog.pending) == 2 and isinstance(self._backlog.pending[0], Wait):
            self._backlog.pending.rotate()


@driver("ring-of-parameters", "a_queue_holds_over_a_thousand_pieces_of_work")
class ReusesItsParametersAfter512(Queue):
    def launch(self, *args):
        super().launch(*args)
        pending = self._backlog.pending
        if len(pending) > 512 and isinstance(old := pending[-513], Run) and old.launch.program is args[0]:
            old.launch.inputs = pending[-1].launch.inputs


@driver("priority-not-clamped", "a_chain_of_waits_through_many_queues_of_any_priority")
class KnowsFewPriorities(Driver):
    def queue(self, options):
        if abs(options.priority) > 5:
            raise ab.DeviceLostError("invalid value")
        return super().queue(options)


@driver("close-drops-all-work", "freeing_a_buffer_and_closing_a_queue_leave_other_work_alone")
class ResetsTheDeviceOnClose(Queue):
    def close(self):
        for backlog in self._scheduler.backlogs:
            backlog.pending.clear()
        super().close()


@driver("own-load-error", "code_that_cannot_be_loaded_is_a_compile_error_and_harms_nothing")
class RaisesItsOwnLoadError(Driver):
    def load(self, binary, abi):
        try:
            return super().load(binary, abi)
        except ab.CompileError:
            raise OSError("invalid ELF header") from None


def parameters_cut_at(nbytes):
    """A queue that passes on zeros for the rest of a parameter block."""

    class Faulty(Queue):
        def launch(self, program, grid, buffers, params):
            super().launch(program, grid, buffers, params[:nbytes].ljust(len(params), b"\0"))

    return Faulty


driver("parameters-cut", "every_field_of_a_long_parameter_block_arrives_whole")(parameters_cut_at(256))


@driver("slots-wrap", "many_slots_each_get_their_buffer_or_are_refused")
class HasThirtyTwoBindings(Queue):
    def launch(self, program, grid, buffers, params):
        super().launch(program, grid, [buffers[slot % 32] for slot in range(len(buffers))], params)


@driver("bool-is-its-low-bit", "any_byte_but_zero_is_true_and_true_is_stored_as_one")
class LooksAtOneBit(Queue):
    def launch(self, *args):
        super().launch(*args)
        for memory, cells in self._backlog.pending[-1].launch.memories.items():
            if memory.element is ir.Type.BOOL:
                cells.load = lambda at, bits=cells.bits: bits[at] & 1 != 0


@driver("division-traps", "no_operation_traps_where_its_result_is_unspecified")
class TrapsOnAZeroDivisor(Compiler):
    """In `sim` a load from outside a buffer ends the device."""

    def rewrite_op(self, old):
        if old.opcode is ir.Opcode.QUOT:
            self.if_(self.eq(self.get(old.args[1]), 0), lambda: self.load(self.kernel.buffers[0], -1) and None)
        return super().rewrite_op(old)


@driver("fma-rounds-twice", "a_target_that_lists_fma_rounds_it_once")
class MultipliesAndThenAdds(Compiler):
    def rewrite_op(self, old):
        args = self.get_all(old.args)
        return self.add(self.mul(*args[:2]), args[2]) if old.opcode is ir.Opcode.FMA else super().rewrite_op(old)


@driver("prints-dropped", "a_debug_target_prints")
class PassesOverPrints(Compiler):
    target_changes = (("debug", True),)

    def rewrite_effect(self, old):
        if not isinstance(old, ir.Print):
            super().rewrite_effect(old)


@fault("collective-is-no-barrier", "test_groups::test_a_group_operation_is_a_barrier")
class KnowsTheLastLane(Compiler):
    driver_class = OneItemAtATime

    def rewrite_effect(self, old):
        if isinstance(old, ir.Collective) and old.kind == "max" and old.args[0] in self.kernel.local_index:
            self.new[old] = ir.Const(self.kernel.group[0] - 1, old.type)
        else:
            super().rewrite_effect(old)


def waiting(wait):
    """A queue whose marks call `wait(sound_wait, timeout)`."""

    class Faulty(Mark):
        def wait(self, timeout):
            return wait(super().wait, timeout)

    return with_marks(Faulty)


waits("timeout-ignored", "a_wait_ends_when_its_time_is_up[0.01-False]")(waiting(lambda wait, t: wait(t and math.inf)))
waits("poll-blocks", "a_wait_ends_when_its_time_is_up[0-False]")(waiting(lambda wait, t: wait(t or math.inf)))
waits("timeout-in-whole-seconds", "a_wait_ends_when_its_time_is_up[0.01-True]")(waiting(lambda w, t: w(math.ceil(t))))
GIVES_UP = "a_wait_does_not_give_up_before_its_time_is_up[False]"
waits("wait-only-polls", GIVES_UP)(waiting(lambda wait, timeout: wait(0)))
waits("timeout-in-milliseconds", GIVES_UP)(waiting(lambda wait, timeout: wait(timeout / 1000)))


@waits("wait-sleeps-it-out", "a_wait_ends_when_the_mark_is_reached[False]")
@waiting
def sleeps_and_then_looks(wait, timeout):
    time.sleep(timeout)
    return wait(timeout)


@waits("waiters-queue-up", "a_wait_keeps_its_timeout_while_another_thread_waits_longer")
@waiting
def waits_under_a_lock(wait, timeout, lock=threading.Lock()):  # noqa: B008
    with lock:
        return wait(timeout)


def waiting_on_the_host(wait):
    class Faulty(QueueMark):
        def wait(self, timeout):
            return wait(super().wait, timeout)

    class Marking(HostQueue):
        def mark(self, options):
            return Faulty(self._native, self._completed, self._record.submitted, options.blocking)

    return Marking


@waits("wait-holds-the-gil", "other_threads_run_during_a_wait[False]")
@waiting_on_the_host
def keeps_the_interpreter_to_itself(wait, timeout):
    usual, deadline = sys.getswitchinterval(), time.monotonic() + timeout
    sys.setswitchinterval(100)
    try:
        return spins(wait, deadline - time.monotonic())
    finally:
        sys.setswitchinterval(usual)


def spins(wait, timeout):
    deadline = time.monotonic() + timeout
    while not (is_reached := wait(0)) and time.monotonic() < deadline:
        pass
    return is_reached


waits("blocking-wait-spins", "a_wait_for_a_blocking_mark_sleeps")(waiting_on_the_host(spins))


@waits("polls-flush-one-queue", "polling_one_mark_finishes_the_launches_of_the_queues_that_it_waits_for")
@with_marks
class PollsOnlyItsOwnQueue(Mark):
    def wait(self, timeout):
        is_held = self.line.pending and self.line.blocker()
        return bool(timeout or not is_held) and super().wait(timeout)


@waits("mark-drains-the-queue", "a_mark_does_not_wait_for_later_work")
@with_marks
class WaitsForItsWholeQueue(Mark):
    last = None

    def wait(self, timeout):
        self.last = self.last or next((work for work in reversed(self.line.pending) if isinstance(work, Mark)), self)
        return Mark.wait(self.last, timeout)


@waits("queue-wait-blocks", "a_queue_waits_for_a_mark_without_blocking_the_host")
class WaitsOnTheHost(Queue):
    def wait(self, mark):
        mark.wait(math.inf)


TIMES = "timed_marks_give_the_seconds_that_the_work_between_them_took[False]"


@waits("time-in-ticks", TIMES)
@with_marks
class TakesTicksForNanoseconds(Mark):
    def seconds_since(self, start):
        return super().seconds_since(start) * 3 / 125


@waits("time-of-queueing", TIMES)
@with_marks
class ReadsTheClockWhenQueued(Mark):
    def seconds_since(self, start):
        return self.queued_at - start.queued_at


@extension("borrow-aligned", "an_address_is_that_of_the_first_byte_and_can_be_borrowed")
class AlignsWhatItBorrows(HostDriver):
    def borrow(self, address, nbytes):
        return address & ~15


@extension("external-queue-is-new", "an_external_queue_is_the_stream_itself_and_closing_it_leaves_that_alone")
class MakesAStreamOfItsOwn(HostDriver):
    def external_queue(self, handle):
        queue = Borrowed(self.queue(spi.QueueOptions()))
        queue.address = handle
        return queue


@extension("consumer-ignored", "a_consumers_mark_is_behind_the_work_on_its_stream")
class MarksTheDefaultStream(HostDriver):
    def mark_consumer(self, handle):
        return super().mark_consumer(None)


@extension("pinned-reused", "pinned_memory_lasts_as_long_as_any_view_of_it_and_takes_part_in_ordered_copies")
class HasTwoPinnedBlocks(HostDriver):
    blocks = itertools.cycle([bytearray(4096), bytearray(4096)])

    def pinned(self, nbytes):
        return memoryview(next(self.blocks))[:nbytes]


@extension("mirror-unwritten", "a_mirroring_driver_leaves_a_whole_fault_record_in_its_place_on_the_host")
class NeverWritesItsMirror(HostDriver, spi.MirroringDriver):
    def allocate_mirrored(self, nbytes):
        return self.allocate(nbytes), memoryview(bytearray(nbytes))


@rule_in("driver_inline")("run-only-queues", "a_launch_is_run_to_its_end_after_all_other_work_or_not_at_all")
class SaysThatItRanWhatItQueued(HostQueue):
    def run(self, program, grid, buffers, params):
        self.launch(program, grid, buffers, params)
        return True


tiling = rule_in("driver_tiling")


@tiling("tiles-run-backwards", "each_task_runs_its_ranges_of_units_once_and_in_order")
class RunsRowsBackwards(HostDriver):
    def tiled(self, stages, tasks, scratch_bytes, seconds):
        return super().tiled(stages, [rows[::-1] for rows in tasks], scratch_bytes, seconds)


@tiling("windows-never-slide", "a_window_is_the_scratch_memory_of_its_task")
class SkipsMoves(HostDriver):
    def tiled(self, stages, tasks, scratch_bytes, seconds):
        return super().tiled(stages, [rows[rows[:, 0] != -2] for rows in tasks], scratch_bytes, seconds)


@tiling("no-cache", "a_tiling_driver_describes_its_threads_and_its_launches")
class HasNoCache(HostDriver):
    def __init__(self):
        super().__init__()
        self.cache_bytes = 0


@extension("unload-takes-the-twin", "unloading_a_program_leaves_its_twin_and_running_work_alone")
class SharesProgramsWithoutCounting(Driver, spi.UnloadingDriver):
    def load(self, binary, abi):
        return vars(self).setdefault("loaded", {}).setdefault(binary.code, super().load(binary, abi))

    def unload(self, program):
        program.steps[program.kernel.body] = []


GRAPHS = "a_graph_runs_its_commands_in_order_each_time_that_it_is_replayed"


@extension("graph-runs-when-made", f"{GRAPHS}[1-1]")
class CapturesByRunning(HostDriver):
    def graph(self, commands):
        graph, queue = super().graph(commands), self.queue(spi.QueueOptions())
        self.replay(queue, graph, 1)
        queue.mark(spi.MarkOptions()).wait(10)
        queue.close()
        return graph


@extension("graph-cut-short", f"{GRAPHS}[600-2]")
class KeepsAThousandCommands(HostDriver):
    def graph(self, commands):
        return super().graph(commands[:1024])


@extension("opened-buffer-is-a-copy", "an_opened_buffer_is_the_exporters_memory_and_is_freed_apart_from_it")
class CopiesWhatItOpens(HostDriver):
    def open_buffer(self, handle):
        shared, nbytes = super().open_buffer(handle)
        ctypes.memmove(copy := self.allocate(nbytes), shared, nbytes)
        self.free(shared)
        return copy, nbytes


@extension("event-keeps-its-first-record", "a_shared_event_stands_for_its_latest_record")
class RemembersTheFirstMark(HostDriver):
    def shared_event(self):
        event = super().shared_event()
        event.latest = functools.cache(event.latest)
        return event


@extension("own-handle-error", "what_is_not_a_handle_is_a_value_error[open_event]")
class UnpacksAnything(HostDriver):
    def open_event(self, handle):
        if not handle.startswith(b"event"):
            raise KeyError(handle)
        return super().open_event(handle)


@extension("file-left-behind", "a_killed_exporter_leaves_nothing_behind_and_holds_no_queue_back")
class NamesItsSharedMemory(HostDriver):
    def allocate_shared(self, nbytes):
        Path(tempfile.gettempdir(), f"segment-{os.getpid()}").touch()
        return super().allocate_shared(nbytes)


@extension("waits-for-the-dead", "a_waiting_queue_goes_on_when_the_recorder_is_killed")
class WatchesItsOwnProcess(HostDriver):
    def open_event(self, handle):
        event = super().open_event(handle)
        mark, own = event.latest(), os.dup(event._segment.descriptor)
        mark._pid, mark._descriptor = os.getpid(), own
        event.latest, event.close = lambda: mark, lambda: os.close(own)
        return event


@extension("recycle-clears", "a_watching_driver_reports_a_read_of_recycled_memory_but_keeps_its_bytes")
class ForgetsWritesAtOnce(Driver):
    def recycle(self, buffer):
        buffer.contents.written[:] = 0


@fault("native-buffer-once", "test_native::test_one_array_may_come_twice_and_an_entry_point_may_have_no_parameter")
class BindsEachBufferOnce(NativeBackend):
    def launch(self, launch, program, grid, buffers, params):
        launch(program, grid, list(dict.fromkeys(buffers)), params)


@fault("native-types-unchecked", "test_native::test_a_parameter_of_another_type_is_refused_but_may_differ_in_sign")
class CountsTheParametersAlone(NativeBackend):
    def compile_native(self, kernel, target):
        class Lenient(spi.NativeKernel):
            def check_signature(self, declared):
                super().check_signature([each._replace(type=None) for each in declared])

        return super().compile_native(Lenient(*kernel), target)


@leak("server-frees-nothing", "freed_buffers_do_not_stay_in_any_process_of_the_host")
class LeaksInAnotherProcess(Driver):
    SERVER = "import sys; kept = []\nfor line in sys.stdin: kept.append(b'x' * int(line)); print(flush=True)"

    @functools.cached_property
    def server(self):
        return subprocess.Popen([sys.executable, "-c", self.SERVER], stdin=-1, stdout=-1, text=True)

    def allocate(self, nbytes):
        print(nbytes, file=self.server.stdin, flush=True)
        self.server.stdout.readline()
        return super().allocate(nbytes)


@leak("device-frees-nothing", "freed_memory_can_be_allocated_again")
class LeaksWhereTheHostCannotSee(HostDriver):
    capacity = 80 << 30

    def allocate(self, nbytes):
        self.capacity -= nbytes
        if self.capacity < 0:
            raise ab.OutOfMemoryError("the card is full")
        return super().allocate(nbytes)


@leak("pinned-leak", "pinned_memory_is_given_up_with_its_last_view")
class KeepsWhatItPins(HostDriver):
    def pinned(self, nbytes):
        vars(self).setdefault("kept", []).append(block := super().pinned(nbytes))
        return block


@leak("shared-leak", "shared_buffers_and_events_are_given_back")
class KeepsWhatItOpens(HostDriver):
    def open_buffer(self, handle):
        address, nbytes = super().open_buffer(handle)
        vars(self).setdefault("kept", []).append(self._memory.owner(address))
        return address, nbytes


@leak("program-leak", "programs_that_are_dropped_do_not_leak_objects_threads_or_files")
class KeepsEveryProgram(Driver):
    def load(self, binary, abi):
        vars(self).setdefault("kept", []).append(program := super().load(binary, abi))
        return program
