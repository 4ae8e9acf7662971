"""Faults in memory, queues, marks and claims."""

import threading

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch_sim.backend import TARGET
from anabranch_sim.scheduler import Mark, Wait
from faulty_backends.base import Driver, Queue, fault


@fault("read-offset-ignored", "test_memory::test_a_read_starts_at_its_offset")
class ReadsFromTheStart(Queue):
    def read(self, src, at, into):
        super().read(src, 0, into)


@fault("write-offset-ignored", "test_memory::test_a_write_starts_at_its_offset_and_leaves_its_neighbours_alone")
class WritesAtTheStart(Queue):
    def write(self, dst, at, data):
        super().write(dst, 0, data)


@fault("copy-offset-rounded", "test_memory::test_a_copy_keeps_both_offsets_and_leaves_its_neighbours_alone")
class AlignsItsSource(Queue):
    def copy(self, dst, dst_at, src, src_at, nbytes):
        super().copy(dst, dst_at, src, src_at if dst is src else src_at & ~3, nbytes)


@fault("copy-tail-lost", "test_memory::test_a_transfer_of_any_size_keeps_its_tail")
class CopiesWholeBlocks(Queue):
    def copy(self, dst, dst_at, src, src_at, nbytes):
        super().copy(dst, dst_at, src, src_at, nbytes if nbytes < 1 << 16 else nbytes & ~255)


@fault("buffers-overlap", "test_memory::test_live_buffers_do_not_overlap")
class SharesASlab(Driver):
    slab = None

    def allocate(self, nbytes):
        buffer = super().allocate(nbytes)
        if nbytes == 100:
            buffer._contents = self.slab = self.slab or buffer.contents
        return buffer


@fault("own-memory-error", "test_memory::test_too_large_an_allocation_is_out_of_memory_and_harms_nothing")
class RaisesItsOwnError(Driver):
    def allocate(self, nbytes):
        try:
            return super().allocate(nbytes)
        except ab.OutOfMemoryError:
            raise RuntimeError("status -4") from None


@fault("queue-out-of-order", "test_queues::test_a_queue_runs_its_work_in_order[0]")
class LetsWritesOvertake(Queue):
    def write(self, dst, at, data):
        super().write(dst, at, data)
        self._backlog.pending.rotate()


@fault("wait-dropped", "test_queues::test_a_wait_holds_a_queue_back_until_the_mark_is_reached")
class NeverWaits(Queue):
    def wait(self, mark):
        pass


@fault("only-last-wait-kept", "test_queues::test_a_queue_keeps_each_of_several_waits")
class ForgetsAWait(Queue):
    def wait(self, mark):
        if self._backlog.pending and isinstance(self._backlog.pending[-1], Wait):
            self._backlog.pending.pop()
        super().wait(mark)


@fault("mark-skips-a-wait", "test_queues::test_a_mark_right_behind_a_wait_passes_that_wait_on")
class MarksItsLastWork(Queue):
    def mark(self, options):
        pending = self._backlog.pending
        behind_a_wait = bool(pending) and isinstance(pending[-1], Wait)
        mark = super().mark(options)
        if behind_a_wait:
            pending[-1], pending[-2] = pending[-2], pending[-1]
        return mark


@fault("mark-too-early", "test_queues::test_a_mark_is_not_reached_before_its_work_is_done[False]")
class MarksAheadOfABacklog(Queue):
    def mark(self, options):
        mark = super().mark(options)
        if len(self._backlog.pending) > 8:
            self._backlog.pending.rotate()
        return mark


def with_marks(kind):
    class Marking(Queue):
        def mark(self, options):
            self._submit(mark := kind(self._scheduler, self._backlog))
            return mark

    return Marking


@fault("poll-too-early", "test_queues::test_polling_alone_reaches_a_mark_and_not_too_early")
@with_marks
class AlwaysPollsDone(Mark):
    def wait(self, timeout):
        return not timeout or super().wait(timeout)


@fault("milliseconds", "test_events::test_timed_events_give_seconds")
@with_marks
class TimesInMilliseconds(Mark):
    def seconds_since(self, start):
        return 1e3 * super().seconds_since(start) + 1e3


@fault("launch-tail-lost", "test_first_kernels::test_a_launch_runs_every_item_up_to_its_tail_and_no_more")
class LaunchesWholeBlocks(Queue):
    def launch(self, program, grid, buffers, params):
        if len(grid) == 1 and grid[0] > 64 and program.kernel.group is None:
            grid = (grid[0] & ~63,)
            field = np.array(grid, program.kernel.grid[0].type.dtype).tobytes()
            params = field + params[len(field) :]
        super().launch(program, grid, buffers, params)


@fault("parameters-shared", "test_first_kernels::test_each_queued_launch_keeps_its_own_scalars")
class HasOneParameterBlock(Queue):
    def launch(self, program, grid, buffers, params):
        super().launch(program, grid, buffers, params)
        launches = [work.launch for work in self._backlog.pending if getattr(work, "launch", None)]
        for earlier in launches:
            if earlier.program is program and earlier.groups == launches[-1].groups:
                earlier.inputs = launches[-1].inputs


@fault("memory-leak", "test_leaks::test_freed_buffers_and_finished_transfers_do_not_leak_memory")
class NeverFrees(Driver):
    kept = ()

    def free(self, buffer):
        self.kept = (self.kept, buffer)


@fault("thread-leak", "test_leaks::test_closed_queues_do_not_leak_threads_or_files")
class LeavesAThread(Queue):
    def close(self):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        super().close()


@fault("mark-leak", "test_leaks::test_launches_events_and_streams_do_not_leak_objects")
class KeepsEveryMark(Queue):
    def mark(self, options):
        vars(self._driver).setdefault("marks", []).append(mark := super().mark(options))
        return mark


for claim in ("graphs", "dlpack", "interprocess", "native-source"):
    rule = f"test_capabilities::test_a_claimed_capability_is_there[{claim}]"
    fault(f"{claim}-claimed", rule)({"capabilities": TARGET.capabilities | {claim}})


@fault("timing-claimed", "test_capabilities::test_a_claimed_capability_is_there[timing]")
class HasPlainMarks(Queue):
    class Plain(spi.Mark):
        def __init__(self, inner):
            self.inner = inner

        def wait(self, timeout):
            return self.inner.wait(timeout)

    def mark(self, options):
        return self.Plain(super().mark(options))

    def wait(self, mark):
        super().wait(mark.inner)


@fault("shared-limit-overstated", "test_groups::test_the_largest_group_and_shared_array_work")
class HasLessSharedMemory(Driver):
    def load(self, binary, abi):
        program = super().load(binary, abi)
        if any(memory.space is spi.ir.Space.SHARED and memory.size > 8192 for memory in program.kernel.memories):
            raise ab.CompileError("out of resources")
        return program
