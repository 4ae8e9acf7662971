"""The scratch buffer: it holds large private arrays, and the memory of items that pause until the next dispatch.

Word 0 tells the host that something paused. Then comes each workgroup: its shared memory, and then its items.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from anabranch.spi import ir
from anabranch_webgpu.binary import SCRATCH_BINDING
from anabranch_webgpu.compiler.memory_plan import Cells, MemoryPlan, bitcast, from_words, to_words
from anabranch_webgpu.compiler.pausing import PauseCells

Space, Type = ir.Space, ir.Type

_FINISHED = "-1i"
"""A place that no statement encloses, so that an item which has finished skips all of a later dispatch."""


class ScratchLayout:
    """Lays out one kernel's scratch buffer, and writes the code that restores and saves an item's memory.

    An item's words move in one loop, because each access to a buffer that llvmpipe compiles costs milliseconds.
    """

    declaration = f"@group(0) @binding({SCRATCH_BINDING}) var<storage, read_write> saved: array<u32>;"

    def __init__(self, plan: MemoryPlan, pauses: PauseCells | None, group_size: int) -> None:
        kept = {m: cells for m, cells in plan.cells.items() if pauses and cells.length and m not in pauses.unsaved}
        self._at = pauses and kept[pauses.at].read("0")
        own = [(c, str(at)) for m, c in kept.items() if m.space is Space.PRIVATE for at in range(c.length)]
        self._own = [(cells, at, half) for cells, at in own for half in range(_width(cells))]
        self._shared = [cells for memory, cells in kept.items() if memory.space is Space.SHARED]
        self._group_size = group_size
        self._spilled = plan.spilled_words
        self._shared_words = sum(cells.length * _width(cells) for cells in self._shared)
        self.group_bytes = 4 * (self._shared_words + group_size * (self._spilled + len(self._own)))

    def prologue(self) -> Iterator[str]:
        """The lines before the body, which find the item's part of the buffer, and restore it if it is resuming."""
        number = "(workgroup.z * workgroups.y + workgroup.y) * workgroups.x + workgroup.x"
        yield f"let ours = 1u + ({number}) * {self.group_bytes // 4}u;"
        yield f"let mine = ours + {self._shared_words}u + rank * {self._spilled + len(self._own)}u;"
        if not self._at:
            return
        yield f"for (var k = 0u; k < launch.resuming * {len(self._own)}u; k++) {{"
        yield f"    let word = saved[mine + {self._spilled}u + k];"
        for position, (cells, at, half) in enumerate(self._own):
            words = [_words(cells, at)[0], "word"] if half else ["word", "zero"]
            yield f"    {cells.write(at, f'select({cells.read(at)}, {_value(cells, *words)}, k == {position}u)')}"
        yield "}"
        if self._shared:
            yield from self._move_shared("launch.resuming != 0u", _restore)
            yield "workgroupBarrier();"

    def epilogue(self) -> Iterator[str]:
        """The lines after the body, which save a paused item's memory, and tell the host."""
        if not self._at:
            return
        yield f"let is_paused = {self._at} > 0i;"
        yield f"{self._at} = select({_FINISHED}, {self._at}, is_paused);"
        yield "if (is_paused) { saved[0] = 1u; }"
        # A finished item needs only its place.
        place = [cells.read(at) for cells, at, _ in self._own].index(self._at)
        limits = f"select({place}u, 0u, is_paused); k < select({place + 1}u, {len(self._own)}u, is_paused)"
        yield f"for (var k = {limits}; k++) {{"
        yield "    var word = 0u;"
        for position, (cells, at, half) in enumerate(self._own):
            yield f"    word = select(word, {_words(cells, at)[half]}, k == {position}u);"
        yield f"    saved[mine + {self._spilled}u + k] = word;"
        yield "}"
        if self._shared:
            yield "workgroupBarrier();"
            yield from self._move_shared("is_paused", _save)

    def _move_shared(self, condition: str, move: Callable[[Cells, list[str]], str]) -> Iterator[str]:
        """The loops in which the group's items save or restore its shared memory, if `condition` holds."""
        first = 0
        for cells in self._shared:
            width = _width(cells)
            step = move(cells, [f"saved[ours + {first + half}u + {width}u * k]" for half in range(width)])
            count = f"select(0u, {cells.length}u, {condition})"
            yield f"for (var k = rank; k < {count}; k += {self._group_size}u) {{ {step} }}"
            first += cells.length * width


def _width(cells: Cells) -> int:
    """The number of words in one cell."""
    return 2 if cells.type.bits == 64 else 1


def _words(cells: Cells, at: str) -> tuple[str, ...]:
    """The expressions for the words of one cell."""
    value = cells.read(at)
    if cells.type is Type.BOOL:
        return (f"u32({value})",)
    return to_words(value, cells.type) if cells.type.bits == 64 else (bitcast(value, cells.type, Type.U32),)


def _value(cells: Cells, low: str, high: str = "") -> str:
    """The expression for a cell's value, from its words."""
    if cells.type is Type.BOOL:
        return f"{low} != 0u"
    return from_words(low, high, cells.type) if cells.type.bits == 64 else bitcast(low, Type.U32, cells.type)


def _save(cells: Cells, places: list[str]) -> str:
    return " ".join(f"{place} = {word};" for place, word in zip(places, _words(cells, "k"), strict=True))


def _restore(cells: Cells, places: list[str]) -> str:
    return cells.write("k", _value(cells, *places))
