"""The part of a launcher that depends on a kernel's translation: its guards, its buffers and its fields."""

from __future__ import annotations

import functools

from anabranch.frontend import Translation
from anabranch.ir import folding
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.grids import Grid
from anabranch.kernels.launcher import LauncherWriter, variable_of


class TranslationWriter(LauncherWriter):
    """Writes the launcher of a kernel that was translated from Python."""

    def __init__(self, arguments: Arguments, translation: Translation) -> None:
        super().__init__(arguments, translation.reads, translation.writes, translation.dependencies)
        self.translation = translation
        self._is_folded = len(translation.axes) > folding.MOST_AXES
        self._print_key: list[str] = []
        if translation.lines:
            from anabranch.runtime.base import printed_text
            from anabranch.runtime.scheduling import printing

            self._print_key = [str(printed_text.key_of(translation.lines))]
            self.namespace["submit"] = printing.submit_printing

    def fold_grid(self, grid: Grid) -> None:
        if self._is_folded:
            from anabranch.kernels import packed_axes

            packed, arrays = functools.partial(packed_axes.packed, self.translation), self.arguments.views
            entries = ", ".join(f"{path}: {variable_of(path)}" for path in arrays)
            self.require([f"{self.constant(packed)}(grid, {{{entries}}}) == {self.constant(packed(grid, arrays))}"])
            self.lines.append(f"grid = {self.constant(folding.folded_grid)}(grid, {self.translation.axes})")

    def guard_layouts(self) -> None:
        if guards := self.translation.guards:
            expressions = self.fields(exact=False)[self.translation.kernel.ndim :]
            fields = dict(zip(self.translation.fields, expressions, strict=False))
            fields |= {
                source._replace(part="is_long"): f"({text} > 1)"
                for source, text in fields.items()
                if source.part == "extent"
            }
            self.require(f"{fields[source]} == {value}" for source, value, _ in guards)

    def buffers(self) -> list[str]:
        return list({self.arguments.slot(path): lease for path, lease in self.leases.items()}.values())

    def fields(self, exact: bool) -> list[str]:
        kernel = self.translation.kernel
        expressions = [f"grid[{axis}]" for axis in range(kernel.ndim)]
        for (path, part, axis), field in zip(self.translation.fields, kernel.fields[kernel.ndim :], strict=False):
            if part in ("value", "real", "imag"):
                expressions.append(self.number(path, field.type, exact, part))
            else:
                attribute = {"offset": "offset", "extent": f"shape[{axis}]", "stride": f"strides[{axis}]"}[part]
                expressions.append(f"{variable_of(path)}.{attribute}")
        return expressions + ["*grid.fields"] * self._is_folded + self._print_key
