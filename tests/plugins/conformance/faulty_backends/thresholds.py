"""Faults that show only past a threshold of size, offset or count."""

import math
import struct

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from faulty_backends.base import Compiler, HostCompiler, HostDriver, HostQueue, NativeBackend, Queue, fault
from faulty_backends.contracts import parameters_cut_at, rule_in

threshold, huge = rule_in("thresholds"), rule_in("huge")
MIB, WORD = 1 << 20, (1 << 32) - 1


def transfers(base, method, **changes):
    """A queue that passes some arguments of one of its methods through a function each."""
    names = {"write": "dst at data", "read": "src at data", "copy": "dst dst_at src src_at nbytes"}[method].split()

    def changed(self, *args):
        getattr(base, method)(
            self, *(changes.get(name, lambda x: x)(arg) for name, arg in zip(names, args, strict=True))
        )

    return type("Faulty", (base,), {method: changed})


def graphs(**changes):
    """A driver that does the same to the copies in its graphs."""

    def changed(command):
        return command._replace(**{name: change(getattr(command, name)) for name, change in changes.items()})

    class Faulty(HostDriver):
        def graph(self, commands):
            return super().graph([changed(each) if isinstance(each, spi.CopyCommand) else each for each in commands])

    return Faulty


def low(bits):
    return lambda number: number & (1 << bits) - 1


OFFSETS, COPIES = "reads_and_writes_at_far_offsets", "copies_from_and_to_far_offsets"
threshold("write-offset-16-bits", f"{OFFSETS}[16MiB]")(transfers(Queue, "write", at=low(16)))
threshold("read-offset-24-bits", f"{OFFSETS}[16MiB]")(transfers(Queue, "read", at=low(24)))
threshold("write-offset-32-bits", f"{OFFSETS}[farthest]")(transfers(HostQueue, "write", at=low(32)))
threshold("read-offset-31-bits", f"{OFFSETS}[farthest]")(transfers(HostQueue, "read", at=low(31)))
threshold("copy-source-32-bits", f"{COPIES}[farthest-queued]")(transfers(HostQueue, "copy", src_at=low(32)))
threshold("copy-target-32-bits", f"{COPIES}[farthest-queued]")(transfers(HostQueue, "copy", dst_at=low(32)))
threshold("graph-offsets-32-bits", f"{COPIES}[farthest-in-a-graph]")(graphs(src_at=low(32), dst_at=low(32)))

LONG = "a_long_transfer_moves_every_byte_and_no_more"
threshold("copies-stop-at-16-mib", f"{LONG}[copy-False]")(transfers(Queue, "copy", nbytes=lambda n: min(n, 16 * MIB)))
threshold("writes-stop-at-16-mib", f"{LONG}[write-False]")(transfers(Queue, "write", data=lambda d: d[: 16 * MIB]))
threshold("reads-stop-short-of-16-mib", f"{LONG}[read-True]")(
    transfers(Queue, "read", data=lambda d: d[: 16 * MIB - 1])
)
threshold("graph-copies-stop-at-16-mib", f"{LONG}[copy-in-a-graph-False]")(graphs(nbytes=lambda n: min(n, 16 * MIB)))
threshold("long-copies-rounded-up", f"{LONG}[copy-within-False]")(
    transfers(Queue, "copy", nbytes=lambda n: n + -n % 16 * (n > 16 * MIB))
)

GIGABYTES = "a_write_a_copy_a_fill_and_a_read_of_gigabytes"
huge("write-size-32-bits", GIGABYTES)(transfers(HostQueue, "write", data=lambda data: data[: data.nbytes & WORD]))
huge("copies-stop-at-256-mib", GIGABYTES)(transfers(Queue, "copy", nbytes=lambda n: min(n, 256 * MIB)))
huge("copy-size-32-bits", GIGABYTES)(transfers(HostQueue, "copy", nbytes=low(32)))
huge("graph-copies-stop-at-2-gib", GIGABYTES)(graphs(nbytes=lambda nbytes: min(nbytes, 2**31 - 1)))
huge("reads-stop-at-2-gib", GIGABYTES)(transfers(HostQueue, "read", data=lambda data: data[: 2**31 - 1]))


@threshold("limit-overstated", "the_largest_allocation_can_be_used_to_its_end")
class RefusesLargeAllocations(HostDriver):
    def allocate(self, nbytes):
        if nbytes >= 2**31:
            raise ab.OutOfMemoryError("invalid buffer size")
        return super().allocate(nbytes)


@threshold("borrows-in-32-bits", "borrowed_memory_at_far_offsets[farthest]")
class KeepsAnOffsetFromItsAllocation(HostDriver):
    def address(self, buffer):
        self.base = buffer
        return buffer

    def borrow(self, address, nbytes):
        return self.base + (address - self.base & WORD)


def indices(change, *kinds, space=ir.Space.GLOBAL):
    """A compiler that passes the index of each such access through `change(builder, index, itemsize)`."""

    class Faulty(HostCompiler):
        def rewrite_effect(self, old):
            args = self.get_all(old.args)
            if isinstance(old, kinds) and old.memory.space is space:
                args = (change(self, args[0], old.memory.element.nbytes), *args[1:])
            self.clone(old, args)

    return Faulty


def offset_in_32_bits(b, index, itemsize):
    return b.and_(index, WORD // itemsize) if index.type.bits == 64 else index


ELEMENTS = "a_kernel_reaches_far_elements_by_index_offset_and_stride"
threshold("load-offset-32-bits", f"{ELEMENTS}[farthest-int64]")(indices(offset_in_32_bits, ir.Load))
threshold("index-24-bits", f"{ELEMENTS}[16MiB-uint8]")(indices(lambda b, i, _: b.and_(i, 2**24 - 1), ir.Access))
threshold("atomic-offset-32-bits", "a_far_stride_on_each_axis_in_launches_and_flows[farthest-int32]")(
    indices(offset_in_32_bits, ir.Atomic)
)
threshold("store-offset-32-bits", "fills_and_strided_copies_at_far_offsets[farthest-uint8]")(
    indices(offset_in_32_bits, ir.Store)
)


@threshold("native-offset-32-bits", "native_source_gets_a_pointer_at_a_far_offset[farthest-int32]")
class CutsNativeOffsets(NativeBackend):
    def launch(self, launch, program, grid, buffers, params):
        launch(program, grid, buffers, params[:4] + bytes(4) if len(params) == 8 else params)


def grids(axis, most):
    """A queue that runs only `most(extent)` items on one axis, counted from the last."""

    class Faulty(HostQueue):
        def launch_kernel(self, program, grid, buffers, params):
            if len(grid) >= -axis:
                grid = list(grid)
                grid[axis] = most(grid[axis])
                params = struct.pack(f"<{len(grid)}q", *grid) + params[8 * len(grid) :]
            super().launch_kernel(program, tuple(grid), buffers, params)

    return Faulty


def at_most(limit):
    return lambda extent: min(extent, limit)


ITEMS = "more_items_on_one_axis_than_65535_groups_of_256_hold"
threshold("fill-stops-at-16-mib", "a_long_fill")(grids(-1, at_most(4 * MIB)))
threshold("few-blocks-on-y", f"{ITEMS}[2-0]")(grids(-2, at_most(65_535 * 256)))
threshold("few-items-on-z", f"{ITEMS}[3-0]")(grids(-3, at_most(65_535)))
threshold("few-groups-on-y", "more_than_65535_groups_on_each_axis_in_launches_and_flows[3]")(grids(-2, at_most(65_535)))
huge("z-in-31-bits", "an_axis_of_billions_of_items[0-31]")(grids(-3, low(31)))
huge("x-in-32-bits", "an_axis_of_billions_of_items[2-32]")(grids(-1, low(32)))
fault("items-in-31-bits", "test_indexing::test_more_items_than_32_bits_can_count")(grids(-1, low(31)))


@threshold("loops-cut-short", "a_loop_of_more_than_65535_passes")
class LimitsItsLoops(Compiler):
    def rewrite_for(self, old):
        self.new[old.stop] = self.min(self.get(old.stop), self.add(self.get(old.start), 65_535))
        return super().rewrite_for(old)


def within_16_kib(b, index, itemsize):
    return b.and_(index, 16_384 // itemsize - 1)


fault("shared-wraps-at-16-kib", "test_groups::test_the_largest_group_and_shared_array_work")(
    indices(within_16_kib, ir.Access, space=ir.Space.SHARED)
)
threshold("private-wraps-at-16-kib", "the_largest_private_array_holds_every_element_or_is_refused")(
    indices(within_16_kib, ir.Access, space=ir.Space.PRIVATE)
)
threshold("parameters-stop-at-4-kib", "a_parameter_block_of_kilobytes_arrives_whole_or_is_refused[4112]")(
    parameters_cut_at(4096)
)


@threshold("launches-in-16-bits", "a_queue_runs_more_than_65535_launches")
class LosesALaunchWhenItsRingWraps(HostQueue):
    count = 0

    def launch_kernel(self, *args):
        self.count += 1
        if self.count & 0xFFFF:
            super().launch_kernel(*args)


@huge("item-count-in-32-bits", "axes_that_multiply_to_billions_of_items")
class MultipliesItsAxesIn32Bits(HostQueue):
    def launch_kernel(self, program, grid, buffers, params):
        rows = (math.prod(grid) & WORD) // math.prod(grid[1:])
        super().launch_kernel(program, (rows, *grid[1:]), buffers, struct.pack("<q", rows) + params[8:])


@threshold("replays-in-16-bits", "a_graph_is_replayed_more_than_65535_times")
class CountsReplaysInAShort(HostDriver):
    def replay(self, queue, graph, times):
        super().replay(queue, graph, times & 0xFFFF)
