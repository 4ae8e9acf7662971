"""Generates a kernel that suits the current device, with a random `Setting`."""

from __future__ import annotations

import random
from dataclasses import replace

import anabranch as ab
from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer.families import FAMILIES
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel

SHARE_OF_LARGE = 0.1
"""The share of generated kernels that are large.

A large kernel costs as much as six small ones, and most faults of a compiler show in small ones.
"""


def generate_for_device(family: str, seed: int, *, may_fault: bool, small: bool) -> GeneratedKernel:
    """Returns the family's kernel for `seed`, within the current device's capabilities and limits."""
    device = ab.current_device()
    kernel = FAMILIES[family].generate(
        seed, may_fault=may_fault, capabilities=device.capabilities, small=small, largest_group=device.limits.group_size
    )
    return replace(kernel, setting=replace(random_setting(random.Random(f"setting {seed}")), math=kernel.setting.math))


def random_setting(rng: random.Random) -> Setting:
    """Returns random options for compiling a case.

    With low thresholds, a small kernel reaches what switches on by size.
    """
    chances = {"low-thresholds": 0.5, "check": 0.4, "off": 0.1}
    words = ",".join(word for word, chance in chances.items() if rng.random() < chance)
    return Setting(
        words,
        checked=rng.random() < 0.85,
        guard_page=rng.choice((None, "start", "end", "end")),
        imports_each_view=rng.random() < 0.5,
    )
