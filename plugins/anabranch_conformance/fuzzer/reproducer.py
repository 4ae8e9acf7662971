"""Writes a failing case as a script that runs on its own."""

from __future__ import annotations

import numpy as np

import anabranch as ab
from anabranch_conformance.comparing import Case

_SCRIPT = '''\
from math import inf, nan

import numpy as np

import anabranch as ab
from anabranch_conformance.comparing import Case, Setting, check
from anabranch_conformance.oracle import Instance
from anabranch_conformance.samples import Buffer, View

SOURCE = """\\
{source}"""
ARGUMENTS = {{
{arguments}}}
with ab.device("{device}"):
    check(Case(SOURCE, {grid}, ARGUMENTS, {group}, {setting}, {float_type!r}, {tolerance}))
'''


def reproducer(case: Case) -> str:
    """Returns a script that checks the case on the current device."""
    arguments = "".join(f'    "{name}": {_as_source(value)},\n' for name, value in case.arguments.items())
    return _SCRIPT.format_map({**vars(case), "arguments": arguments, "device": ab.current_device()})


def _as_source(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"np.array({value.ravel().tolist()}, {value.dtype.name!r}).reshape({value.shape})"
    return repr(value)
