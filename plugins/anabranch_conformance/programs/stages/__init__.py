"""The kernels that generated programs launch. They are fixed, so programs share their compiles.

Each module but `arithmetic` and `declaring` is a family of them.
"""

from anabranch_conformance.programs.stages import effects, faults, moves, pointwise, reductions, rows, stencils  # noqa: F401
from anabranch_conformance.programs.stages.declaring import STAGES, Shape, Stage, Use, evaluate, shape_of

__all__ = ["STAGES", "Shape", "Stage", "Use", "evaluate", "shape_of"]
