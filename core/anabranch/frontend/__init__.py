"""Translates Python functions to IR."""

from anabranch.frontend.limits import bounded_recursion
from anabranch.frontend.model.dependencies import MISSING, Dependency
from anabranch.frontend.model.signature import (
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
from anabranch.frontend.model.user_classes import NUMBER_METHODS, first_defined
from anabranch.frontend.source.kernel_source import Annotation, Source, capture, define
from anabranch.frontend.translation import translate

__all__ = [
    "MISSING",
    "NUMBER_METHODS",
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
    "bounded_recursion",
    "capture",
    "constant_key",
    "define",
    "first_defined",
    "translate",
]
