"""Registries of kernels, and the files that they are shipped in. Only what is used gets imported.

- `registry` is `ab.Module`, and `system` is `ab.system_library`. Pickles name both, and `pickling.restore`.
- `exporting` writes a module file, and `loading` reads one. `pickling` uses the same format for one kernel.
- `manifest_writer` and `manifest_reader` convert kernels and modules to and from the file's JSON manifest.
  `value_writer` and `value_reader` do so for the values that kernels name, and `stored_functions` for their source.
  `class_writer` and `class_reader` do so for classes, and `versions` finds the version that a manifest needs.
- `mentions` finds which values a function names, and `symbols` lists those that a file may name without storing them.
- `container` has the file's bytes, `fields` checks its JSON, and `file_io` does the input and output.
"""

import copyreg
from typing import Any

from anabranch.kernels import Kernel


def _reduce(kernel: Kernel) -> tuple[Any, ...]:
    from anabranch.modules import pickling

    return pickling.restore, (pickling.flatten(kernel),)


# Kernels lie a layer below module files, so they cannot do this in a `__reduce__`.
copyreg.pickle(Kernel, _reduce)
