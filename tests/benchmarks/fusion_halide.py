"""The programs of `fusion.py` in Halide, under each of its three autoschedulers for CPUs.

Halide lists the fastest axis first. A program that takes steps is given here as one step, on `Func`s of known extents.
"""

import functools
import itertools
import math
import os
from pathlib import Path

import halide as hl
import numpy as np
from fusion_formulas import total
from fusion_workloads import BALANCE, LEVELS, SOFTEN

AUTOSCHEDULERS = ("Adams2019", "Mullapudi2016", "Li2018")
x, y, z, c = (hl.Var(name) for name in "xyzc")
F = hl.f32


def stage(variables, value):
    func = hl.Func()
    func[variables] = value
    return func


def plane(value):
    return stage((x, y), value)


def clamped(func, size):
    return hl.BoundaryConditions.repeat_edge(func, [(0, n) for n in size])


def zero_outside(func, size):
    return hl.BoundaryConditions.constant_exterior(func, F(0), [(0, n) for n in size])


def inside(size):
    return (x > 0) & (x < size[0] - 1) & (y > 0) & (y < size[1] - 1)


def around(func):
    return [func[x + dx, y + dy] for dy in (-1, 0, 1) for dx in (-1, 0, 1)]


def luma(red, green, blue):
    return plane(F(0.299) * red + F(0.587) * green + F(0.114) * blue)


def grand_total(func, size):
    """A sum in two stages, since no autoscheduler splits a reduction."""
    rows, columns = hl.RDom([(0, size[1])]), hl.RDom([(0, size[0])])
    partial, whole = stage(x, F(0)), stage(x, F(0))
    partial[x] += func[x, rows.x]
    whole[x] += partial[columns.x]
    return whole


def gate(_, first, second):
    a = stage(x, first[x] * 4 - 2)
    return (stage(x, hl.clamp(a[x] / (1 + hl.exp(-a[x])) * (second[x] * F(0.5) + 1) + first[x], 0, 2)),)


def grade(_, image):
    balanced = stage((c, x, y), F(image[c, x, y]) / 255 * hl.mux(c, [F(gain) for gain in BALANCE]))
    grey = luma(*(balanced[k, x, y] for k in range(3)))
    vivid = stage((c, x, y), grey[x, y] + F(1.3) * (balanced[c, x, y] - grey[x, y]))
    return (stage((c, x, y), hl.u8(hl.sqrt(hl.clamp(vivid[c, x, y], 0, 1)) * 255 + F(0.5))),)


def blur(size, image, weights):
    image = clamped(image, size)
    across = plane(total(weights[k] * image[x + k - 4, y] for k in range(9)))
    return (plane(total(weights[k] * across[x, y + k - 4] for k in range(9))),)


def unsharp(size, image):
    grey = luma(*(image[k, x, y] for k in range(3)))
    wide = clamped(grey, size[1:])
    down = plane(total(F(weight) * wide[x, y + k - 3] for k, weight in enumerate(SOFTEN)))
    soft = plane(total(F(weight) * down[x + k - 3, y] for k, weight in enumerate(SOFTEN)))
    gain = plane((2 * grey[x, y] - soft[x, y]) / (grey[x, y] + F(0.01)))
    return (stage((c, x, y), image[c, x, y] * gain[x, y]),)


def harris(size, image):
    image = clamped(image, size)  # Some schedules compute whole tiles, which reach past the input.
    nw, n, ne, w, _, e, sw, s, se = around(luma(*(image[x, y, k] for k in range(3))))
    ix, iy = plane((ne - nw + 2 * (e - w) + se - sw) / 12), plane((sw - nw + 2 * (s - n) + se - ne) / 12)
    xx, yy, xy = (plane(total(around(plane(a[x, y] * b[x, y]))))[x, y] for a, b in ((ix, ix), (iy, iy), (ix, iy)))
    return (plane(plane(xx * yy - xy * xy - F(0.04) * (xx + yy) * (xx + yy))[x + 2, y + 2]),)


def edges(size, image):
    for _ in range(2):
        image = plane(total(around(zero_outside(image, size))) / 9)
    image = clamped(image, size)
    gx, gy = image[x + 1, y] - image[x - 1, y], image[x, y + 1] - image[x, y - 1]
    steepness = plane(hl.select(inside(size), hl.likely(hl.sqrt(gx * gx + gy * gy)), F(0)))
    return (plane(functools.reduce(hl.max, around(clamped(steepness, size)))),)


def reduced(a, size):
    a = clamped(a, size)
    a = plane((a[x, 2 * y - 1] + 3 * (a[x, 2 * y] + a[x, 2 * y + 1]) + a[x, 2 * y + 2]) / 8)
    return plane((a[2 * x - 1, y] + 3 * (a[2 * x, y] + a[2 * x + 1, y]) + a[2 * x + 2, y]) / 8)


def expanded(a, size):
    a = clamped(a, size)
    a = plane(F(0.75) * a[x // 2, y] + F(0.25) * a[x // 2 - 1 + 2 * (x % 2), y])
    return plane(F(0.75) * a[x, y // 2] + F(0.25) * a[x, y // 2 - 1 + 2 * (y % 2)])


def pyramid(size, image):
    sizes, levels = [[n >> level for n in size] for level in range(LEVELS)], [image]
    for level in range(LEVELS - 1):
        levels.append(reduced(levels[-1], sizes[level]))
    result = levels[-1]
    for level in reversed(range(1, LEVELS)):
        detail = plane(levels[level - 1][x, y] - expanded(levels[level], sizes[level])[x, y])
        result = plane(expanded(result, sizes[level])[x, y] + F(1.5) * detail[x, y])
    return (result,)


def heat(size, u):
    _, north, _, west, middle, east, _, south, _ = around(clamped(u, size))
    moved = middle + F(0.2) * (north + south + west + east - 4 * middle)
    return (plane(hl.select(inside(size), hl.likely(moved), middle)),)


def wave(size, now, before):
    width, height, depth = size
    left = hl.select(x > 0, hl.likely(now[hl.max(x - 1, 0), y, z]), now[width - 1, y, z])
    right = hl.select(x < width - 1, hl.likely(now[hl.min(x + 1, width - 1), y, z]), now[0, y, z])
    sides = left + right + total(now[x, (y + d) % height, z] + now[x, y, (z + d) % depth] for d in (-1, 1))
    return stage((x, y, z), 2 * now[x, y, z] - before[x, y, z] + F(0.25) * (sides - 6 * now[x, y, z])), now


def standardise(size, values):
    width, count = math.isqrt(size[0]), F(size[0])
    square = (width, size[0] // width)
    centred = stage(x, values[x] - grand_total(plane(values[x + width * y]), square)[0] / count)
    squares = grand_total(plane(centred[x + width * y] * centred[x + width * y]), square)
    return (stage(x, centred[x] / stage(x, hl.sqrt(squares[x] / count + F(1e-5)))[0]),)


def softmax(size, values):
    row = hl.RDom([(0, size[0])])
    peaks, totals = stage(y, F(-np.inf)), stage(y, F(0))
    peaks[y] = hl.max(peaks[y], values[row.x, y])
    powers = plane(hl.exp(values[x, y] - peaks[y]))
    totals[y] += powers[row.x, y]
    return (plane(powers[x, y] / totals[y]),)


def conjugate_gradient(size, u, r, p, rr):
    _, north, _, west, middle, east, _, south, _ = around(zero_outside(p, size))
    q = plane(4 * middle - north - south - west - east)
    alpha = stage(x, rr[0] / grand_total(plane(p[x, y] * q[x, y]), size)[x])
    new_r = plane(r[x, y] - alpha[0] * q[x, y])
    new_rr = grand_total(plane(new_r[x, y] * new_r[x, y]), size)
    beta = stage(x, new_rr[x] / rr[0])
    return plane(u[x, y] + alpha[0] * p[x, y]), new_r, plane(new_r[x, y] + beta[0] * p[x, y]), new_rr


def fix_shape(parameter, shape):
    """Promise a contiguous buffer of one shape."""
    for axis, extent in enumerate(reversed(shape)):
        parameter.dim(axis).set_bounds(0, extent).set_stride(math.prod(shape[len(shape) - axis :]))
    parameter.set_estimates([(0, extent) for extent in reversed(shape)])


def pipeline(formula, inputs, results, steps, autoscheduler):
    """A compiled pipeline of some steps, and for each result the position of the input that it merely is, or None."""
    parameters = [hl.ImageParam(hl.Buffer(a).type(), a.ndim) for a in inputs]
    state = parameters
    for _ in range(steps):
        state = formula(inputs[0].shape[::-1], *state)
    passed = [next((k for k, parameter in enumerate(parameters) if parameter is func), None) for func in state]
    outputs = []
    for func, result, position in zip(state, results, passed, strict=True):
        if position is None:
            outputs.append(stage(tuple(func.args()), func[tuple(func.args())]))
            fix_shape(outputs[-1].output_buffer(), result.shape)
            outputs[-1].set_estimates([(0, extent) for extent in reversed(result.shape)])
    for parameter, a in zip(parameters, inputs, strict=True):
        fix_shape(parameter, a.shape)
    whole, target = hl.Pipeline(outputs), hl.get_jit_target_from_environment()
    options = {"parallelism": str(len(os.sched_getaffinity(0)))}
    if (autoscheduler, formula) == ("Adams2019", wave):
        options["beam_size"] = "1"  # The default search had not ended after three minutes.
    whole.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, options))
    return whole.compile_to_callable(parameters, target), passed


def buffer(a):
    """A copy that is aligned to a cache line, in NumPy's memory, which has huge pages."""
    memory = np.empty(a.nbytes + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][: a.nbytes].view(a.dtype).reshape(a.shape)
    aligned[...] = a
    return hl.Buffer(aligned)


def entry(function, passed, inputs, results, calls):
    """A run on buffers that are made once, and a function that gives its results. Steps swap the buffers."""
    arrays = [buffer(a) for a in inputs]
    spare = [buffer(np.zeros_like(a)) for a, position in zip(results, passed, strict=True) if position is None]

    def run():
        nonlocal arrays, spare
        for _ in range(calls or 1):
            function(*arrays, *spare)
            if calls:
                written = iter(spare)
                spare = [a for k, a in enumerate(arrays) if k not in passed]
                arrays = [next(written) if k is None else arrays[k] for k in passed]

    return run, lambda: [np.asarray(a) for a in (arrays if calls else spare)]


@functools.cache
def load_autoschedulers():
    for name in AUTOSCHEDULERS:
        hl.load_plugin(str(next(Path(hl.install_dir()).rglob(f"*autoschedule_{name.lower()}.*"))))


def halide_entries(name, inputs, results, steps):
    """A pipeline holds one step or two: more were no faster."""
    load_autoschedulers()
    for autoscheduler, together in itertools.product(AUTOSCHEDULERS, (1, 2) if steps else (1,)):
        try:
            function, passed = pipeline(globals()[name], inputs, results, together, autoscheduler)
        except hl.HalideError as error:
            print(f"{name}: {autoscheduler} gave no schedule that compiles: {str(error).splitlines()[0]}")
        else:
            yield entry(function, passed, inputs, results, steps // together)
