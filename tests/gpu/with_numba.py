"""Some of the workloads as one would write them for numba-cuda, with float32 constants."""

import math

from numba import cuda, float32


@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = a * x[i] + y[i]


@cuda.jit
def stencil(u, out):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = float32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@cuda.jit(device=True)
def _normal_cdf(x):
    return float32(0.5) + float32(0.5) * math.erf(x * float32(0.7071067811865476))


@cuda.jit
def black_scholes(rate, sigma, spot, strike, years, call):
    i = cuda.grid(1)
    if i < call.size:
        spread = sigma * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + float32(0.5) * sigma * sigma) * years[i]) / spread
        call[i] = spot[i] * _normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * _normal_cdf(d1 - spread)


@cuda.jit
def matmul(a, b, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total
