"""Variations on the idioms of real kernels, for which a backend may well have special code.

The idioms are records of a few fields, arithmetic on pixels, indices that come from data, that bend or that repeat, a
row for each item, rows of uneven length, atomics, sums of products, long integers that go round a loop, and costly
branches that few items take.
"""

from __future__ import annotations

import textwrap

import numpy as np

from anabranch_conformance.fuzzer.builders.template_builder import TemplateBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, cast_name, node, number, statement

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


def records(builder: TemplateBuilder) -> None:
    rng, fields = builder.rng, builder.rng.randint(2, 4) * (4 if builder.width % 6 == 0 else 1)
    size = fields * (builder.width + 1)
    source = builder.array(size, "small", *(dtype for dtype in rng.dtypes if dtype != "bool"))
    in_place = rng.chance(0.4)
    target = source if in_place else builder.array(size - fields - builder.short_by(), "small", builder.dtype(source))
    reach = fields if in_place else rng.choice((fields, fields + 1))
    waiting = [f"v{field} = {source}[{fields} * i + {field}]" for field in rng.sample(range(reach), reach)]
    stores = rng.sample(range(fields), fields - rng.chance(0.15)) + [0] * rng.chance(0.15)
    loaded: list[str] = []
    while waiting or stores:
        if waiting and (not loaded or not stores or rng.chance(0.7)):
            builder.write(waiting.pop())
            loaded.append(builder.lines[-1].template.partition(" ")[0])
        else:
            line = f"{target}[{fields} * i + {stores.pop()}] = {loaded[-1]} + {rng.choice(loaded)}"
            builder.write(builder.guarded(line) if rng.chance(0.2) else line)
    builder.write(f"{builder.array(builder.width, 'zeros', builder.dtype(source))}[i] = {' + '.join(loaded)}")


def pixels(builder: TemplateBuilder) -> None:
    rng, small = builder.rng, ("uint8", "uint8", "uint8", "int8", "uint16", "int16")
    images = [
        builder.array(builder.width + 2 - builder.short_by(), rng.choice(("edges", "wide")), *small) for _ in "ab"
    ]

    def value(depth: int) -> SourceNode:
        if depth == 0:
            pixel = node(int, f"int({rng.choice(images)}[i + {rng.randint(0, 2)}])")
            return number(rng.choice(_PIXEL_CONSTANTS)) if rng.chance(0.25) else pixel
        template = rng.choice(_PIXEL_OPERATIONS)
        first = value(depth - 1) if depth > 1 else node(int, f"int({images[0]}[i])")
        return node(int, template, first, *(value(rng.randrange(depth)) for _ in range(2)))

    builder.write("total = 0")
    if rng.chance(0.3):
        builder.lines.append(
            statement("for _ in range(3):\n    for k in range(3):\n        total += {0} + k", value(0))
        )
    for _ in range(rng.some_count(1, 2, 3)):
        out = builder.array(builder.width, "zeros", *small)
        builder.lines.append(statement(builder.guarded(f"{out}[i] = total + {{0}}"), value(rng.randint(1, 3))))


def lookups(builder: TemplateBuilder) -> None:
    rng, width = builder.rng, builder.width
    table = builder.array(width + 1 - builder.short_by(), "shuffled", "int32", "int16", "int64", "float32")
    keys = builder.array(width, rng.choice(("shuffled", "shuffled", "runs")), "int32", "int64", "int16", "uint32")
    places = builder.array(width, rng.choice(("shuffled", "quarters")), "float32", "float64")
    far = f"int({places}[i] * ({rng.choice((2.0**23, 2.0**28, 2.0**40))} if i % 97 == n else 1.0))"
    builder.perhaps_count_visit()
    choices = (f"{keys}[i]", f"int({keys}[i]) - n", f"int({places}[i]) - n", f"min(max({far}, 0), {width - 1})")
    builder.write(f"k = {rng.choice((*choices, far) if rng.may_fault else choices)}", "total = 0")
    for _ in range(rng.some_count(1, 2, 3)):
        builder.write(builder.guarded(f"total += int({table}[{rng.choice(('k', 'k', 'k + 1', '-1 - int(k)'))}])"))
        if rng.chance(0.3):
            builder.write(f"{builder.array(width, 'zeros', 'int32')}[i] = total")
        builder.perhaps_count_visit()
    builder.write(f"{builder.array(width, 'zeros', 'int32')}[i] = total + int(k)")


def bends(builder: TemplateBuilder) -> None:
    """Writes indices that rise or fall along the row, and then turn or stop."""
    rng, width = builder.rng, builder.width
    table = builder.array(2 * width + 8 - builder.short_by() * width // 4, "shuffled", "int32")
    for _ in range(rng.some_count(2, 3)):
        turn = f"({rng.choice((0, width // 2, width - 4))} + n)"
        line = rng.choice((f"i - {turn}", f"{turn} - i", f"int(np.int32({turn}) - np.int32(i))"))
        one, other = rng.sample((line, rng.choice(("n", "n", f"i + {turn}", f"{width} - i"))), 2)
        test = f"i {rng.choice('<>')} {turn}"
        forms = (
            f"abs({line})",
            f"abs(np.int32({line}))",
            f"max({one}, {other})",
            *[f"{one} if {test} else {other}"] * 2,
        )
        builder.write(f"{builder.array(width, 'zeros', 'int32')}[i] = {table}[{rng.choice(forms)}]")


def periods(builder: TemplateBuilder) -> None:
    """Writes indices that divide the item by a small number, as resampling and interleaved channels do."""
    rng, width, period = builder.rng, builder.width, builder.rng.choice((2, 2, 3, 4))
    length = width // period + 8 - 3 * builder.short_by()
    table = builder.array(length, "shuffled", "int32", "int16", "float32")
    builder.write("total = 0")
    for _ in range(rng.some_count(1, 2)):
        place = rng.choice(("i", "i", "(i + 1)", "(i - n)", "max(i - 1, 0)", f"({width} - i)", "(i + k)"))
        coarse = rng.choice((f"{place} // {period}", f"{place} // {period}", f"{place} // 2 // {period}"))
        index = rng.choice(("{0}", "{0} + {1}", "min({0} + 1, {2} - 9)", "({0} - {1}) % ({2} - n)"))
        line = f"total += int({table}[{index.format(coarse, f'{place} % {period}', length)}])"
        line = rng.choice((line, line, f"if {place} % {period} == {rng.choice('01n')}:\n    {line}"))
        builder.write(
            f"for k in range({rng.choice(('2', 'n'))}):\n{textwrap.indent(line, '    ')}" if "k" in place else line
        )
    if rng.chance(0.4):
        scaled = rng.choice((f"i // (n + {period})", f"int(np.float32(i) * {rng.choice((0.2, -0.2, 1.9, 2.2))})"))
        builder.write(f"total += int({builder.array(3 * width, 'shuffled', 'int32', 'float32')}[{scaled}])")
    value = rng.choice(("total", "total", f"int({builder.array(width, 'edges', 'float32')}[i]) + total"))
    out = builder.array(width - builder.short_by(), "small", "int32", "uint8")
    builder.write(builder.guarded(f"{out}[i] {rng.choice(('=', '=', '+='))} {value}"))


def own_rows(builder: TemplateBuilder) -> None:
    rng, width, length = builder.rng, builder.width, builder.rng.choice((5, 9, 16, 19, 35))
    rows = builder.array(width * length - builder.short_by(), "small", "int32", "float32", "int64", "float64", "int16")
    others = builder.array(width * length, "small", builder.dtype(rows))
    here = f"[{length} * i + k]"
    loop_bodies = (
        f"total = int({rows}{here}) * k - total",  # It is no sum, so the lanes must be the items.
        f"{others}{here} = {rows}{here}",
        f"{rows}{here} += {others}{here}",
    )
    builder.write("total = 0")
    for _ in range(rng.some_count(1, 2)):
        header = rng.choice((f"{length}", f"n, {length}", f"{length} - n"))
        body = "".join(f"\n    {line}" for line in rng.sample(loop_bodies, rng.randint(1, 2)))
        builder.write(builder.guarded(f"for k in range({header}):{body}"))
    builder.write(f"{builder.array(width, 'zeros', 'int32')}[i] = total + int({rows}[{length} * i])")


def uneven_rows(builder: TemplateBuilder) -> None:
    rng, width = builder.rng, builder.width
    values = builder.array(width + 12 - 3 * builder.short_by(), "shuffled", "int32")
    starts = builder.array(width, rng.choice(("shuffled", "ramp")), "int32", "int64")
    length = rng.choice(("n + 9", "12", f"int({builder.array(width, 'small', 'int32')}[i])"))
    header, index = rng.choice(((f"start, start + {length}", "k"), (length, "start + k")))
    element = f"{values}[{index}]"
    element = rng.choice((element, element, f"{builder.array(width + 12, 'small', 'int32')}[{element}]"))
    out = builder.array(width, "zeros", "int32")
    extra = rng.choice(("", "", f"\n    {out}[i] += 1", "\n    if total > 900:\n        break"))
    builder.perhaps_count_visit()
    builder.write(f"start = int({starts}[i]) - {rng.choice('0n')}", "total = 0")
    builder.write(f"for k in range({header}):\n    total += int({element}){extra}", f"{out}[i] = total")


def one_element(builder: TemplateBuilder) -> None:
    rng, width = builder.rng, builder.width
    wide = ("int64", "uint64", "float64") if "atomics64" in rng.numbers.capabilities else ()
    totals = builder.array(4 - min(builder.short_by(), 2), "ramp", "int32", "uint32", "float32", *wide)
    is_float = builder.dtype(totals).startswith("float")
    values = builder.array(width - builder.short_by(), "quarters" if is_float else "small", builder.dtype(totals))
    operation = rng.choice(("add", "min", "max") if is_float else ("add", "add", "min", "max", "and", "or", "xor"))
    for _ in range(rng.some_count(1, 2)):
        operand = rng.choice((f"{values}[i]", f"{cast_name(np.dtype(builder.dtype(totals)).type)}(n)"))
        builder.write(builder.guarded(f"ab.atomic_{operation}({totals}, {rng.choice(('0', 'n', '-1'))}, {operand})"))


def old_values(builder: TemplateBuilder) -> None:
    """Writes atomics whose results are used. Each element is one item's, so the order does not matter."""
    rng, width = builder.rng, builder.width
    wide = ("int64", "uint64", "float64") if "atomics64" in rng.numbers.capabilities else ()
    dtype = builder.dtype(builder.array(1, "zeros", "int32", "uint32", "float32", *wide))
    fill = "quarters" if "float" in dtype else "small"
    operations = ("add", "add", "min", "max", "exchange", "cas", *(() if "float" in dtype else ("and", "or", "xor")))
    values, out = (builder.array(width, fill, dtype) for _ in range(2))
    for _ in range(rng.some_count(1, 2, 3) + 1):
        cells, operation = builder.array(width - builder.short_by(), fill, dtype), rng.choice(operations)
        operands = f"{rng.choice((cells, values))}[i], " * (operation == "cas") + f"{values}[i]"
        guard, index = rng.choice((("i % 5 != n", "i"), ("True", "i"), (f"i == {width // 4} + n", "n")))
        builder.write(f"if {guard}:\n    {out}[i] += ab.atomic_{operation}({cells}, {index}, {operands})")
        if rng.chance(0.4):
            builder.write(f"if {guard}:\n    {out}[i] -= {cells}[{index}]")


def products(builder: TemplateBuilder) -> None:
    """Writes sums of products that need no rounding, so that fusing or regrouping them may change nothing."""
    rng, dtype = builder.rng, builder.dtype(builder.array(1, "zeros", "float32", "float64", "int32"))
    builder.math = "default"
    fill = "quarters" if "float" in dtype else "small"
    a, b, out = (builder.array(builder.width, fill, dtype) for _ in range(3))
    builder.write(f"product = {a}[i] * {b}[i]")
    for _ in range(rng.randint(1, 3)):
        terms = rng.sample(("product", f"{a}[i] * {a}[n]", f"{b}[i] * 3", f"{b}[i]"), 2)
        builder.write(f"{out}[i] += {terms[0]} {rng.choice('+-')} {terms[1]} + 1024")
    if dtype != "float64" or "atomics64" in rng.numbers.capabilities:
        builder.write(builder.guarded(f"ab.atomic_add({builder.array(2, 'ramp', dtype)}, n & 1, {a}[i])"))


def long_integers(builder: TemplateBuilder) -> None:
    rng, width = builder.rng, builder.width
    seeds = builder.array(width - builder.short_by(), rng.choice(("small", "wide")), "int32", "int64")
    steps = "".join(f"\n    {rng.choice(_LONG_STEPS).format('state')}" for _ in range(rng.randint(1, 2)))
    loop = rng.choice(("for k in range(n + 4):", "k = 0\nwhile k < n + 4 and state != 1:\n    k += 1"))
    builder.write(f"state = {rng.choice(('i', f'int({seeds}[i])'))}", "count = 0")
    builder.write(f"{loop}{steps}\n    count += 1 if state & 4 else -1")
    for value in rng.sample(("state", "count", "state >> 20"), 2):
        builder.write(f"{builder.array(width, 'zeros', 'int32', 'int64')}[i] = {value}")


def rare_branches(builder: TemplateBuilder) -> None:
    rng, width = builder.rng, builder.width
    keys, out = builder.array(width, "shuffled", "int32"), builder.array(width - builder.short_by(), "small", "int32")
    table = builder.array(width - builder.short_by(), "shuffled", "int32")
    rare = rng.choice((f"{keys}[i] % 29 == n", f"{keys}[i] < 40 * n", "i % 13 == n", f"i >= {width} - 2 - n"))
    start = rng.choice((f"{keys}[i]", f"{table}[i]", f"{table}[{keys}[i]]", f"{out}[i]"))
    loop = rng.choice(("for k in range(40):", "for k in range(36 + n):", f"for k in range(30 + {keys}[i] % 7):"))
    costly = f"{loop}\n    total = (total * 5 + k) % 1009\n    total = (total ^ 77) % 503"
    costly += rng.choice(("", "", f"\ntotal += int({table}[total % 64 + i // 2])", f"\n{out}[i] += 3"))
    builder.perhaps_count_visit()
    builder.write(f"total = int({start})", *[f"{builder.array(width, 'zeros', 'int32')}[i] = 7"] * rng.chance(0.2))
    forms = (f"if {rare}:\n{{0}}", f"if not {rare}:\n    total += 1\nelse:\n{{0}}")
    branch = rng.choice(forms).format(textwrap.indent(costly, "    "))
    branch = rng.choice((branch, branch, f"if not {rare}:\n    return\n{costly}"))
    store = f"{out}[i] {rng.choice(('=', '=', '+='))} total{rng.choice(('', f' + int({table}[{keys}[i]])'))}"
    lines = f"{branch}\n{store}"
    builder.write(f"if i >= n:\n{textwrap.indent(lines, '    ')}" if rng.chance(0.3) else lines)


_IDIOMS = (
    *(records, pixels, lookups, bends, own_rows, uneven_rows),
    *(one_element, old_values, products, long_integers, rare_branches, periods),
)


def generate(rng: KernelRandom) -> GeneratedKernel:
    builder = TemplateBuilder(rng)
    idiom = rng.choice(_IDIOMS)
    rng.features[idiom.__name__] += 1
    idiom(builder)
    return builder.finish()
