"""Builders, which collect the lines and arguments of a kernel while a family writes it.

`grammar_builder` is for kernels drawn from the grammar, and `template_builder` for short ones made of lines of text.
"""
