"""Functions in C and other languages, through the TVM FFI ABI.

`libraries` finds the functions, with the help of `formats`, and `calls` passes arrays to them. `apache-tvm-ffi` is
imported only when it is needed.
"""

from anabranch.spi import FunctionSource, ModuleLoader, hookimpl
from anabranch_ffi.libraries import LibraryLoader, RegisteredFunctions


@hookimpl
def anabranch_function_sources() -> list[FunctionSource]:
    return [RegisteredFunctions()]


@hookimpl
def anabranch_module_loaders() -> list[ModuleLoader]:
    return [LibraryLoader()]
