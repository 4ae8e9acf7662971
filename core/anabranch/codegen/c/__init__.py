"""One printer for C-like languages. A backend supplies a `CDialect`: tables of spellings, and a few hooks."""

from anabranch.codegen.c.dialect import CDialect, entry_name
from anabranch.codegen.c.printer import print_c

__all__ = ["CDialect", "entry_name", "print_c"]
