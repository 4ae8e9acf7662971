"""The families of generated kernels. Each aims at one class of compiler faults.

To add one, write a module here with a function `generate`, and append it to `FAMILIES`. That gives it a conformance
rule and a share of the long run.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass

from anabranch_conformance.fuzzer.families import (
    approximations,
    arrays,
    complex_and_halves,
    edges,
    everyday_python,
    exits,
    gathers,
    group_kernels,
    hazards,
    idioms,
    kernels,
    mutants,
    pixels,
    products,
    reductions,
    rows,
    segments,
    stencils,
    tight_fits,
    walks,
    windows,
)
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES


@dataclass(frozen=True)
class Family:
    """One generator of kernels, and its place in the suite and in the long run."""

    generator: Callable[[KernelRandom], GeneratedKernel]
    rule: str
    """The name of its rule in `test_generated`. Lists of known failures hold it, so it must not change."""
    weight: int = 3
    """How often the long run picks it, relative to the others."""
    has_barriers: bool = False
    """Whether its kernels hold many barriers in branches. PoCL needs minutes for a large one, so the suite has none."""
    fewest: int = 3
    """How many kernels each of its rules checks in a short run of the suite, if there are as many examples."""

    @property
    def name(self) -> str:
        """The name of its module, which is also what `long_run --family` takes."""
        return self.generator.__module__.rpartition(".")[2]

    def generate(
        self,
        seed: int,
        *,
        may_fault: bool,
        capabilities: Set[str] = NUMERIC_CAPABILITIES,
        small: bool = False,
        largest_group: int = 256,
    ) -> GeneratedKernel:
        """Returns the kernel that `seed` gives for such a device. With `may_fault`, some guards are left out."""
        return self.generator(KernelRandom(2 * seed + may_fault, capabilities, largest_group, may_fault, small))


FAMILIES = {
    family.name: family
    for family in (
        Family(stencils.generate, "test_generated_stencils"),
        Family(kernels.generate, "test_generated_kernels", weight=4),
        Family(group_kernels.generate, "test_generated_group_kernels", weight=1, has_barriers=True),
        Family(idioms.generate, "test_generated_idioms"),
        Family(walks.generate, "test_generated_walks_over_data", weight=6),
        Family(mutants.generate, "test_generated_mutants_of_the_corpus"),
        Family(edges.generate, "test_generated_edges_of_known_ranges"),
        Family(tight_fits.generate, "test_generated_tight_fits"),
        Family(hazards.generate, "test_generated_hazards"),
        Family(exits.generate, "test_generated_exits_past_barriers", weight=1, has_barriers=True),
        Family(arrays.generate, "test_generated_arrays", weight=6, fewest=1),
        Family(complex_and_halves.generate, "test_generated_complex_numbers_and_halves", weight=2, fewest=1),
        Family(everyday_python.generate, "test_generated_everyday_python", fewest=1),
        Family(reductions.generate, "test_generated_reductions", weight=2, fewest=1),
        Family(approximations.generate, "test_generated_approximations", weight=1, fewest=1),
        Family(products.generate, "test_generated_products", weight=2, fewest=1),
        Family(segments.generate, "test_generated_segments", fewest=1),
        Family(windows.generate, "test_generated_windows", weight=1, fewest=1),
        Family(rows.generate, "test_generated_rows", fewest=1),
        Family(pixels.generate, "test_generated_pixels", weight=2, fewest=1),
        Family(gathers.generate, "test_generated_gathers", weight=2, fewest=1),
    )
}
"""Every family, by name. The order is that of their rules, and decides what each seed of the long run gives."""
