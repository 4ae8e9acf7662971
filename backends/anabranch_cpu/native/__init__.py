"""The part of the driver that runs without the GIL. It is LLVM IR, compiled on first use, so it needs no C compiler.

Each `.ll` file begins with its memory-ordering invariants. Read them in this order:

- `counter.ll`: counters, on which every wait and wake-up is built, and latches (spin locks).
- `threads.ll`: the starting, idling and ending of threads, and the order of the latches.
- `queue.ll`: submitting a command, and running it.
- `team.ll`: sharing one command among threads.
- `commands.ll`: the driver's own kernels. `tiles.ll`: tiled programs. `builtins.ll`: the calls from Python.

The files have two shorthands, which are expanded in comments too. `$NAME` is a constant from this file.
`%queue->thread.alive` is the address of a field, in the struct of `structs.py` that the variable is named after.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
import string
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from pathlib import Path
from typing import Any

from anabranch_cpu import llvm, system
from anabranch_cpu.native import float_mode, structs
from anabranch_cpu.processors import Processor

FOREVER = 1 << 62
WAIT_SPIN_NS = 50_000
FIRST_POLL_NS = 20_000
LAST_POLL_NS = 2_000_000

_CONSTANTS = {
    "FOREVER": FOREVER,
    "LONGEST_NAP_NS": 3600 * 10**9,
    # Work that is shorter than this is not worth sharing.
    "TINY_NS": 5_000.0,
    # Up to this much, the submitting thread does the work with the pool, which saves two changes of thread.
    "BRIEF_NS": 250_000.0,
    # A bound is generous, so this one will do for a launch that was brief last time.
    "LONGEST_INLINE_NS": 2_500_000.0,
    # The least work that is worth one more member of a team, and one more chunk.
    "MEMBER_NS": 2_000.0,
    "CHUNK_NS": 2_000.0,
    # How many chunks a member's range is cut into.
    "FEWEST_CHUNKS": 4,
    "USUAL_CHUNKS": 64,
    # How long a thread spins: for more work, and for a mark.
    "IDLE_SPIN_NS": 200_000,
    "WAIT_SPIN_NS": WAIT_SPIN_NS,
    "POLLS_PER_YIELD": 16,
    # A thread that yields and loses its core for this long does not spin for that long.
    "CROWDED_NS": 1_000_000,
    "CALM_NS": 50_000_000,
    # The shortest and the longest time between looks at an event of another process.
    "FIRST_POLL_NS": FIRST_POLL_NS,
    "LAST_POLL_NS": LAST_POLL_NS,
    "COMMAND_BYTES": ctypes.sizeof(structs.CommandStruct),
    "RANGE_BYTES": ctypes.sizeof(structs.RangeStruct),
    "STAGE_BYTES": ctypes.sizeof(structs.StageStruct),
    "WORKER_BYTES": ctypes.sizeof(structs.WorkerStruct),
}
_FILES = ("counter", "threads", "team", "queue", "commands", "tiles", "builtins")
_FIELD = re.compile(r"(%(\w+)[\w.]*)->([\w.]+)")
_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (("name", c_void_p), ("function", c_void_p), ("flags", ctypes.c_int), ("doc", c_void_p))


class Native:
    """The compiled code's entry points. Every argument that stands for a struct is its address."""

    def __init__(self) -> None:
        processor = Processor.host().baseline
        text = source(processor)
        imports = {name: system.address_of(name) for name in re.findall(r"^declare \S+ @(\w+)\(", text, re.MULTILINE)}
        exports = re.findall(r"^define \S+ @(\w+)\(", text, re.MULTILINE)
        self.library = llvm.Library(llvm.build_object(text, processor, quick=True), exports, imports)
        structs.keep_forever(self.library)

        self.launch: Callable[..., bool] = self._builtin("launch")
        self.new_command: Callable[[int, Sequence[int], Sequence[int], bytes], int] = self._builtin("record")
        self.reached: Callable[[int, int], bool] = self._builtin("reached")
        self.idle: Callable[[int], bool] = self._builtin("idle")
        self.address: Callable[[Any], int] = self._builtin("address")
        # CFUNCTYPE gives up the GIL, and PYFUNCTYPE keeps it.
        self.wait = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_void_p, c_int64, c_int64)(self.library["await"])
        self.dismiss_runner = ctypes.PYFUNCTYPE(c_int64, c_void_p)(self.library["dismiss_runner"])
        self.dismiss_workers = ctypes.PYFUNCTYPE(c_int64, c_void_p)(self.library["dismiss_workers"])

    def _builtin(self, name: str) -> Any:
        """Returns a function of `builtins.ll` as a Python builtin."""
        label = ctypes.create_string_buffer(name.encode())
        method = _MethodDef(ctypes.addressof(label), self.library[f"builtin_{name}"], _METH_FASTCALL)
        structs.keep_forever((label, method))
        new_function = structs.python_function("PyCFunction_NewEx", ctypes.py_object, c_void_p, c_void_p, c_void_p)
        return new_function(ctypes.addressof(method), None, None)


@functools.cache
def load() -> Native:
    """Returns the native code, compiled on the first call. It holds no state, so a forked child uses its parent's."""
    return Native()


def source(processor: Processor) -> str:
    """Returns the whole module, as plain LLVM IR."""
    parts = [Path(__file__).with_name(f"{name}.ll").read_text(encoding="utf-8") for name in _FILES]
    text = string.Template("\n".join(parts)).substitute(_CONSTANTS, SPIN_HINT=processor.spin_hint)
    numbers = itertools.count()
    lines = []

    def field_address(match: re.Match[str]) -> str:
        variable, struct, path = match.groups()
        name = f"%field.{next(numbers)}"
        lines.append(f"  {name} = getelementptr i8, ptr {variable}, i64 {_offset(struct, path)}")
        return name

    for line in text.splitlines():
        lines.append(_FIELD.sub(field_address, line) if "->" in line else line)
    return "\n".join([*lines, system.NATIVE_CALLS, float_mode.functions(processor.family)])


def _offset(struct: str, path: str) -> int:
    """Returns the offset in bytes of a field such as `thread.alive`."""
    kind, offset = getattr(structs, f"{struct.capitalize()}Struct"), 0
    for name in path.split("."):
        offset += getattr(kind, name).offset
        kind = dict(kind._fields_)[name]
    return offset
