"""The front end: translates Python functions to IR.

`translation.translate` runs a kernel's body as an interpreter would, on symbolic values, and emits IR for whatever is
not known while compiling. Helpers are inlined. Each folder imports only those listed after it:

- `syntax`: walks statements and expressions.
- `library`: the functions that a kernel may call. To add a maths function, see `library.maths_functions`.
- `arrays`: NumPy's functions, methods and operators of arrays.
- `control`: branches, loops and jumps, as structured IR.
- `values`: symbolic values and their one protocol. To add a kind of value, see `values.symbolic`.
- `memory`: indexing, bounds checks, tables, and shared and private arrays.
- `numbers`: type promotion, arithmetic and comparison.
- `model`: the inputs, the result and the state of a translation.
- `source`: finds a function's syntax tree.
- `limits`: how large a kernel may be.

What few kernels use, such as functions of arrays, `match` and `print`, is imported inside the function that first needs
it. Other packages import only the names here.
"""

from anabranch.frontend import limits
from anabranch.frontend.library.iterables import plain_equivalent
from anabranch.frontend.library.lookup import language_functions
from anabranch.frontend.library.unsupported_calls import is_host_only
from anabranch.frontend.limits import bounded_recursion
from anabranch.frontend.model import enums, records, sealing, stand_ins, user_classes
from anabranch.frontend.model.constant_keys import constant_key
from anabranch.frontend.model.dependencies import MISSING, Dependency
from anabranch.frontend.model.signature import (
    ArgumentType,
    ArrayType,
    Constant,
    FieldSource,
    Guard,
    Options,
    Path,
    ScalarType,
    Translation,
    TupleType,
)
from anabranch.frontend.model.user_classes import NUMBER_METHODS, first_defined
from anabranch.frontend.source import ast_recovery, texts
from anabranch.frontend.source.definitions import Definition, attach, definition_of
from anabranch.frontend.source.kernel_source import Annotation, Source, capture, define
from anabranch.frontend.translation import translate
from anabranch.frontend.values.scalars.number_values import SCALAR_METHODS

__all__ = [
    "MISSING",
    "NUMBER_METHODS",
    "SCALAR_METHODS",
    "Annotation",
    "ArgumentType",
    "ArrayType",
    "Constant",
    "Definition",
    "Dependency",
    "FieldSource",
    "Guard",
    "Options",
    "Path",
    "ScalarType",
    "Source",
    "Translation",
    "TupleType",
    "ast_recovery",
    "attach",
    "bounded_recursion",
    "capture",
    "constant_key",
    "define",
    "definition_of",
    "enums",
    "first_defined",
    "is_host_only",
    "language_functions",
    "limits",
    "plain_equivalent",
    "records",
    "sealing",
    "stand_ins",
    "texts",
    "translate",
    "user_classes",
]
