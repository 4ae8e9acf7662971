"""Time complex kernels beside the same sums written out in scalars, and streams of halves beside plain copies.

python tests/benchmarks/number_types.py [DEVICE]
"""

import math
import sys

import numpy as np
from timing import Bars, medians
from workloads import M, uniform

import anabranch as ab

kernel = ab.kernel(float_type=ab.float32)


@kernel
def product(a, b, out):
    i = ab.index()
    out[i] = a[i] * b[i].conjugate()


@kernel
def product_in_scalars(a, b, out):
    i = ab.index()
    x, y, u, v = a[i, 0], a[i, 1], b[i, 0], b[i, 1]
    out[i, 0], out[i, 1] = x * u + y * v, y * u - x * v


@kernel
def filtered(signal, taps, out):
    i = ab.index()
    total = 0
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


@kernel
def filtered_in_scalars(signal, taps, out):
    i = ab.index()
    real = imag = 0.0
    for k in range(len(taps)):
        real += taps[k] * signal[i + k, 0]
        imag += taps[k] * signal[i + k, 1]
    out[i, 0], out[i, 1] = real, imag


@kernel
def spectrum(samples, times, out):
    k = ab.index()
    total = 0
    for n in range(len(samples)):
        total += samples[n] * np.exp(-2j * np.pi * k * times[n])
    out[k] = total


@kernel
def spectrum_in_scalars(samples, times, out):
    k = ab.index()
    real = imag = 0.0
    for n in range(len(samples)):
        angle = -2 * np.pi * k * times[n]
        cosine, sine = math.cos(angle), math.sin(angle)
        real += samples[n, 0] * cosine - samples[n, 1] * sine
        imag += samples[n, 0] * sine + samples[n, 1] * cosine
    out[k, 0], out[k, 1] = real, imag


@kernel
def orbit(points, out):
    i = ab.index()
    c, z = points[i], 0
    for _ in range(200):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            break
    out[i] = z


@kernel
def orbit_in_scalars(points, out):
    i = ab.index()
    a, b, x, y = points[i, 0], points[i, 1], 0.0, 0.0
    for _ in range(200):
        x, y = x * x - y * y + a, 2 * x * y + b
        if x * x + y * y > 4:
            break
    out[i, 0], out[i, 1] = x, y


@kernel
def polynomial(points, coefficients, out):
    i = ab.index()
    z, value = points[i], 0
    for k in range(len(coefficients)):
        value = value * z + coefficients[k]
    out[i] = value


@kernel
def polynomial_in_scalars(points, coefficients, out):
    i = ab.index()
    x, y, real, imag = points[i, 0], points[i, 1], 0.0, 0.0
    for k in range(len(coefficients)):
        real, imag = real * x - imag * y + coefficients[k], real * y + imag * x
    out[i, 0], out[i, 1] = real, imag


@kernel
def scale(x, out):
    i = ab.index()
    out[i] = 0.5 * x[i] + 1


@kernel
def copy(x, out):
    i = ab.index()
    out[i] = x[i]


def complex_numbers(count, size=1.0, seed=0):
    return uniform(2 * count, -size, size, seed=seed).view(np.complex64)


COMPLEX_WORKLOADS = {
    "product": lambda: (product, product_in_scalars, 4 * M, complex_numbers(4 * M), complex_numbers(4 * M, seed=1)),
    "filtered": lambda: (filtered, filtered_in_scalars, M, complex_numbers(M + 64), uniform(64)),
    "spectrum": lambda: (spectrum, spectrum_in_scalars, 2048, complex_numbers(2048), uniform(2048, 0, 0.01)),
    "orbit": lambda: (orbit, orbit_in_scalars, M // 4, complex_numbers(M // 4, 0.17)),
    "polynomial": lambda: (polynomial, polynomial_in_scalars, M, complex_numbers(M, 0.7), uniform(64)),
}


def timed(kernel, count, *arrays):
    """A run of a launch on the device's own copies of the arrays, and the last of those."""
    held, launch = [ab.asarray(array) for array in arrays], kernel[count]
    launch(*held)
    return lambda: (launch(*held), ab.synchronize()), held[-1]


def in_pairs(array):
    return array.view(np.float32).reshape(-1, 2) if array.dtype.kind == "c" else array


def race_complex(bars):
    for name, make in COMPLEX_WORKLOADS.items():
        ours, in_scalars, count, *inputs = make()
        arrays = [*inputs, np.zeros(count, np.complex64)]
        run, result = timed(ours, count, *arrays)
        rival, expected = timed(in_scalars, count, *map(in_pairs, arrays))
        np.testing.assert_allclose(in_pairs(result.numpy()), expected.numpy(), rtol=1e-3, atol=1e-3)
        seconds = medians({"complex": run, "scalars": rival})
        bars.at_most(f"{name:10} {row_of(seconds)}  time over scalars'", seconds["complex"] / seconds["scalars"], 1.1)


def race_halves(bars):
    """A stream is bound by memory if it takes about as long as a copy of as many bytes. These are beyond any cache."""
    count = 64 * M
    x = np.resize(uniform(M, -100, 100), count)
    wide, _ = timed(scale, count, x, x)
    words = np.ones(count // 2, np.uint32)
    plain, _ = timed(copy, count // 2, words, words)
    for dtype in (ab.float16, ab.bfloat16):
        halves = np.resize(x[:M].astype(dtype), count)
        run, result = timed(scale, count, halves, halves)
        assert (result[:M].numpy() == (0.5 * halves[:M].astype(np.float32) + 1).astype(dtype)).all()
        seconds = medians({"halves": run, "copy": plain, "float32": wide})
        name = f"{np.dtype(dtype).name:10} {row_of(seconds)}"
        bars.at_most(f"{name}  time over a copy's", seconds["halves"] / seconds["copy"], 1.15)
        bars.at_most(f"{name}  time over float32's", seconds["halves"] / seconds["float32"], 0.6)


def row_of(seconds):
    return "  ".join(f"{who} {value * 1e3:7.2f} ms" for who, value in seconds.items())


def main() -> None:
    bars = Bars()
    with ab.device(sys.argv[1] if len(sys.argv) > 1 else "cpu"):
        race_complex(bars)
        race_halves(bars)
    bars.exit()


if __name__ == "__main__":
    main()
