"""Brings other spellings of a ragged loop into the form that `ragged_loop.py` looks for.

The result is only for a block, which is given up before it has stored anything if any of its checks fails.
"""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.contractions.promotion import promote_elements
from anabranch_cpu.compiler.plan.contractions.variation import Varies
from anabranch_cpu.compiler.plan_ir import SpeculativeCheck


def block_body(kernel: ir.Kernel, body: ir.Region, column: ir.Value) -> ir.Region:
    """Returns the body without a guard such as `if i < n`, and with a variable in place of `y[i] +=` in its loop."""
    statements = body.statements
    while statements and isinstance(guard := statements[-1], ir.If) and not guard.otherwise.statements:
        if any(statement.regions for statement in statements[:-1]):
            break
        statements = [*statements[:-1], SpeculativeCheck(guard.condition), *guard.then.statements]
    first = next((statement for statement in statements if statement.regions), None)
    if isinstance(first, ir.For) and not first.proceed and first.body.effects().writes:
        copy = codegen.Rewriter(kernel).copy_of(ir.Region(statements))
        return _promoted(kernel, copy, statements.index(first), column) or body
    return ir.Region(statements)


def _promoted(kernel: ir.Kernel, body: ir.Region, place: int, column: ir.Value) -> ir.Region | None:
    """Returns the body with the item's own element held in a variable, up to the end of the loop at `place`."""
    before, loop, after = body.statements[:place], body.statements[place], body.statements[place + 1 :]
    assert isinstance(loop, ir.For)
    inside, kept = set(loop.defines()), []
    for statement in loop.body.statements:  # The element's index and its check go ahead of the loop.
        if isinstance(statement, ir.Op | ir.Check) and inside.isdisjoint(statement.args):
            before.append(statement)
        else:
            inside.update(statement.defines())
            kept.append(statement)
    loop.body.statements = kept
    stores = [store for store in ir.Region([*before, loop]).walk() if isinstance(store, ir.Store)]
    if len({(store.memory, store.index) for store in stores}) != 1 or loop.body.effects().writes is None:
        return None
    memory, index = stores[0].memory, stores[0].index
    if memory.may_alias or memory.space is not ir.Space.GLOBAL or index in inside:
        return None
    ahead = [access for access in before if isinstance(access, ir.Access) and access.memory is memory]
    is_set = bool(ahead) and ahead[-1] is stores[0] and all(isinstance(each, ir.Load) for each in ahead[:-1])
    # An empty row stores its element unchanged, which must then be in range, and no other item's to write.
    is_own = kernel.ndim == 1 and kernel.sites and codegen.Uniformity(body, {column: 1}).stride(index) == 1
    if not is_set and (stores[0] in before or not is_own or ir.Region(after).effects().may_change(memory)):
        return None
    if not (promoted := promote_elements(kernel, {index: Varies.BY_ITEM}, loop)):
        return None
    if is_set:
        before.remove(stores[0])
        _, *promoted = promoted  # What was to be stored takes the place of the element's load.
        promoted[0].args = (*promoted[0].args[:-1], stores[0].value)
    return ir.Region([*before, *promoted, *after])
