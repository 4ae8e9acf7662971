"""The base class of objects that cannot be copied or pickled."""

from __future__ import annotations

from typing import NoReturn

from anabranch.errors import Error


class ProcessBound:
    """An object that stands for a resource of this process, so copying or pickling it raises."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise Error.also(TypeError)(
            f"{self!r} cannot be copied or pickled",
            code="not-picklable",
            hint="pass devices and arrays to another process, or the export() of an interprocess event or array",
        )
