"""Measures the error of the maths functions.

`points` chooses the arguments, `decimals` gives the true values, and `measuring` compares a device with them.
"""
