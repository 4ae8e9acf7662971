"""NumPy inside a kernel: views, expressions, new arrays and stores, on the real dtypes.

An array may be held in registers, in private memory or not at all. Whichever it is, names must alias as in Python, and
the right side of a store must be read before any of it is written.
"""

from __future__ import annotations

from anabranch_conformance.fuzzer.builders.array_builder import ArrayBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom


def generate(rng: KernelRandom) -> GeneratedKernel:
    floats = ("float32", "float32", "float64") if rng.numbers.is_ieee or rng.chance(0.2) else ()
    usual = [each for each in ("int32", "int32", "int64", *floats) if each in rng.dtypes]
    others = [each for each in (*usual, "uint32", "uint8", "int16") if each in rng.dtypes]
    dtypes = [rng.choice(usual), *rng.choices(others, k=rng.randint(0, 2))]
    return ArrayBuilder(rng, list(dict.fromkeys(dtypes))).build()
