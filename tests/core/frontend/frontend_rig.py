"""Translates source text with no device, for made-up targets."""

import math
import operator
import textwrap
from typing import NamedTuple

import numpy as np

import anabranch as ab
from anabranch import frontend, ir
from anabranch.codegen import CAPABILITIES, Limits, Target

ARRAYS = {
    "x": (ir.Type.F32, 1),
    "n": (ir.Type.I32, 1),
    "m": (ir.Type.F32, 2),
    "u": (ir.Type.U64, 1),
    "b": (ir.Type.U8, 1),
    "z": (ir.Type.I32, 0),
}


class Point(NamedTuple):
    x: float
    y: float = 0.0


NAMES = {"ab": ab, "np": np, "math": math, "operator": operator, "Point": Point, "NamedTuple": NamedTuple}


def target(without=(), debug=False):
    limits = Limits(group_size=256, shared_bytes=16384, allocation_bytes=1 << 30)
    capabilities = CAPABILITIES - set(without)
    return Target(backend="test", arch="", toolchain="", capabilities=capabilities, limits=limits, debug=debug)


def translate_function(function, arguments, *, without=(), debug=False, **options):
    source = frontend.capture(function)
    translation = frontend.translate(source, arguments, 1, frontend.Options(**options), target(without, debug))
    ir.verify(translation.kernel)
    return translation


def translate(body, prelude="", *, arrays="xnmubz", names=None, **settings):
    """The body sees `i`, and the arrays of `ARRAYS`."""
    indented = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    text = f"{textwrap.dedent(prelude)}\ndef kernel({', '.join(arrays)}):\n    i = ab.index()\n{indented}\n"
    arguments = [frontend.ArrayType(*ARRAYS[name], slot, unit_stride=True) for slot, name in enumerate(arrays)]
    return translate_function(frontend.define(text, NAMES | (names or {})), arguments, **settings)


def statements(translation, kind):
    return [statement for statement in translation.kernel.body.walk() if isinstance(statement, kind)]


def depth(region):
    return max((1 + depth(inner) for statement in region.statements for inner in statement.regions), default=0)
