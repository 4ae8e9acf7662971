"""Makes the reductions of a translated kernel count every item, as `codegen.reductions` does it."""

from __future__ import annotations

import warnings

from anabranch import ir
from anabranch.codegen.analysis.uniformity import among_all_items
from anabranch.codegen.remarks import Remark
from anabranch.frontend import Translation
from anabranch.spi import Target


def count_every_item(translation: Translation, target: Target, one_item: bool) -> list[Remark]:
    """Rewrite the kernel's reductions in place, unless the grid has `one_item`, and return a remark on each update.

    Without remarks, the kernel is the same for one item as for many.
    """
    kernel = translation.kernel
    if not _may_update_one_element(kernel):
        return []
    from anabranch.codegen.reductions.rewriting import make_reductions

    parts = list(zip(translation.fields, kernel.fields[kernel.ndim :], strict=False))
    offsets, strides = ([field for source, field in parts if source.part == part] for part in ("offset", "stride"))
    outcome = make_reductions(kernel, target, offsets, strides, one_item=one_item)
    for place, message in outcome.warnings:
        if place is not None:
            warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)
    return outcome.remarks


def _may_update_one_element(kernel: ir.Kernel) -> bool:
    """Whether a buffer that is read is also stored to at an address that all items share. Few kernels do that."""
    slots = zip(kernel.buffers, kernel.abi.slots, strict=True)
    changed = {memory for memory, slot in slots if slot.reads and slot.writes and memory is not kernel.faults}
    statements = kernel.body.walk() if changed else ()
    indices = [each.index for each in statements if isinstance(each, ir.Store) and each.memory in changed]
    return bool(indices) and any(map(among_all_items(kernel).is_uniform, indices))
