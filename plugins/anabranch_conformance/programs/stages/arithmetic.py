"""Helpers that give each stage a meaning for every dtype. Integers stay integers, so they never round."""

import numpy as np


def is_whole(v):
    return not isinstance(v, (float, complex, np.inexact))


def mix(a, b):
    """A value that depends on both, and on their order. Floats round, and do not grow from stage to stage."""
    if is_whole(a) and is_whole(b):
        return a * 5 + (b ^ (b >> 3))
    return a * 0.7 - b * 0.3 + 0.1


def digit(v):
    """A Python int from 0 to 7."""
    if is_whole(v):
        return int(v) & 7
    return int(v.real * 4) & 7


def tamed(v):
    """A sum of products, brought back to the size of its factors."""
    if is_whole(v):
        return v
    return v * 50 / (abs(v.real) + abs(v.imag) + 900)
