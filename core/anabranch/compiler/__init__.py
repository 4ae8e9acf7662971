"""Translates Python functions to IR."""
