"""The conformance suite, which holds backends to the library's rules, and `assert_same`, for your own kernels.

Run the suite with `anabranch conformance --device NAME`. The folders, from the top layer down:

`rules` has the tests themselves, and `runner` selects them, runs them in worker processes and reports. `fuzzer`
generates random kernels, and `programs` whole programs to fuse. `corpus` has real algorithms. `support` has the helpers
that rules share. `oracle` computes what a kernel must give, without the compiler.

The modules beside the folders are those that code outside the package names, so they cannot move: the entry points
`autoload` and `commands`, pytest's `plugin`, `long_run`, `sameness`, the helpers in `probing`, and `comparing` and
`samples`, which a printed reproducer imports.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anabranch_conformance.sameness import assert_same
else:

    def __getattr__(name: str) -> object:
        """Imports `assert_same` on first use. Every plugin scan and every pytest run imports this package."""
        if name != "assert_same":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from anabranch_conformance.sameness import assert_same

        return assert_same


__all__ = ["assert_same"]

# A file of rules is named without its folder, as in `pytest --pyargs anabranch_conformance.test_casts`.
__path__ += [os.path.join(__path__[0], "rules", folder) for folder in ("driver", "language", "runtime", "library")]
