"""The kernels of `anabranch demo`, each beside the NumPy that a skilled user would write for the same job."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import anabranch as ab

Floats = NDArray[np.float32]
ESCAPE_STEPS = 100


class Sample(NamedTuple):
    """A kernel of the demo, with its inputs and its reference in NumPy.

    `kernel[side, side](*inputs(side), out)` fills a float32 `out` with `reference(*inputs(side))`.
    """

    kernel: ab.Kernel
    inputs: Callable[[int], tuple[Floats, ...]]
    reference: Callable[..., Floats]
    outliers: float = 0.0
    """The share of results that rounding may send down another branch."""


def uniform(shape: int | tuple[int, int], low: float, high: float, seed: int) -> Floats:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


@ab.kernel
def blur(image: Any, out: Any) -> None:
    i, j = ab.index()
    total = 0.0
    for di in range(3):
        for dj in range(3):
            total += image[i + di, j + dj]
    out[i, j] = total / 9


def blur_in_numpy(image: Floats) -> Floats:
    rows = image[:-2] + image[1:-1] + image[2:]
    mean: Floats = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9
    return mean


@ab.kernel
def haversine(latitude: Any, longitude: Any, out: Any) -> None:
    i, j = ab.index()
    north = math.sin(0.5 * (latitude[i] - latitude[j]))
    east = math.sin(0.5 * (longitude[i] - longitude[j]))
    chord = north * north + math.cos(latitude[i]) * math.cos(latitude[j]) * east * east
    out[i, j] = 2 * math.asin(math.sqrt(chord))


def haversine_in_numpy(latitude: Floats, longitude: Floats) -> Floats:
    north = np.sin(0.5 * np.subtract.outer(latitude, latitude))
    east = np.sin(0.5 * np.subtract.outer(longitude, longitude))
    cosine = np.cos(latitude)
    distance: Floats = 2 * np.arcsin(np.sqrt(north * north + np.outer(cosine, cosine) * east * east))
    return distance


@ab.kernel
def mandelbrot(real: Any, imaginary: Any, out: Any) -> None:
    i, j = ab.index()
    x, y, steps = 0.0, 0.0, 0
    while steps < ESCAPE_STEPS and x * x + y * y <= 4.0:
        x, y = x * x - y * y + real[j], 2.0 * x * y + imaginary[i]
        steps += 1
    out[i, j] = steps


def mandelbrot_in_numpy(real: Floats, imaginary: Floats) -> Floats:
    c = (real + 1j * imaginary[:, None]).ravel()
    z, inside = np.zeros_like(c), np.arange(c.size)
    steps = np.full(c.size, ESCAPE_STEPS, np.float32)
    for step in range(1, ESCAPE_STEPS):
        z = z * z + c
        stays = z.real * z.real + z.imag * z.imag <= 4.0
        steps[inside[~stays]] = step
        z, c, inside = z[stays], c[stays], inside[stays]
    return steps.reshape(imaginary.size, real.size)


def complex_plane(side: int) -> tuple[Floats, Floats]:
    return np.linspace(-2.0, 0.6, side, dtype=np.float32), np.linspace(-1.2, 1.2, side, dtype=np.float32)


SAMPLES = {
    "blur": Sample(blur, lambda side: (uniform((side + 2, side + 2), 0, 1, seed=0),), blur_in_numpy),
    "haversine": Sample(
        haversine, lambda side: (uniform(side, -1, 1, seed=1), uniform(side, -1, 1, seed=2)), haversine_in_numpy
    ),
    "mandelbrot": Sample(mandelbrot, complex_plane, mandelbrot_in_numpy, outliers=0.01),
}
