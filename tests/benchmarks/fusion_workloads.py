"""The programs of `fusion.py`, with one plain kernel for each stage, and their inputs.

A program takes arrays on a device, makes its own temporaries, and returns its results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from workloads import uniform

import anabranch as ab

BLUR = np.float32([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256
SOFTEN = (1 / 64, 6 / 64, 15 / 64, 20 / 64, 15 / 64, 6 / 64, 1 / 64)
BALANCE = (1.1, 1.0, 0.9)
LEVELS = 4


@ab.kernel
def affine(x, scale, shift, out):
    i = ab.index()
    out[i] = x[i] * scale + shift


@ab.kernel
def swish(x, out):
    i = ab.index()
    out[i] = x[i] / (1.0 + math.exp(-x[i]))


@ab.kernel
def multiply(a, b, out):
    i = ab.index()
    out[i] = a[i] * b[i]


@ab.kernel
def add(a, b, out):
    i = ab.index()
    out[i] = a[i] + b[i]


@ab.kernel
def subtract(a, b, out):
    i = ab.index()
    out[i] = a[i] - b[i]


@ab.kernel
def clip(x, low, high, out):
    i = ab.index()
    out[i] = min(max(x[i], low), high)


def gate(x, y):
    """An elementwise chain of six stages."""
    n = x.size
    a, b, c, d, e, out = (ab.empty(n, ab.float32) for _ in range(6))
    affine[n](x, 4.0, -2.0, a)
    swish[n](a, b)
    affine[n](y, 0.5, 1.0, c)
    multiply[n](b, c, d)
    add[n](d, x, e)
    clip[n](e, 0.0, 2.0, out)
    return (out,)


@ab.kernel
def to_float(image, out):
    y, x, c = ab.index()
    out[y, x, c] = np.float32(image[y, x, c]) / 255


@ab.kernel
def white_balance(image, out):
    y, x = ab.index()
    for c in range(3):
        out[y, x, c] = image[y, x, c] * BALANCE[c]


@ab.kernel
def luma(image, out):
    y, x = ab.index()
    out[y, x] = 0.299 * image[y, x, 0] + 0.587 * image[y, x, 1] + 0.114 * image[y, x, 2]


@ab.kernel
def saturate(image, grey, amount, out):
    y, x, c = ab.index()
    out[y, x, c] = grey[y, x] + amount * (image[y, x, c] - grey[y, x])


@ab.kernel
def to_bytes(image, out):
    y, x, c = ab.index()
    out[y, x, c] = int(math.sqrt(min(max(image[y, x, c], 0.0), 1.0)) * 255 + 0.5)


def grade(image):
    """Colour grading of interleaved bytes, in five stages."""
    shape, size = image.shape, image.shape[:2]
    linear, balanced, vivid = (ab.empty(shape, ab.float32) for _ in range(3))
    grey, out = ab.empty(size, ab.float32), ab.empty(shape, ab.uint8)
    to_float[shape](image, linear)
    white_balance[size](linear, balanced)
    luma[size](balanced, grey)
    saturate[shape](balanced, grey, 1.3, vivid)
    to_bytes[shape](vivid, out)
    return (out,)


@ab.kernel
def blur_across(image, weights, out):
    y, x = ab.index()
    radius = len(weights) // 2
    total = 0.0
    for k in range(-radius, radius + 1):
        total += weights[k + radius] * image[y, min(max(x + k, 0), image.shape[1] - 1)]
    out[y, x] = total


@ab.kernel
def blur_down(image, weights, out):
    y, x = ab.index()
    radius = len(weights) // 2
    total = 0.0
    for k in range(-radius, radius + 1):
        total += weights[k + radius] * image[min(max(y + k, 0), image.shape[0] - 1), x]
    out[y, x] = total


def blur(image, weights):
    """A separable blur with clamped edges, whose nine weights are an argument."""
    across, out = ab.empty(image.shape, ab.float32), ab.empty(image.shape, ab.float32)
    blur_across[image.shape](image, weights, across)
    blur_down[image.shape](across, weights, out)
    return (out,)


def clamped(image, y, x):
    h, w = image.shape
    return image[min(max(y, 0), h - 1), min(max(x, 0), w - 1)]


@ab.kernel
def soften_down(image, out):
    y, x = ab.index()
    out[y, x] = sum(SOFTEN[k] * clamped(image, y + k - 3, x) for k in range(7))


@ab.kernel
def soften_across(image, out):
    y, x = ab.index()
    out[y, x] = sum(SOFTEN[k] * clamped(image, y, x + k - 3) for k in range(7))


@ab.kernel
def sharpen(grey, soft, out):
    y, x = ab.index()
    out[y, x] = 2 * grey[y, x] - soft[y, x]


@ab.kernel
def ratio(a, b, out):
    y, x = ab.index()
    out[y, x] = a[y, x] / (b[y, x] + 0.01)


@ab.kernel
def relight(image, gain, out):
    y, x = ab.index()
    for c in range(3):
        out[y, x, c] = image[y, x, c] * gain[y, x]


def unsharp(image):
    """An unsharp mask of interleaved colour, with clamped edges, in six stages."""
    size = image.shape[:2]
    grey, down, soft, sharp, gain = (ab.empty(size, ab.float32) for _ in range(5))
    out = ab.empty(image.shape, ab.float32)
    luma[size](image, grey)
    soften_down[size](grey, down)
    soften_across[size](down, soft)
    sharpen[size](grey, soft, sharp)
    ratio[size](sharp, grey, gain)
    relight[size](image, gain, out)
    return (out,)


@ab.kernel
def planar_luma(image, out):
    y, x = ab.index()
    out[y, x] = 0.299 * image[0, y, x] + 0.587 * image[1, y, x] + 0.114 * image[2, y, x]


@ab.kernel
def slope_x(g, out):
    y, x = ab.index()
    out[y, x] = (g[y, x + 2] - g[y, x] + 2 * (g[y + 1, x + 2] - g[y + 1, x]) + g[y + 2, x + 2] - g[y + 2, x]) / 12


@ab.kernel
def slope_y(g, out):
    y, x = ab.index()
    out[y, x] = (g[y + 2, x] - g[y, x] + 2 * (g[y + 2, x + 1] - g[y, x + 1]) + g[y + 2, x + 2] - g[y, x + 2]) / 12


@ab.kernel
def window_sum(a, out):
    y, x = ab.index()
    total = 0.0
    for dy in range(3):
        for dx in range(3):
            total += a[y + dy, x + dx]
    out[y, x] = total


@ab.kernel
def determinant(xx, yy, xy, out):
    y, x = ab.index()
    out[y, x] = xx[y, x] * yy[y, x] - xy[y, x] ** 2


@ab.kernel
def response(det, trace, out):
    y, x = ab.index()
    out[y, x] = det[y, x] - 0.04 * trace[y, x] ** 2


def harris(image):
    """Harris's corners of planar colour in twelve stages. Each window keeps only the valid part."""
    _, h, w = image.shape
    inner, core = (h - 2, w - 2), (h - 4, w - 4)
    grey = ab.empty((h, w), ab.float32)
    ix, iy, ixx, iyy, ixy = (ab.empty(inner, ab.float32) for _ in range(5))
    sxx, syy, sxy, det, trace, out = (ab.empty(core, ab.float32) for _ in range(6))
    planar_luma[h, w](image, grey)
    slope_x[inner](grey, ix)
    slope_y[inner](grey, iy)
    multiply[inner](ix, ix, ixx)
    multiply[inner](iy, iy, iyy)
    multiply[inner](ix, iy, ixy)
    window_sum[core](ixx, sxx)
    window_sum[core](iyy, syy)
    window_sum[core](ixy, sxy)
    determinant[core](sxx, syy, sxy, det)
    add[core](sxx, syy, trace)
    response[core](det, trace, out)
    return (out,)


@ab.kernel
def box(image, out):
    y, x = ab.index()
    h, w = image.shape
    total = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if 0 <= y + dy < h and 0 <= x + dx < w:
                total += image[y + dy, x + dx]
    out[y, x] = total / 9


@ab.kernel
def steepness(image, out):
    y, x = ab.index()
    h, w = image.shape
    if 0 < y < h - 1 and 0 < x < w - 1:
        gx = image[y, x + 1] - image[y, x - 1]
        gy = image[y + 1, x] - image[y - 1, x]
        out[y, x] = math.sqrt(gx * gx + gy * gy)
    else:
        out[y, x] = 0.0


@ab.kernel
def dilate(image, out):
    y, x = ab.index()
    best = image[y, x]
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            best = max(best, clamped(image, y + dy, x + dx))
    out[y, x] = best


def edges(image):
    """Four chained stencils: two guarded box blurs, a gradient with a border of zeros, and a clamped dilation."""
    for stage in (box, box, steepness, dilate):
        out = ab.empty(image.shape, ab.float32)
        stage[image.shape](image, out)
        image = out
    return (image,)


@ab.kernel
def halve_width(a, out):
    y, x = ab.index()
    out[y, x] = (clamped(a, y, 2 * x - 1) + 3 * (a[y, 2 * x] + a[y, 2 * x + 1]) + clamped(a, y, 2 * x + 2)) / 8


@ab.kernel
def halve_height(a, out):
    y, x = ab.index()
    out[y, x] = (clamped(a, 2 * y - 1, x) + 3 * (a[2 * y, x] + a[2 * y + 1, x]) + clamped(a, 2 * y + 2, x)) / 8


@ab.kernel
def double_width(a, out):
    y, x = ab.index()
    out[y, x] = 0.75 * a[y, x // 2] + 0.25 * clamped(a, y, x // 2 - 1 + 2 * (x % 2))


@ab.kernel
def double_height(a, out):
    y, x = ab.index()
    out[y, x] = 0.75 * a[y // 2, x] + 0.25 * clamped(a, y // 2 - 1 + 2 * (y % 2), x)


@ab.kernel
def add_detail(base, detail, gain, out):
    y, x = ab.index()
    out[y, x] = base[y, x] + gain * detail[y, x]


def reduced(a):
    h, w = a.shape
    low, out = ab.empty((h // 2, w), ab.float32), ab.empty((h // 2, w // 2), ab.float32)
    halve_height[low.shape](a, low)
    halve_width[out.shape](low, out)
    return out


def expanded(a):
    h, w = a.shape
    wide, out = ab.empty((h, 2 * w), ab.float32), ab.empty((2 * h, 2 * w), ab.float32)
    double_width[wide.shape](a, wide)
    double_height[out.shape](wide, out)
    return out


def pyramid(image):
    """Builds a Laplacian pyramid of four levels, and collapses it with more detail."""
    levels = [image]
    for _ in range(LEVELS - 1):
        levels.append(reduced(levels[-1]))
    result = levels[-1]
    for level in reversed(range(LEVELS - 1)):
        fine = levels[level]
        detail, out = ab.empty(fine.shape, ab.float32), ab.empty(fine.shape, ab.float32)
        subtract[fine.shape](fine, expanded(levels[level + 1]), detail)
        add_detail[fine.shape](expanded(result), detail, 1.5, out)
        result = out
    return (result,)


@dataclass(frozen=True)
class Program:
    """A program and its inputs. One with `steps` takes that number too, and returns its inputs, which it advances."""

    run: Callable[..., tuple[ab.Array, ...]]
    inputs: Callable[[], tuple[np.ndarray, ...]]
    steps: int = 0


IMAGE_PROGRAMS = {
    "gate": Program(gate, lambda: tuple(uniform((2, 12_000_000)))),
    "grade": Program(grade, lambda: ((uniform((2000, 3000, 3)) * 256).astype(np.uint8),)),
    "blur": Program(blur, lambda: (uniform((3000, 4000)), BLUR)),
    "unsharp": Program(unsharp, lambda: (uniform((1536, 2560, 3)),)),
    "harris": Program(harris, lambda: (uniform((3, 2000, 3000)),)),
    "edges": Program(edges, lambda: (uniform((2160, 3840)),)),
    "pyramid": Program(pyramid, lambda: (uniform((2400, 3200)),)),
}
