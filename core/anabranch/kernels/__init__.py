"""Kernels as users hold them: binding arguments, specialising and launching.

- `definition` has `ab.kernel` and `Kernel`, and `launch` has `kernel[grid]`, where every launch begins.
- A launch first tries recent launchers: functions generated (`launcher`) for one kind of arguments each. Those of
  `launcher_on_host` take NumPy's arrays and PyTorch's tensors as they come.
- If none fits, `foreign_arrays` brings in other libraries' arrays, `arguments` finds the types, and
  `specialisation_cache` finds or makes the `specialisation` for them, which is compiled and gets a new launcher.
- `native` is for hand-written source, and `tuning` chooses among configurations.
"""

from anabranch.kernels.definition import Kernel, kernel, kernel_from_source
from anabranch.kernels.native.variants import Native

__all__ = ["Kernel", "Native", "kernel", "kernel_from_source"]
