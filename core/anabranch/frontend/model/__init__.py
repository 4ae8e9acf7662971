"""The inputs, results and state of a translation, and what it knows of the user's Python objects.

- `signature` has the argument types and options that go in, and the `Translation` that comes out.
- `emitter` builds the IR, and raises errors at the user's line. `descriptions` words objects for those errors.
- `dependencies` records each outer value that is compiled in, and `constant_keys` says when two compile alike.
- `user_classes` finds what the user's subclasses define, and `sealing` runs such a method while compiling.
- `stand_ins` matches the objects of a loaded kernel with the real ones.
"""
