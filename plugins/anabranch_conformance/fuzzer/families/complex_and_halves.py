"""The kernels of `arrays`, on complex numbers and halves among other dtypes.

Each is lowered to real numbers or to bits, so its parts must stay together and each store must round once.
"""

from __future__ import annotations

from anabranch_conformance.fuzzer.builders.array_builder import ArrayBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom

_NEEDS = {"complex64": set(), "complex128": {"float64"}, "float16": {"small-ints"}, "bfloat16": {"small-ints"}}


def generate(rng: KernelRandom) -> GeneratedKernel:
    newer = [dtype for dtype, needs in _NEEDS.items() if needs <= rng.capabilities]
    others = [each for each in (*newer, "float32", "float32", "float64", "int32") if each in (*newer, *rng.dtypes)]
    dtypes = [rng.choice(newer), *rng.choices(others, k=rng.randint(1, 2))]
    return ArrayBuilder(rng, list(dict.fromkeys(dtypes))).build()
