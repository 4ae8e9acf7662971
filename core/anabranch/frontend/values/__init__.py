"""Symbolic values: what each expression stands for while a kernel is translated.

Start with `symbolic`, which has the protocol. Each kind of value is one subclass of `Symbolic`:

- `scalars`: real and complex numbers, and members of enums.
- `ndarrays`: arrays.
- `containers`: tuples, lists and dataclasses.
- `host_objects`: any other Python object, such as a module, a function or a dtype.
- `methods`: a method that the language gives a value, bound to it.
- `unreadable`: what a variable holds when it may not be read.

The rest serves every kind alike. `operator_dispatch` asks the operands of an operator in turn, and `instances` runs the
special methods of the user's classes. `joins` unifies and flattens values where control flow joins, and
`branch_results` does that for an `If`. `message_templates` holds the text of a `print`.
`unrolling` knows the run-time loops that are open.
"""
