"""The list of passes that run just before printing, after which each operation's plain C spelling is defined."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.c.complete_operations import complete_operations
from anabranch.codegen.c.define_overflow import define_overflow
from anabranch.codegen.c.dialect import CDialect
from anabranch.codegen.c.guard_grid import guard_grid
from anabranch.codegen.c.sign_indices import sign_indices
from anabranch.codegen.checks.lowering import lower_checks
from anabranch.codegen.optimise.carried_bounds import bound_carried
from anabranch.codegen.optimise.narrowing import narrow_integers
from anabranch.codegen.optimise.range_tests import fuse_range_tests
from anabranch.codegen.passes import Pass, run_passes
from anabranch.codegen.pipeline import SIMPLIFY


def legalise(dialect: CDialect) -> ir.Kernel:
    """Run the passes on the dialect's kernel, and then the dialect's own. Return the kernel, ready to print."""
    passes = (
        Pass("lower-checks", lambda kernel, _: lower_checks(kernel)),
        Pass("complete-operations", lambda kernel, _: complete_operations(kernel, dialect)),
        Pass("guard-grid", lambda kernel, _: guard_grid(kernel)),
        SIMPLIFY,
        Pass("bound-carried", lambda kernel, _: bound_carried(kernel), optional=True),
        Pass("narrow-integers", lambda kernel, _: narrow_integers(kernel), optional=True),
        Pass("define-overflow", lambda kernel, _: define_overflow(kernel)),
        Pass("sign-indices", lambda kernel, _: sign_indices(kernel), optional=True),
        # Last, since no other pass learns a range from an unsigned comparison.
        Pass("fuse-range-tests", lambda kernel, _: fuse_range_tests(kernel), optional=True),
    )
    dialect.kernel = run_passes(dialect.kernel, dialect.target, passes)
    return dialect.adapt(dialect.kernel)
