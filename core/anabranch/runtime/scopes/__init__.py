"""Scopes: blocks that own a stream, the arrays made inside them, and their child tasks."""

from anabranch.runtime.scopes.blocks import Scope, current_scope, scope
from anabranch.runtime.scopes.sending import send

__all__ = ["Scope", "current_scope", "scope", "send"]
