"""Symbolic values: what each expression stands for while a kernel is translated.

Start with `symbolic`, which has the protocol. Each kind of value is one subclass of `Symbolic`:

- `number_values`: numbers, which are the leaves of all other values.
- `ndarray`: the base of all arrays. `array_values` has those in memory, and `new_arrays` those that a kernel computes.
- `tuple_values`: tuples, and the user's subclasses of tuple.
- `record_values`: frozen dataclasses, and a method's `self`. `structs` has what they share with `NamedTuple`s.
- `enum_values`: members of enums that are chosen at run time.
- `list_values`: lists, with the memory of their items in `list_storage`.
- `host_objects`: any other Python object, such as a module, a function or a dtype.
- `methods`: a method that the language gives a value, bound to it.
- `unreadable`: what a variable holds when it may not be read.

The rest serves every kind alike. `operator_dispatch` asks the operands of an operator in turn, and `instances` runs the
special methods of the user's classes. `joins` unifies and flattens values where control flow joins, and
`branch_results` does that for an `If`. `message_templates` holds the text of a `print`.
`unrolling` knows the run-time loops that are open.
"""
