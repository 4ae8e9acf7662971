"""Builders, which collect the lines and arguments of a kernel while a family writes it.

`grammar_builder` is for kernels drawn from the grammar of numbers, `array_builder` for those from the grammar of
arrays, and `template_builder` for short ones made of lines of text.
"""
