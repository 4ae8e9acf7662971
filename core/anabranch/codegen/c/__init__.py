"""One printer for all C-like languages. A backend supplies a `CDialect`: tables of spellings, and a few hooks.

`print_c` (`printer.py`) first runs the passes that `legalising.py` lists, of which four are here:
`complete_operations.py`, `guard_grid.py`, `define_overflow.py` and `sign_indices.py`. It then writes each statement as
`dialect.py` spells it. `templates.py` fills in the spellings, and `missing_spellings.py` reports those that a dialect
lacks.
"""

from anabranch.codegen.c.dialect import CDialect, entry_name
from anabranch.codegen.c.printer import print_c

__all__ = ["CDialect", "entry_name", "print_c"]
