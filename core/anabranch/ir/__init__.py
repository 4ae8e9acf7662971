"""The intermediate representation (IR), which the front end makes and backends consume.

It is small, typed and structured. A `Kernel` has a body, which is a `Region` of statements that each item runs. Each
value is assigned once, and is visible from there to the end of its region, nested regions included. There is no
`break`, `return` or call: the front end has made flags of the first two, and inlined the third.

| Job | Names | Files |
|---|---|---|
| A whole kernel, and what a launch passes to it | `Kernel`, `Abi` | `kernel.py` |
| Its statements | `Statement`, `Opcode`, `Effects` | `statements.py`, `opcodes.py`, `effects.py` |
| What they work on | `Value`, `Memory`, `Type` | `values.py`, `types.py` |
| Building | `Builder`, `KernelBuilder` | `builder.py`, `kernel_builder.py` |
| Printing and storing | `to_text`, `to_json`, `from_json` | `text.py`, `serial.py` |
| The rules, and the meaning of each operation | `verify`, `evaluator` | `verifier.py`, `evaluation.py` |
"""

from typing import TYPE_CHECKING

from anabranch import lazy_names
from anabranch.ir.builder import Builder, Operand, Yields, as_value
from anabranch.ir.effects import Effects
from anabranch.ir.evaluation import evaluator
from anabranch.ir.kernel import (
    FAULT_ITEM_WORD,
    FAULT_VALUE_WORD,
    FAULT_VALUES,
    FAULT_WORDS,
    NARROW_LIMIT,
    VERSION,
    Abi,
    Kernel,
    MathMode,
    Site,
    Slot,
)
from anabranch.ir.kernel_builder import KernelBuilder
from anabranch.ir.opcodes import BASIC, CASTS, COMPARISONS, MATHS, Opcode
from anabranch.ir.statements import (
    Access,
    Atomic,
    AtomicKind,
    Barrier,
    Breakpoint,
    Check,
    Collective,
    CollectiveKind,
    For,
    If,
    Load,
    Loop,
    Op,
    Print,
    Region,
    Statement,
    Store,
    Subscript,
    While,
)
from anabranch.ir.text import to_text
from anabranch.ir.types import Type
from anabranch.ir.values import Bounds, Const, Coordinate, Field, Memory, Space, Value, Variable
from anabranch.ir.verifier import MalformedKernelError, verify

# Only some backends need these.
if TYPE_CHECKING:
    from anabranch.ir.serial import from_json, to_json
else:
    lazy_names.defer(__name__, {"anabranch.ir.serial": ("from_json", "to_json")})

__all__ = [
    "BASIC",
    "CASTS",
    "COMPARISONS",
    "FAULT_ITEM_WORD",
    "FAULT_VALUES",
    "FAULT_VALUE_WORD",
    "FAULT_WORDS",
    "MATHS",
    "NARROW_LIMIT",
    "VERSION",
    "Abi",
    "Access",
    "Atomic",
    "AtomicKind",
    "Barrier",
    "Bounds",
    "Breakpoint",
    "Builder",
    "Check",
    "Collective",
    "CollectiveKind",
    "Const",
    "Coordinate",
    "Effects",
    "Field",
    "For",
    "If",
    "Kernel",
    "KernelBuilder",
    "Load",
    "Loop",
    "MalformedKernelError",
    "MathMode",
    "Memory",
    "Op",
    "Opcode",
    "Operand",
    "Print",
    "Region",
    "Site",
    "Slot",
    "Space",
    "Statement",
    "Store",
    "Subscript",
    "Type",
    "Value",
    "Variable",
    "While",
    "Yields",
    "as_value",
    "evaluator",
    "from_json",
    "to_json",
    "to_text",
    "verify",
]
