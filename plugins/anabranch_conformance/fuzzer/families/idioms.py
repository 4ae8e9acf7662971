"""Variations on the idioms of real kernels, for which a backend may well have special code.

They are records of a few fields, arithmetic on pixels, indices that come from data or that bend, a row for each item,
rows of uneven length, atomics, sums of products, long integers that go round a loop, and costly branches that few
items take.
"""

from __future__ import annotations

import textwrap
from collections.abc import Set

import numpy as np

from anabranch_conformance.fuzzer.builders.row_builder import Sketch
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.tree import Node, node, number, spelling, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES

_PIXEL_OPERATIONS = (
    *("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} & {1})", "({0} | {1})", "({0} ^ {1})", "abs({0} - {1})"),
    *("min({0}, {1})", "max({0}, {1})", "({0} if {1} < {2} else {1})", "({0} if {1} == {2} else {2})"),
    *("({0} >> 1)", "({0} >> 8)", "({0} << 3)", "({0} << 8)", "({0} // 3)", "({0} % 10)", "({0} // 255)"),
)
_PIXEL_CONSTANTS = (-300, -1, 1, 2, 3, 77, 128, 129, 255, 256, 257, 32767, 32768, 65535)
_LONG_STEPS = (
    "{0} = {0} // 2 if {0} % 2 == 0 else 3 * {0} + 1",
    "{0} = ({0} * 1664525 + 1013904223) & 0x7FFFFFFF",
    "{0} = {0} * 69069 + k",
    "{0} ^= {0} >> 7",
    "{0} = min({0} * 1000, 2000000000) - i",
)


def records(sketch: Sketch) -> None:
    dice, fields = sketch.dice, sketch.dice.randint(2, 4)
    size = fields * (sketch.width + 1)
    source = sketch.array(size, "small", *(dtype for dtype in dice.dtypes if dtype != "bool"))
    in_place = dice.chance(0.4)
    target = source if in_place else sketch.array(size - fields - sketch.short_by(), "small", sketch.dtype(source))
    reach = fields if in_place else dice.choice((fields, fields + 1))
    waiting = [f"v{field} = {source}[{fields} * i + {field}]" for field in dice.sample(range(reach), reach)]
    stores = dice.sample(range(fields), fields - dice.chance(0.15)) + [0] * dice.chance(0.15)
    loaded: list[str] = []
    while waiting or stores:
        if waiting and (not loaded or not stores or dice.chance(0.7)):
            sketch.write(waiting.pop())
            loaded.append(sketch.lines[-1].template.partition(" ")[0])
        else:
            line = f"{target}[{fields} * i + {stores.pop()}] = {loaded[-1]} + {dice.choice(loaded)}"
            sketch.write(sketch.guarded(line) if dice.chance(0.2) else line)
    sketch.write(f"{sketch.array(sketch.width, 'zeros', sketch.dtype(source))}[i] = {' + '.join(loaded)}")


def pixels(sketch: Sketch) -> None:
    dice, small = sketch.dice, ("uint8", "uint8", "uint8", "int8", "uint16", "int16")
    images = [sketch.array(sketch.width + 2 - sketch.short_by(), dice.choice(("edges", "wide")), *small) for _ in "ab"]

    def value(depth: int) -> Node:
        if depth == 0:
            pixel = node(int, f"int({dice.choice(images)}[i + {dice.randint(0, 2)}])")
            return number(dice.choice(_PIXEL_CONSTANTS)) if dice.chance(0.25) else pixel
        template = dice.choice(_PIXEL_OPERATIONS)
        first = value(depth - 1) if depth > 1 else node(int, f"int({images[0]}[i])")
        return node(int, template, first, *(value(dice.randrange(depth)) for _ in range(2)))

    sketch.write("total = 0")
    if dice.chance(0.3):
        sketch.lines.append(statement("for _ in range(3):\n    for k in range(3):\n        total += {0} + k", value(0)))
    for _ in range(dice.some(1, 2, 3)):
        out = sketch.array(sketch.width, "zeros", *small)
        sketch.lines.append(statement(sketch.guarded(f"{out}[i] = total + {{0}}"), value(dice.randint(1, 3))))


def lookups(sketch: Sketch) -> None:
    dice, width = sketch.dice, sketch.width
    table = sketch.array(width + 1 - sketch.short_by(), "shuffled", "int32", "int16", "int64", "float32")
    keys = sketch.array(width, dice.choice(("shuffled", "shuffled", "runs")), "int32", "int64", "int16", "uint32")
    places = sketch.array(width, dice.choice(("shuffled", "quarters")), "float32", "float64")
    far = f"int({places}[i] * ({dice.choice((2.0**23, 2.0**28, 2.0**40))} if i % 97 == n else 1.0))"
    sketch.perhaps_count_visit()
    choices = (f"{keys}[i]", f"int({keys}[i]) - n", f"int({places}[i]) - n", f"min(max({far}, 0), {width - 1})")
    sketch.write(f"k = {dice.choice((*choices, far) if sketch.may_fault else choices)}", "total = 0")
    for _ in range(dice.some(1, 2, 3)):
        sketch.write(sketch.guarded(f"total += int({table}[{dice.choice(('k', 'k', 'k + 1', '-1 - int(k)'))}])"))
        if dice.chance(0.3):
            sketch.write(f"{sketch.array(width, 'zeros', 'int32')}[i] = total")
        sketch.perhaps_count_visit()
    sketch.write(f"{sketch.array(width, 'zeros', 'int32')}[i] = total + int(k)")


def bends(sketch: Sketch) -> None:
    """Indices that run one way along the row, and then turn or stop."""
    dice, width = sketch.dice, sketch.width
    table = sketch.array(2 * width + 8 - sketch.short_by() * width // 4, "shuffled", "int32")
    for _ in range(dice.some(2, 3)):
        turn = f"({dice.choice((0, width // 2, width - 4))} + n)"
        line = dice.choice((f"i - {turn}", f"{turn} - i", f"int(np.int32({turn}) - np.int32(i))"))
        one, other = dice.sample((line, dice.choice(("n", "n", f"i + {turn}", f"{width} - i"))), 2)
        test = f"i {dice.choice('<>')} {turn}"
        forms = (
            f"abs({line})",
            f"abs(np.int32({line}))",
            f"max({one}, {other})",
            *[f"{one} if {test} else {other}"] * 2,
        )
        sketch.write(f"{sketch.array(width, 'zeros', 'int32')}[i] = {table}[{dice.choice(forms)}]")


def own_rows(sketch: Sketch) -> None:
    dice, width, length = sketch.dice, sketch.width, sketch.dice.choice((5, 9, 16, 19, 35))
    rows = sketch.array(width * length - sketch.short_by(), "small", "int32", "float32", "int64", "float64", "int16")
    others = sketch.array(width * length, "small", sketch.dtype(rows))
    here = f"[{length} * i + k]"
    passes = (f"total += int({rows}{here}) * k", f"{others}{here} = {rows}{here}", f"{rows}{here} += {others}{here}")
    sketch.write("total = 0")
    for _ in range(dice.some(1, 2)):
        header = dice.choice((f"{length}", f"n, {length}", f"{length} - n"))
        body = "".join(f"\n    {line}" for line in dice.sample(passes, dice.randint(1, 2)))
        sketch.write(sketch.guarded(f"for k in range({header}):{body}"))
    sketch.write(f"{sketch.array(width, 'zeros', 'int32')}[i] = total + int({rows}[{length} * i])")


def uneven_rows(sketch: Sketch) -> None:
    dice, width = sketch.dice, sketch.width
    values = sketch.array(width + 12 - 3 * sketch.short_by(), "shuffled", "int32")
    starts = sketch.array(width, dice.choice(("shuffled", "ramp")), "int32", "int64")
    length = dice.choice(("n + 9", "12", f"int({sketch.array(width, 'small', 'int32')}[i])"))
    header, index = dice.choice(((f"start, start + {length}", "k"), (length, "start + k")))
    element = f"{values}[{index}]"
    element = dice.choice((element, element, f"{sketch.array(width + 12, 'small', 'int32')}[{element}]"))
    out = sketch.array(width, "zeros", "int32")
    extra = dice.choice(("", "", f"\n    {out}[i] += 1", "\n    if total > 900:\n        break"))
    sketch.perhaps_count_visit()
    sketch.write(f"start = int({starts}[i]) - {dice.choice('0n')}", "total = 0")
    sketch.write(f"for k in range({header}):\n    total += int({element}){extra}", f"{out}[i] = total")


def one_element(sketch: Sketch) -> None:
    dice, width = sketch.dice, sketch.width
    wide = ("int64", "uint64", "float64") if "atomics64" in dice.numbers.capabilities else ()
    totals = sketch.array(4 - min(sketch.short_by(), 2), "ramp", "int32", "uint32", "float32", *wide)
    is_float = sketch.dtype(totals).startswith("float")
    values = sketch.array(width - sketch.short_by(), "quarters" if is_float else "small", sketch.dtype(totals))
    kind = dice.choice(("add", "min", "max") if is_float else ("add", "add", "min", "max", "and", "or", "xor"))
    for _ in range(dice.some(1, 2)):
        operand = dice.choice((f"{values}[i]", f"{spelling(np.dtype(sketch.dtype(totals)).type)}(n)"))
        sketch.write(sketch.guarded(f"ab.atomic_{kind}({totals}, {dice.choice(('0', 'n', '-1'))}, {operand})"))


def old_values(sketch: Sketch) -> None:
    """Atomics whose results are used. Each element is one item's, so the order does not matter."""
    dice, width = sketch.dice, sketch.width
    wide = ("int64", "uint64", "float64") if "atomics64" in dice.numbers.capabilities else ()
    dtype = sketch.dtype(sketch.array(1, "zeros", "int32", "uint32", "float32", *wide))
    fill = "quarters" if "float" in dtype else "small"
    kinds = ("add", "add", "min", "max", "exchange", "cas", *(() if "float" in dtype else ("and", "or", "xor")))
    values, out = (sketch.array(width, fill, dtype) for _ in range(2))
    for _ in range(dice.some(1, 2, 3) + 1):
        cells, kind = sketch.array(width - sketch.short_by(), fill, dtype), dice.choice(kinds)
        operands = f"{dice.choice((cells, values))}[i], " * (kind == "cas") + f"{values}[i]"
        guard, index = dice.choice((("i % 5 != n", "i"), ("True", "i"), (f"i == {width // 4} + n", "n")))
        sketch.write(f"if {guard}:\n    {out}[i] += ab.atomic_{kind}({cells}, {index}, {operands})")
        if dice.chance(0.4):
            sketch.write(f"if {guard}:\n    {out}[i] -= {cells}[{index}]")


def products(sketch: Sketch) -> None:
    """Sums of products that need no rounding, so that fusing or regrouping them may change nothing."""
    dice, dtype = sketch.dice, sketch.dtype(sketch.array(1, "zeros", "float32", "float64", "int32"))
    sketch.math = "default"
    fill = "quarters" if "float" in dtype else "small"
    a, b, out = (sketch.array(sketch.width, fill, dtype) for _ in range(3))
    sketch.write(f"product = {a}[i] * {b}[i]")
    for _ in range(dice.randint(1, 3)):
        terms = dice.sample(("product", f"{a}[i] * {a}[n]", f"{b}[i] * 3", f"{b}[i]"), 2)
        sketch.write(f"{out}[i] += {terms[0]} {dice.choice('+-')} {terms[1]} + 1024")
    if dtype != "float64" or "atomics64" in dice.numbers.capabilities:
        sketch.write(sketch.guarded(f"ab.atomic_add({sketch.array(2, 'ramp', dtype)}, n & 1, {a}[i])"))


def long_integers(sketch: Sketch) -> None:
    dice, width = sketch.dice, sketch.width
    seeds = sketch.array(width - sketch.short_by(), dice.choice(("small", "wide")), "int32", "int64")
    steps = "".join(f"\n    {dice.choice(_LONG_STEPS).format('state')}" for _ in range(dice.randint(1, 2)))
    loop = dice.choice(("for k in range(n + 4):", "k = 0\nwhile k < n + 4 and state != 1:\n    k += 1"))
    sketch.write(f"state = {dice.choice(('i', f'int({seeds}[i])'))}", "count = 0")
    sketch.write(f"{loop}{steps}\n    count += 1 if state & 4 else -1")
    for value in dice.sample(("state", "count", "state >> 20"), 2):
        sketch.write(f"{sketch.array(width, 'zeros', 'int32', 'int64')}[i] = {value}")


def rare_branches(sketch: Sketch) -> None:
    dice, width = sketch.dice, sketch.width
    keys, out = sketch.array(width, "shuffled", "int32"), sketch.array(width - sketch.short_by(), "small", "int32")
    table = sketch.array(width - sketch.short_by(), "shuffled", "int32")
    rare = dice.choice((f"{keys}[i] % 29 == n", f"{keys}[i] < 40 * n", "i % 13 == n", f"i >= {width} - 2 - n"))
    start = dice.choice((f"{keys}[i]", f"{table}[i]", f"{table}[{keys}[i]]", f"{out}[i]"))
    loop = dice.choice(("for k in range(40):", "for k in range(36 + n):", f"for k in range(30 + {keys}[i] % 7):"))
    costly = f"{loop}\n    total = (total * 5 + k) % 1009\n    total = (total ^ 77) % 503"
    costly += dice.choice(("", "", f"\ntotal += int({table}[total % 64 + i // 2])", f"\n{out}[i] += 3"))
    sketch.perhaps_count_visit()
    sketch.write(f"total = int({start})", *[f"{sketch.array(width, 'zeros', 'int32')}[i] = 7"] * dice.chance(0.2))
    forms = (f"if {rare}:\n{{0}}", f"if not {rare}:\n    total += 1\nelse:\n{{0}}")
    branch = dice.choice(forms).format(textwrap.indent(costly, "    "))
    branch = dice.choice((branch, branch, f"if not {rare}:\n    return\n{costly}"))
    store = f"{out}[i] {dice.choice(('=', '=', '+='))} total{dice.choice(('', f' + int({table}[{keys}[i]])'))}"
    lines = f"{branch}\n{store}"
    sketch.write(f"if i >= n:\n{textwrap.indent(lines, '    ')}" if dice.chance(0.3) else lines)


_IDIOMS = (
    *(records, pixels, lookups, bends, own_rows, uneven_rows),
    *(one_element, old_values, products, long_integers, rare_branches),
)


def idiom_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    sketch = Sketch(dice, may_fault)
    idiom = dice.choice(_IDIOMS)
    dice.used[idiom.__name__] += 1
    idiom(sketch)
    return sketch.finish()
