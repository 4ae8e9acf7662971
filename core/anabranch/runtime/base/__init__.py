"""Helpers that every layer of the runtime may use. None of them knows of a context, a stream or an array."""
