"""Functions in C and other languages, through the TVM FFI ABI. `apache-tvm-ffi` is imported only when it is needed."""

from anabranch.spi import FunctionSource, ModuleLoader, hookimpl
from anabranch_ffi.libraries import LibraryLoader, SystemLibrary


@hookimpl
def anabranch_function_sources() -> list[FunctionSource]:
    return [SystemLibrary()]


@hookimpl
def anabranch_module_loaders() -> list[ModuleLoader]:
    return [LibraryLoader()]
