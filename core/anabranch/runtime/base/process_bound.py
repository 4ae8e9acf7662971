"""Objects that stand for something of this process's, and so cannot be copied or pickled."""

from __future__ import annotations

from typing import NoReturn

from anabranch.errors import Error


class ProcessBound:
    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise Error.also(TypeError)(
            f"{self!r} cannot be copied or pickled",
            code="not-picklable",
            hint="pass devices and arrays to another process, or the export() of an interprocess event or array",
        )
