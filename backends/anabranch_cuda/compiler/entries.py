"""Makes a kernel into up to three entry points of one module, among which the host chooses for each launch.

| Entry | Is for |
|---|---|
| vector | A launch that may run the quick version, and whose arrays are aligned for vector accesses |
| scalar | Any other launch that may run the quick version |
| checked | The rest |
"""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import Target, coarsening_pass, codegen, ir, offset_folding_pass
from anabranch_cuda.binary import BLOCK_SIZE, CudaBinary, Entry
from anabranch_cuda.compiler.dialect import CudaC, Preamble
from anabranch_cuda.compiler.vectors import Joiner, items_for_vectors

_ITEMS_PER_THREAD = 4
_SIMPLIFY = codegen.Pass("simplify", lambda kernel, _: codegen.simplify(kernel), optional=True)


class _Form(NamedTuple):
    """A kernel that is ready to print, and its entry, whose symbol is so far only a suffix."""

    kernel: ir.Kernel
    entry: Entry


def print_entries(kernel: ir.Kernel, target: Target) -> tuple[str, CudaBinary]:
    """The source of a prepared kernel's module, and its binary but for the code."""
    folding, offsets = offset_folding_pass(kernel)
    folded = codegen.run_passes(kernel, target, [folding])
    versions = codegen.split_versions(folded)
    quick = folded if versions is None else versions.quick
    forms = [*_vector_form(quick, target, folding), _scalar_form(quick, target, folding)]
    if versions is not None:
        forms.append(_Form(versions.checked, Entry("_checked")))
    preamble, functions, entries = Preamble(), [], []
    for position, (form, entry) in enumerate(forms):
        symbol = codegen.entry_name(kernel.abi) + entry.symbol * (position > 0)
        dialect = CudaC(form, target, entry._replace(symbol=symbol), preamble)
        functions.append(codegen.print_c(dialect))
        entries.append(dialect.entry)
    moved = [
        (kernel.buffers.index(memory), kernel.fields.index(field), factor * memory.element.nbytes)
        for memory, (field, factor) in offsets.items()
        if folded is not kernel
    ]
    tested = {arg for each in folded.body.statements for arg in each.args} if versions else set()
    deciding = {position for position, field in enumerate(kernel.fields) if field in tested}
    deciding |= {kernel.ndim - 1, *(field for _, field, _ in moved), *(field for field, _ in entries[0].multiples)}
    binary = CudaBinary(
        b"", entries, versions and versions.test.text, moved, sorted(deciding), kernel.faults is not None
    )
    return "\n".join([*(text + "\n" for text in preamble.texts), *functions]), binary


def _scalar_form(kernel: ir.Kernel, target: Target, folding: codegen.Pass) -> _Form:
    coarse = codegen.run_passes(kernel, target, [_after(coarsening_pass(_ITEMS_PER_THREAD, BLOCK_SIZE), folding)])
    return _Form(coarse, Entry("_scalar", 1 if coarse is kernel else _ITEMS_PER_THREAD))


def _vector_form(kernel: ir.Kernel, target: Target, folding: codegen.Pass) -> list[_Form]:
    """The form with vector accesses, if the kernel has one."""
    items = items_for_vectors(kernel)
    if not items:
        return []
    coarsening, joiner = _after(coarsening_pass(items, BLOCK_SIZE, adjacent=True), folding), Joiner(items)
    coarse = codegen.run_passes(kernel, target, [coarsening])
    if coarse is kernel:
        return []
    coarse = codegen.run_passes(coarse, target, [_SIMPLIFY])
    joined = codegen.run_passes(coarse, target, [_after(joiner.as_pass(), coarsening)])
    masks = [joiner.alignments.get(memory, 1) - 1 for memory in kernel.buffers]
    multiples = [(kernel.fields.index(field), multiple) for field, multiple in joiner.multiples.items()]
    return [] if joined is coarse else [_Form(joined, Entry("_vector", items, masks, multiples, joiner.shortest_row))]


def _after(later: codegen.Pass, earlier: codegen.Pass) -> codegen.Pass:
    """The later pass, with an interpreter for the checking mode that knows what the earlier one has done too."""
    assert later.interpreter is not None
    assert earlier.interpreter is not None
    return later._replace(interpreter=type(later.interpreter.__name__, (later.interpreter, earlier.interpreter), {}))
