"""Specialisations: the forms of a kernel, each for one target and one set of argument types."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable
from typing import TypeVar

from anabranch import codegen, ir
from anabranch.codegen import remarks
from anabranch.frontend import Dependency, Path, Source, Translation, bounded_recursion
from anabranch.kernels import stored_binaries
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.launcher import Launcher, LauncherWriter
from anabranch.kernels.translation_writer import TranslationWriter
from anabranch.runtime.cache.compilation import compile_kernel
from anabranch.runtime.scheduling.commands import KernelCode, LoadedKernel
from anabranch.spi import Backend, Binary, Driver, ExplainingBackend, Target

_KEPT = 256

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V) -> V:
    """Keep a value, or return the one that a racing thread kept. A full cache starts again, from the disk's."""
    if len(cache) >= _KEPT:
        cache.clear()
    return cache.setdefault(key, value)


class Specialisation(ABC):
    """One form of a kernel. It is compiled when its code is first needed, and loaded once by each driver."""

    def __init__(
        self,
        source: Source,
        backend: Backend,
        target: Target,
        reads: frozenset[Path],
        writes: frozenset[Path],
        dependencies: tuple[Dependency, ...],
    ) -> None:
        self.source = source
        self.backend = backend
        self.target = target
        self.reads = reads
        self.writes = writes
        self.dependencies = dependencies
        self.recompiles: Counter[str] = Counter()
        """How often each global's change has made a new one of these."""
        self.launchers: dict[Hashable, Launcher] = {}
        self._binary: Binary | None = None
        self._loaded: dict[Driver, LoadedKernel] = {}

    @property
    def binary(self) -> Binary:
        if self._binary is None:
            self._binary = stored_binaries.find(self.source, self.recipe, self.backend, self.target) or self._compile()
        return self._binary

    def loaded(self, driver: Driver) -> LoadedKernel:
        """The binary as this driver has loaded it."""
        if (loaded := self._loaded.get(driver)) is None:
            loaded = self._load(driver)
            loaded.watched = tuple(map(weakref.ref, self.dependencies))
            loaded = remember(self._loaded, driver, loaded)
        return loaded

    def changed(self) -> str | None:
        """The name of something compiled in that no longer has the same value, if there is one."""
        return next((dependency.name for dependency in self.dependencies if not dependency.holds()), None)

    @abstractmethod
    def recipe(self) -> str:
        """All that the code is made from, besides the backend and the target."""

    @abstractmethod
    def check(self, arguments: Arguments) -> None:
        """Raise if arguments of the right types still cannot be taken."""

    @abstractmethod
    def explain(self) -> str: ...

    @abstractmethod
    def writer(self, arguments: Arguments) -> LauncherWriter: ...

    @abstractmethod
    def _compile(self) -> Binary: ...

    @abstractmethod
    def _load(self, driver: Driver) -> LoadedKernel: ...


class PythonSpecialisation(Specialisation):
    """A specialisation made from the kernel's Python body."""

    def __init__(self, source: Source, translation: Translation, backend: Backend, target: Target) -> None:
        super().__init__(source, backend, target, translation.reads, translation.writes, translation.dependencies)
        self.translation = translation
        self.updates: list[remarks.Remark] = []
        """What became of each update of an element that all items share."""

    def recipe(self) -> str:
        return ir.to_text(self.translation.kernel, debug=self.target.debug)

    def check(self, arguments: Arguments) -> None:
        pass

    def explain(self) -> str:
        kernel = codegen.prepare(self.translation.kernel, self.target)
        if isinstance(self.backend, ExplainingBackend):
            found = list(self.backend.explain(kernel, self.target))
        else:
            checked = codegen.simplify(codegen.simplify(self.translation.kernel))
            found = list(remarks.checks_left(checked, checked.body))
        heading = remarks.Remark(None, f"{kernel.name} on {self.target.backend}:{self.target.arch}")
        return remarks.render([heading, *self.updates, *found, *remarks.unasked_float64(kernel)])

    def writer(self, arguments: Arguments) -> LauncherWriter:
        return TranslationWriter(arguments, self.translation)

    def _compile(self) -> Binary:
        with bounded_recursion(self.source.location):
            return compile_kernel(self.translation.kernel, self.backend, self.target)

    def _load(self, driver: Driver) -> LoadedKernel:
        kernel, sources = self.translation.kernel, self.translation.fields
        first = kernel.ndim
        offsets, scalars = (
            frozenset(at for at, source in enumerate(sources, first) if source.part in parts)
            for parts in (("offset",), ("value", "real", "imag"))
        )
        return LoadedKernel(driver, self.binary, kernel.abi, kernel.sites, code=KernelCode(kernel, offsets, scalars))
