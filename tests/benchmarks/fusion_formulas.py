"""The programs of `fusion.py` as array expressions, which NumPy, JAX and PyTorch all run.

`xp` is `numpy`, `jax.numpy` or `Torch`. A program that takes steps is given here as one step.
"""

import functools
import operator

from fusion_workloads import BALANCE, LEVELS, SOFTEN


def total(terms):
    return functools.reduce(operator.add, terms)


def windows(a, size):
    """The shifted views that a square window covers."""
    h, w = a.shape[0] - size + 1, a.shape[1] - size + 1
    return [a[y : y + h, x : x + w] for y in range(size) for x in range(size)]


def filtered(xp, a, weights, axis):
    """A filter along one axis, with clamped edges."""
    radius, (h, w) = len(weights) // 2, a.shape
    a = xp.pad(a, ((0, 0), (radius, radius)) if axis else ((radius, radius), (0, 0)), mode="edge")
    return total(weights[k] * (a[:, k : k + w] if axis else a[k : k + h]) for k in range(len(weights)))


def luma(image):
    return 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]


def gate(xp, x, y):
    a = x * 4 - 2
    return (xp.clip(a / (1 + xp.exp(-a)) * (y * 0.5 + 1) + x, 0, 2),)


def grade(xp, image):
    balanced = xp.astype(image, xp.float32) / 255 * xp.asarray(BALANCE, dtype=xp.float32)
    grey = luma(balanced)[..., None]
    return (xp.astype(xp.sqrt(xp.clip(grey + 1.3 * (balanced - grey), 0, 1)) * 255 + 0.5, xp.uint8),)


def blur(xp, image, weights):
    return (filtered(xp, filtered(xp, image, weights, 1), weights, 0),)


def unsharp(xp, image):
    grey = luma(image)
    soft = filtered(xp, filtered(xp, grey, SOFTEN, 0), SOFTEN, 1)
    return (image * ((2 * grey - soft) / (grey + 0.01))[..., None],)


def harris(xp, image):
    nw, n, ne, w, _, e, sw, s, se = windows(0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2], 3)
    ix, iy = (ne - nw + 2 * (e - w) + se - sw) / 12, (sw - nw + 2 * (s - n) + se - ne) / 12
    xx, yy, xy = (total(windows(product, 3)) for product in (ix * ix, iy * iy, ix * iy))
    return (xx * yy - xy**2 - 0.04 * (xx + yy) ** 2,)


def edges(xp, image):
    for _ in range(2):
        image = total(windows(xp.pad(image, 1), 3)) / 9
    gx, gy = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
    steepness = xp.pad(xp.sqrt(gx * gx + gy * gy), 1)
    return (functools.reduce(xp.maximum, windows(xp.pad(steepness, 1, mode="edge"), 3)),)


def reduced(xp, a):
    a = xp.pad(a, ((1, 1), (0, 0)), mode="edge")
    a = (a[:-2:2] + 3 * (a[1:-1:2] + a[2::2]) + a[3::2]) / 8
    a = xp.pad(a, ((0, 0), (1, 1)), mode="edge")
    return (a[:, :-2:2] + 3 * (a[:, 1:-1:2] + a[:, 2::2]) + a[:, 3::2]) / 8


def expanded(xp, a):
    h, w = a.shape
    wide = xp.pad(a, ((0, 0), (1, 1)), mode="edge")
    a = xp.stack([0.75 * a + 0.25 * wide[:, :-2], 0.75 * a + 0.25 * wide[:, 2:]], 2).reshape(h, 2 * w)
    tall = xp.pad(a, ((1, 1), (0, 0)), mode="edge")
    return xp.stack([0.75 * a + 0.25 * tall[:-2], 0.75 * a + 0.25 * tall[2:]], 1).reshape(2 * h, 2 * w)


def pyramid(xp, image):
    levels = [image]
    for _ in range(LEVELS - 1):
        levels.append(reduced(xp, levels[-1]))
    result = levels[-1]
    for level in reversed(range(LEVELS - 1)):
        result = expanded(xp, result) + 1.5 * (levels[level] - expanded(xp, levels[level + 1]))
    return (result,)


def heat(xp, u):
    _, north, _, west, middle, east, _, south, _ = windows(u, 3)
    return (u + xp.pad(0.2 * (north + south + west + east - 4 * middle), 1),)


def wave(xp, now, before):
    around = total(xp.roll(now, shift, axis) for axis in range(3) for shift in (1, -1))
    return 2 * now - before + 0.25 * (around - 6 * now), now


def standardise(xp, x):
    centred = x - x.mean()
    return (centred / xp.sqrt((centred * centred).mean() + 1e-5),)


def softmax(xp, x):
    powers = xp.exp(x - xp.amax(x, 1)[:, None])
    return (powers / powers.sum(1)[:, None],)


def conjugate_gradient(xp, x, r, p, rr):
    _, north, _, west, _, east, _, south, _ = windows(xp.pad(p, 1), 3)
    q = 4 * p - north - south - west - east
    alpha = rr / (p * q).sum()
    x, r = x + alpha * p, r - alpha * q
    new_rr = (r * r).sum().reshape(1)
    return x, r, r + new_rr / rr * p, new_rr


def repeated(formula, xp, steps):
    """The function of the inputs that takes a number of steps, one after another."""

    def run(*state):
        for _ in range(steps):
            state = formula(xp, *state)
        return state

    return run
