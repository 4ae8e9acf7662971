"""All use of llvmlite: turning LLVM IR text into object code, and loading object code.

llvmlite lets one thread into LLVM at a time, and each build has a context of its own, so nothing here needs a lock.
No global option or symbol is set, which keeps Numba in the same process unaffected.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import llvmlite
from llvmlite import binding

import anabranch as ab

VERSION = f"llvmlite {llvmlite.__version__}, LLVM {'.'.join(map(str, binding.llvm_version_info))}"

Optimise: TypeAlias = Callable[[Any], None]
"""A function that adds passes to an empty `llvmlite.binding.ModulePassManager`."""

# A linker keeps about 10 KB for each library that it ever held, so each serves only this many.
_LIBRARIES_PER_LINKER = 256
_library_numbers = itertools.count()


class Machine(Protocol):
    """A processor, in LLVM's terms."""

    @property
    def triple(self) -> str: ...
    @property
    def cpu(self) -> str: ...
    @property
    def features(self) -> str: ...


@functools.cache
def host() -> tuple[str, str, tuple[str, ...]]:
    """Returns this process's triple, its processor's name, and its features, each after a `+` or a `-`."""
    flags = binding.get_host_cpu_features().flatten()
    triple = binding.get_process_triple()
    if _is_windows(triple):
        triple += "-elf"  # the format that llvmlite's own JIT loads there
    return triple, binding.get_host_cpu_name(), tuple(filter(None, flags.split(",")))


def _is_windows(triple: str) -> bool:
    """Whether a triple is for Windows. llvmlite has no JITLink there, and sections may lie any distance apart."""
    return "-windows" in triple


def build_object(text: str, processor: Machine, optimise: Optimise | None = None, *, quick: bool = False) -> bytes:
    """Returns the object code of a module, which needs no triple or data layout.

    No IR pass runs but those of `optimise`. `quick` builds several times sooner, and gives slower code.
    """
    with _prepared(text, processor, optimise, quick) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(text: str, processor: Machine, optimise: Optimise | None = None) -> str:
    """Returns the assembly text of what `build_object` would build."""
    with _prepared(text, processor, optimise) as (machine, module):
        return str(machine.emit_assembly(module))


def optimised(text: str, processor: Machine, optimise: Optimise | None = None) -> str:
    """Returns the module's text as it reaches the code generator."""
    with _prepared(text, processor, optimise) as (_, module):
        return str(module)


class Library:
    """Object code, loaded until this object is collected. It may call what the process exports, and `imports`."""

    def __init__(self, object_code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        try:
            self._tracker = builder.link(linker, f"anabranch{number}")
        except RuntimeError as error:
            raise ab.CompileError("LLVM could not load the code", code="llvm-refused", note=str(error)) from None
        # Threads may still be running the code while the interpreter exits.
        weakref.finalize(self, _unload, self._tracker, linker).atexit = False

    def __getitem__(self, name: str) -> int:
        """Returns the address of an exported symbol."""
        return int(self._tracker[name])


def _unload(tracker: Any, linker: Any) -> None:
    """Unloads a library. The linker is an argument only so that it lives until then."""
    tracker.close()


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    _initialise()
    # JITLink keeps a library's sections together, as the small code model needs. LLJIT reports a missing symbol
    # as an error, where MCJIT would abort.
    return binding.create_lljit_compiler(use_jit_link=not _is_windows(host()[0]), suppress_errors=True)


@contextlib.contextmanager
def _prepared(
    text: str, processor: Machine, optimise: Optimise | None, quick: bool = False
) -> Iterator[tuple[Any, Any]]:
    """Parses, verifies and optimises a module, and yields it with its target machine."""
    machine, layout = _machine(processor.triple, processor.cpu, processor.features, quick)
    # The parser needs the layout, for the alignment of accesses that state none.
    header = f'target datalayout = "{layout}" target triple = "{processor.triple}" '
    try:
        with binding.create_context() as context, binding.parse_assembly(header + text, context) as module:
            module.verify()
            if optimise is not None:
                _run_passes(module, machine, optimise)
            yield machine, module
    except RuntimeError as error:
        raise ab.CompileError("LLVM refused the generated code", code="llvm-refused", note=str(error)) from None


def _run_passes(module: Any, machine: Any, optimise: Optimise) -> None:
    with (
        binding.create_pipeline_tuning_options(2) as tuning,
        binding.create_pass_builder(machine, tuning) as builder,
        binding.create_new_module_pass_manager() as passes,
    ):
        optimise(passes)
        passes.run(module, builder)


@functools.cache
def _machine(triple: str, cpu: str, features: str, quick: bool) -> tuple[Any, str]:
    """Returns LLVM's target machine for a processor, and its data layout."""
    _initialise()
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        raise ab.UnsupportedError(
            f"this build of llvmlite cannot generate code for {triple}", code="unknown-cpu-target"
        ) from None
    # The large code model reaches any distance, but spends a register and an instruction on each constant.
    reloc, model = ("static", "large") if _is_windows(triple) else ("pic", "small")
    machine = target.create_target_machine(cpu, features, opt=0 if quick else 2, reloc=reloc, codemodel=model)
    return machine, str(machine.target_data)


@functools.cache
def _initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
