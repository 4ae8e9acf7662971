"""Passes over the IR that backends share."""

from anabranch.codegen.pipeline import prepare
from anabranch.codegen.target import CAPABILITIES, Limits, Target

__all__ = ["CAPABILITIES", "Limits", "Target", "prepare"]
