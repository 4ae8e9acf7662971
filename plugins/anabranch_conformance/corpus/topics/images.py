"""Stencils and pixels, with clamped, wrapped and mirrored edges."""

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.registry import algorithm

PIXELS = ("uint8", "int16")
ROW = (35, 70)


def _image(d: Draw) -> Inputs:
    shape = d.plane()
    image = d.mix(d.ints(0, 255, *shape), d.ints(0, 1, *shape) * 255, 0.3)
    return {"image": image, "cells": d.ints(0, 1, *shape), "radius": d.number(0, 3), "out": d.out()}


@algorithm(_image, also=PIXELS, items=ROW)
def box_blur(image, radius, out):
    y, x = ab.index()
    total = 0
    for dx in range(-radius, radius + 1):
        total += image[y, min(max(x + dx, 0), image.shape[1] - 1)]
    out[y, x] = (total + radius) // (2 * radius + 1)


@algorithm(_image, also=("uint8",), items=ROW)
def game_of_life(cells, out):
    y, x = ab.index()
    h, w = cells.shape
    around = 0
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            if dy or dx:
                around += cells[(y + dy) % h, (x + dx) % w]
    out[y, x] = around == 3 or (around == 2 and cells[y, x] == 1)


def pixel(image, y, x):
    if y < 0 or x < 0 or y >= image.shape[0] or x >= image.shape[1]:
        return 0
    return int(image[y, x])


@algorithm(_image, also=PIXELS, items=ROW)
def sobel(image, out):
    y, x = ab.index()
    across = 0
    for k in range(-1, 2):
        across += (2 - abs(k)) * (pixel(image, y + k, x + 1) - pixel(image, y + k, x - 1))
    out[y, x] = min(abs(across), 255)


def mirror(k, n):
    if k < 0:
        k = -k
    if k >= n:
        k = 2 * n - 2 - k
    return k


@algorithm(_image, also=PIXELS, items=ROW)
def median_of_three(image, out):
    y, x = ab.index()
    w = image.shape[1]
    a, b, c = image[y, mirror(x - 2, w)], image[y, x], image[y, mirror(x + 2, w)]
    out[y, x] = max(min(a, b), min(max(a, b), c))


def _layers(d: Draw) -> Inputs:
    top = d.mix(d.ints(0, 255, d.n, 4), d.ints(0, 1, d.n, 4) * 255, 0.3)
    return {"top": top, "canvas": d.ints(0, 255, d.n, 3)}


@algorithm(_layers, also=PIXELS)
def alpha_blend(top, canvas):
    i = ab.index()
    alpha = top[i, 3]
    for c in range(3):
        mixed = top[i, c] * alpha + canvas[i, c] * (255 - alpha) + 128
        canvas[i, c] = (mixed + (mixed >> 8)) >> 8


def _signal(d: Draw) -> Inputs:
    return {"line": d.ints(0, 255, d.number(1, 90)), "step": d.number(30, 300), "out": d.out()}


@algorithm(_signal, also=PIXELS)
def resample_linear(line, step, out):
    """The step is in 256ths of a sample."""
    i = ab.index()
    at = i * step
    left = min(at >> 8, len(line) - 1)
    right = left + 1 if left + 1 < len(line) else left
    out[i] = (line[left] * (256 - (at & 255)) + line[right] * (at & 255)) >> 8
