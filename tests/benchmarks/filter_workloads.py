"""Edge-preserving and weighted image filters: small windows of costly taps, which are slow to compile if unrolled."""

import math

import numpy as np
from workloads import Workload, uniform

import anabranch as ab


def bilateral_clamped(image, space, tone, out):
    i, j = ab.index()
    h, w = image.shape
    centre = image[i, j]
    total = 0.0
    weights = 0.0
    for dy in range(-3, 4):
        for dx in range(-3, 4):
            value = image[min(max(i + dy, 0), h - 1), min(max(j + dx, 0), w - 1)]
            weight = math.exp(-np.float32(dy * dy + dx * dx) * space - (value - centre) ** 2 * tone)
            total += weight * value
            weights += weight
    out[i, j] = total / weights


def bilateral_guarded(image, space, tone, out):
    i, j = ab.index()
    total = 0.0
    weights = 0.0
    for dy in range(-3, 4):
        for dx in range(-3, 4):
            y, x = i + dy, j + dx
            if 0 <= y < image.shape[0] and 0 <= x < image.shape[1]:
                change = image[y, x] - image[i, j]
                weight = math.exp(-np.float32(dy * dy + dx * dx) * space) * math.exp(-change * change * tone)
                total += weight * image[y, x]
                weights += weight
    out[i, j] = total / weights


def bilateral_bordered(image, space, tone, out):
    i, j = ab.index()
    if 2 <= i < image.shape[0] - 2 and 2 <= j < image.shape[1] - 2:
        total = 0.0
        weights = 0.0
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                change = image[i + dy, j + dx] - image[i, j]
                weight = np.exp(-np.float32(dy * dy + dx * dx) * space - change * change * tone)
                total += weight * image[i + dy, j + dx]
                weights += weight
        out[i, j] = total / weights


def bilateral_colour(image, space, tone, out):
    i, j = ab.index()
    red = green = blue = weights = 0.0
    for dy in range(-3, 4):
        y = min(max(i + dy, 0), image.shape[0] - 1)
        for dx in range(-3, 4):
            x = min(max(j + dx, 0), image.shape[1] - 1)
            distance = 0.0
            for channel in range(3):
                distance += (image[y, x, channel] - image[i, j, channel]) ** 2
            weight = math.exp(-np.float32(dy * dy + dx * dx) * space - distance * tone)
            red += weight * image[y, x, 0]
            green += weight * image[y, x, 1]
            blue += weight * image[y, x, 2]
            weights += weight
    out[i, j, 0] = red / weights
    out[i, j, 1] = green / weights
    out[i, j, 2] = blue / weights


def gaussian_weighted(image, sigma, out):
    i, j = ab.index()
    h, w = image.shape
    total = 0.0
    weights = 0.0
    for dy in range(-3, 4):
        for dx in range(-3, 4):
            weight = math.exp(-np.float32(dy * dy + dx * dx) / (2.0 * sigma * sigma))
            total += weight * image[min(max(i + dy, 0), h - 1), min(max(j + dx, 0), w - 1)]
            weights += weight
    out[i, j] = total / weights


def gaussian_fixed(image, out):
    i, j = ab.index()
    total = 0.0
    weights = 0.0
    for dy in range(-3, 4):
        for dx in range(-3, 4):
            if 0 <= i + dy < image.shape[0] and 0 <= j + dx < image.shape[1]:
                weight = math.exp(-np.float32(dy * dy + dx * dx) / 8.0)
                total += weight * image[i + dy, j + dx]
                weights += weight
    out[i, j] = total / weights


def bilateral_wide(image, space, tone, out):
    i, j = ab.index()
    h, w = image.shape
    total = 0.0
    weights = 0.0
    for y in range(i - 4, i + 5):
        for x in range(j - 4, j + 5):
            value = image[min(max(y, 0), h - 1), min(max(x, 0), w - 1)]
            weight = math.exp(-((y - i) ** 2 + (x - j) ** 2) * space - (value - image[i, j]) ** 2 * tone)
            total += weight * value
            weights += weight
    out[i, j] = total / weights


def filtering(body, *scalars, channels=(), dtype=np.float32, border=0):
    def workload():
        image = uniform((512, 1000, *channels), dtype=dtype)
        args = (image, *map(dtype, scalars), np.zeros_like(image))
        return Workload(body, image.shape[:2], args, float32=dtype is np.float32, border=border)

    return workload


FILTER_WORKLOADS = {
    "bilateral_clamped": filtering(bilateral_clamped, 0.1, 8),
    "bilateral_guarded": filtering(bilateral_guarded, 0.1, 8),
    "bilateral_bordered": filtering(bilateral_bordered, 0.1, 8, border=2),
    "bilateral_colour": filtering(bilateral_colour, 0.1, 8, channels=(3,)),
    "bilateral_wide": filtering(bilateral_wide, 0.1, 8, dtype=np.float64),
    "gaussian_weighted": filtering(gaussian_weighted, 2),
    "gaussian_fixed": filtering(gaussian_fixed),
}
