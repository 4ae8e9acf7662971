"""The families of generated kernels, fitted to the current device."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from dataclasses import replace

import anabranch as ab
from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer.checking import report
from anabranch_conformance.fuzzer.families.edges import edge_program
from anabranch_conformance.fuzzer.families.exits import exit_program
from anabranch_conformance.fuzzer.families.group_kernels import group_program
from anabranch_conformance.fuzzer.families.hazards import hazard_program
from anabranch_conformance.fuzzer.families.idioms import idiom_program
from anabranch_conformance.fuzzer.families.kernels import plain_program
from anabranch_conformance.fuzzer.families.mutants import mutant_program
from anabranch_conformance.fuzzer.families.stencils import stencil_program
from anabranch_conformance.fuzzer.families.tight_fits import tight_program
from anabranch_conformance.fuzzer.families.walks import walk_program
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.oracle import UnspecifiedError

FAMILIES = (
    *("stencils", "kernels", "group_kernels", "idioms", "walks"),
    *("mutants", "edges", "tight_fits", "hazards", "exits"),
)
SHARE_OF_LARGE = 0.1
"""A large kernel costs as much as six small ones, and most faults of a compiler show in small ones."""
_TRIES = 200


def generate(family: str, seed: int, *, may_fault: bool, small: bool) -> Program:
    device = ab.current_device()
    generators: dict[str, Callable[..., Program]] = {
        "stencils": stencil_program,
        "kernels": plain_program,
        "group_kernels": functools.partial(group_program, largest_group=device.limits.group_size),
        "idioms": idiom_program,
        "walks": walk_program,
        "mutants": mutant_program,
        "edges": edge_program,
        "tight_fits": tight_program,
        "hazards": hazard_program,
        "exits": exit_program,
    }
    program = generators[family](seed, may_fault=may_fault, capabilities=device.capabilities, small=small)
    return replace(program, setting=replace(some_setting(random.Random(f"setting {seed}")), math=program.setting.math))


def some_setting(dice: random.Random) -> Setting:
    """With low thresholds, a small kernel reaches what switches on by size."""
    chances = {"low-thresholds": 0.5, "check": 0.4, "off": 0.1}
    words = ",".join(word for word, chance in chances.items() if dice.random() < chance)
    return Setting(
        words,
        checked=dice.random() < 0.85,
        guard_page=dice.choice((None, "start", "end", "end")),
        imports_each_view=dice.random() < 0.5,
    )


def check_seed(
    family: str, seed: int, *, may_fault: bool, small: bool, announce: Callable[[Program], None] = lambda program: None
) -> str | None:
    """Checks one kernel, as `report` does. One whose result the contract leaves open is replaced by another."""
    for attempt in range(_TRIES):
        program = generate(family, seed * _TRIES + attempt, may_fault=may_fault, small=small)
        announce(program)
        try:
            return report(program)
        except UnspecifiedError:
            continue
    raise RuntimeError(f"the oracle refused {_TRIES} generated kernels in a row")
