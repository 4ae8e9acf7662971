"""The conformance suite, which holds backends to the library's rules, and `assert_same`, for your own kernels.

Run the suite with `anabranch conformance --device NAME`.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anabranch_conformance.sameness import assert_same
else:

    def __getattr__(name: str) -> object:
        """This package is imported with every plugin, and by pytest in every project, so it loads nothing unasked."""
        if name != "assert_same":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from anabranch_conformance.sameness import assert_same

        return assert_same


__all__ = ["assert_same"]

# A file of rules is named without its folder, as in `pytest --pyargs anabranch_conformance.test_casts`.
__path__ += [os.path.join(__path__[0], "rules", folder) for folder in ("driver", "language", "runtime", "library")]
