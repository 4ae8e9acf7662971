"""Symbolic values that hold others.

- `tuple_values`: tuples, and the user's subclasses of tuple.
- `list_values`: lists, with the memory of their items in `list_storage`.
- `record_values`: frozen dataclasses, and a method's `self`. `structs` has what they share with `NamedTuple`s.
"""
