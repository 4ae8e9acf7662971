"""Translates Python functions to IR."""

from anabranch.compiler.dependencies import MISSING, Dependency
from anabranch.compiler.signature import (
    ArgumentType,
    ArrayType,
    Constant,
    FieldSource,
    Options,
    Path,
    ScalarType,
    Translation,
    TupleType,
    constant_key,
)
from anabranch.compiler.source import Annotation, Source, capture, define
from anabranch.compiler.translation import translate

__all__ = [
    "MISSING",
    "Annotation",
    "ArgumentType",
    "ArrayType",
    "Constant",
    "Dependency",
    "FieldSource",
    "Options",
    "Path",
    "ScalarType",
    "Source",
    "Translation",
    "TupleType",
    "capture",
    "constant_key",
    "define",
    "translate",
]
