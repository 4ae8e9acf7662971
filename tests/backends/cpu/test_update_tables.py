"""Generated group-bys reach each way into an update table, and each form of it, and agree with the oracle."""

import anabranch as ab
from anabranch_conformance.fuzzer import find_disagreement
from anabranch_conformance.fuzzer.builders.template_builder import TemplateBuilder
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES
from anabranch_cpu.compiler.emit.update_tables import UpdateTable

WAYS = ("_add_scattered", "_add_run", "add_one")
KEYS = (
    "{key}[i]",  # of either sign, so it may wrap
    "int({key}[i]) + n",
    "abs(int({key}[i])) * 37 % {size}",
    "i // 70 * 9 % {size}",  # sorted
    "{size} - 1 - i // 3 % {size}",  # the window grows downwards
    "i + n",
    "n + {size} // 2 + i % 2",
    "i * i % {size}",
)


def group_by(seed):
    """Returns a kernel with a few tables. Floats are quarters, whose sums are the same in any order."""
    rng = KernelRandom(seed, NUMERIC_CAPABILITIES, 256, may_fault=seed % 4 == 3, small=True)
    builder = TemplateBuilder(rng)
    builder.math = "default"
    for number in range(2):
        dtype = rng.choice(("int32", "uint32", "int64", "float32", "float64"))
        fill = "quarters" if "float" in dtype else "small"
        verb = rng.choice(("add", "add", "sub", "min", "max", *("and", "xor") * ("int" in dtype)))
        spelling = KEYS[(2 * seed + number) % len(KEYS)]
        size = builder.width + 3 - builder.short_by() if spelling == "i + n" else rng.choice((30, 60, 130, 900))
        key = builder.array(builder.width, "small", "uint8", "int8", "int16", "int32", "uint32", "int64")
        table, values = (
            builder.array(size + 3 * (spelling != "i + n"), fill, dtype),
            builder.array(builder.width, fill, dtype),
        )
        index, value = spelling.format(key=key, size=size), rng.choice((f"{values}[i]", f"{values}[i]", "1", "n"))
        table += "[::-1]" * (seed % 7 == 4)
        update = f"ab.atomic_{verb}({table}, {index}, {value})"
        record = "\n".join(f"ab.atomic_{verb}({table}, abs({index}) % {size - 3} + {at}, {value})" for at in range(3))
        loop = f"for k in range({rng.choice(('n', 'i % 3'))}):\n    ab.atomic_{verb}({table}, k * 9, {value})"
        forms = (update, update, update, f"{update}\n{loop}", *[record] * (spelling != "i + n"))
        builder.write(builder.guarded(rng.choice(forms)))
        if rng.chance(0.2):
            builder.write(
                f"{key}[i] = 0\n{update}"
                if rng.chance(0.5)
                else f"k = {index}\n{key}[i] = 1\n{update.replace(index, 'k')}"
            )
        if rng.may_fault:
            builder.write(f"assert {key}[i] != 7 + n")
    return builder.finish()


def test_generated_kernels_reach_every_way_and_are_right(monkeypatch, compile_as, pytestconfig):
    reached = set()

    def noting(name, method):
        return lambda *args: (reached.add(name), method(*args))[1]

    for name in WAYS:
        monkeypatch.setattr(UpdateTable, name, noting(name, getattr(UpdateTable, name)))
    for seed in range(3 * max(pytestconfig.getoption("examples"), 3)):
        compile_as(("avx2", "avx512", "aarch64")[seed % 3])
        # With low thresholds a window has a few lines, so most tables outgrow it, evict and rest.
        monkeypatch.setenv("ANABRANCH_OPTIMISER", "check" if seed % 5 == 1 else "check,low-thresholds")
        with ab.device("cpu"):
            assert find_disagreement(group_by(seed)) is None
    assert reached == set(WAYS)
