"""Loads at indices from data: neighbouring elements, records, small tables, bisections and the rows of sparse matrices.

A compiler may load several such elements at once, or ahead of their loop. No array is padded, so that reading past one
may meet a guard page. All sums are exact.
"""

from __future__ import annotations

import textwrap
from typing import Any

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import block, statement
from anabranch_conformance.samples import Buffer, View

_ELEMENTS = ("float32", "float32", "float64", "int32", "int64", "uint8", "int16")
_GUARDS = ("", "", "if keys[i] % 3:", "if i % 16 == 5:")


def generate(rng: KernelRandom) -> GeneratedKernel:
    element = rng.choice([each for each in _ELEMENTS if each in rng.dtypes])
    total = element if "float" in element else "int32"
    fields, width = rng.randint(2, 5), rng.randint(3, 20)
    productions = {_neighbours: 2.0, _record: 2, _small_table: 1, _bisection: 1, _neighbour_list: 1, _sparse_row: 4}
    lines = [f"total = np.{total}(0)"]
    for _ in range(rng.some_count(1, 1, 2, 3)):
        production = rng.pick(productions)
        text, guard = production(rng, fields), rng.choice(_GUARDS + ("",) * 8 * (production is _sparse_row))
        lines.append(f"{guard}\n{textwrap.indent(text, '    ')}" if guard else text)
    if len(lines) > 2 or "total" in lines[1]:
        lines.append(rng.choice(("out[i] = total", "out[i] = total", "out[i] += total")))
    if rng.chance(0.2):
        lines = [f"if i < len(out) - {rng.choice((0, 20))}:\n" + textwrap.indent("\n".join(lines), "    ")]
    heading = "def kernel(PARAMETERS):\n    i = ab.index()\n{0}"
    tree = block([statement(heading, block([statement(line) for line in lines]))])

    def launch(items: int, size: int) -> LaunchInputs:
        fill = "quarters" if "float" in element else "small"
        recipes = {
            "keys": ("int32", (items,), rng.choice(("small", "shuffled", "runs"))),
            "lists": ("int32", (items, width), "small"),
            "table": (element, (size,), fill),
            "records": (element, (size, fields), fill),
            "starts": ("int32", (items + 1,), rng.choice(("offsets", "offsets", "offsets", "chains"))),
            "columns": ("int32", (8 * items + 200 - 4 * items * (rng.may_fault and rng.chance(0.3)),), "small"),
            "entries": (element, (8 * items + 200,), fill),
            "out": (total, (items,), "ramp"),
        }
        arguments: dict[str, Any] = {name: View(Buffer(*each, rng.getrandbits(30))) for name, each in recipes.items()}
        return LaunchInputs((items,), arguments)

    launches = launch(rng.randint(100, 170), rng.choice((17, 40, 300))), launch(rng.randint(33, 70), 17)
    return GeneratedKernel(tree, launches, None, rng.features)


def _place(rng: KernelRandom, key: str, spare: int, array: str = "table") -> str:
    """Returns an index of an array that leaves `spare` elements after it, unless the kernel is meant to fault."""
    last = f"len({array}) - {spare + 1 - (rng.may_fault and rng.chance(0.5))}"
    return rng.choice((f"min(abs({key}), {last})", f"{key} % ({last} + 1)", f"min({key}, {last})"))


def _terms(rng: KernelRandom, loads: list[str]) -> str:
    """Returns statements that add the loads to `total`, in any order, each with a weight of its own."""
    terms = [f"{load} * {weight}" for weight, load in enumerate(loads, 1)]
    rng.shuffle(terms)
    if rng.chance(0.15):
        terms.insert(1, "(total > 0)")
    return rng.choice((" + ", "\ntotal += ")).join([f"total += {terms[0]}", *terms[1:]])


def _neighbours(rng: KernelRandom, fields: int) -> str:
    return f"k = {_place(rng, 'keys[i]', fields - 1)}\n" + _terms(rng, [f"table[k + {at}]" for at in range(fields)])


def _record(rng: KernelRandom, fields: int, key: str = "keys[i]") -> str:
    used = range(rng.choice((0, 0, 1)), fields)
    return f"k = {_place(rng, key, 0, 'records')}\n" + _terms(rng, [f"records[k, {at}]" for at in used])


def _small_table(rng: KernelRandom, fields: int) -> str:
    index = ("keys[i] & 15", "(keys[i] & 7) + 9", "min(keys[i] & 127, len(table) - 1)", "min(max(keys[i], -3), 9) + 3")
    return f"total += table[{rng.choice((*index, *['keys[i] & 31'] * rng.may_fault))}]"


def _bisection(rng: KernelRandom, fields: int) -> str:
    high, test, lower = rng.choice((("len(table)", "<", "middle"), ("len(table) - 1", "<=", "middle - 1")))
    return (
        f"low, high = 0, {high}{' + 1' * rng.may_fault}\nwhile low {test} high:\n    middle = (low + high) // 2\n"
        f"    if table[middle] < keys[i]:\n        low = middle + 1\n    else:\n        high = {lower}\n"
        "total += np.int32(low) > 7\nout[i] = low"
    )


def _neighbour_list(rng: KernelRandom, fields: int) -> str:
    return "for n in range(lists.shape[1]):\n" + textwrap.indent(_record(rng, fields, "lists[i, n]"), "    ")


def _sparse_row(rng: KernelRandom, fields: int) -> str:
    column = rng.choice(("abs(columns[n])", "abs(columns[n])", "columns[n]", _place(rng, "columns[n]", 0)))
    product = f"entries[n] * table[{column}]"
    update = rng.choice(
        (
            *[f"total += {product}"] * 3,
            f"total = max(total, total * 0 + {product})",
            f"total += entries[n] * (table[{column}] - entries[i])",
            f"if entries[n] > 0:\n        total += table[{column}]",
            f"total += {product}\n    if total > 30:\n        break",
            "total -= entries[n]",
        )
    )
    loop = f"for n in range(starts[i], starts[i + 1]):\n    {update}"
    if rng.chance(0.3):
        loop = rng.choice(("", "out[i] = 1\n", "out[i] *= 2\n")) + loop.replace("total", "out[i]")
    return loop
