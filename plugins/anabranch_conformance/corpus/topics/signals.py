"""Filters, transforms and layers of networks. Each device rounds them in its own way, so they have a tolerance."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.registry import FEWER_ITEMS, algorithm


def _tracks(d: Draw) -> Inputs:
    spread = np.eye(4, dtype=np.float32) * d.quarters(1, 5, d.n, 4, 1) + np.float32(0.5)
    return {"state": d.quarters(-9, 9, d.n, 4), "spread": spread, "seen": d.ints(0, 20, d.n, 2), "noise": 1.5}


@algorithm(_tracks, items=FEWER_ITEMS, float_type="float32", tolerance=1e-4)
def kalman_update(state, spread, seen, noise):
    i = ab.index()
    p = spread[i]
    gain = p[:, :2] @ np.linalg.inv(p[:2, :2] + noise * np.eye(2))
    state[i] += gain @ (seen[i] - state[i, :2])
    p -= gain @ p[:2]


def _clouds(d: Draw) -> Inputs:
    return {"clouds": d.ints(0, 5, d.n, 6, 3), "out": d.quarters(0, 1, d.n, 3)}


@algorithm(_clouds, items=FEWER_ITEMS, float_type="float32", tolerance=1e-4)
def principal_variances(clouds, out):
    i = ab.index()
    centred = clouds[i] - clouds[i].mean(axis=0)
    variances, _ = np.linalg.eigh(centred.T @ centred / len(centred))
    out[i] = variances[::-1]


def _runge_kutta_step(slope, y, h):
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))


def _springs(d: Draw) -> Inputs:
    return {"state": d.quarters(-2, 2, d.n, 2), "stiffness": d.quarters(1, 4, d.n), "steps": d.ints(0, 4, d.n)}


@algorithm(_springs, items=FEWER_ITEMS, float_type="float32", tolerance=1e-4)
def swinging_springs(state, stiffness, steps):
    i = ab.index()
    y = state[i].copy()
    for _ in range(steps[i]):
        y = _runge_kutta_step(lambda s: np.array([s[1], -stiffness[i] * s[0]]), y, 0.0625)
    state[i] = y


def _scores(d: Draw) -> Inputs:
    length = d.number(1, 24)
    return {"scores": d.ints(0, 200, d.n, length), "scale": 0.125, "out": d.quarters(0, 1, d.n, length)}


@algorithm(_scores, items=FEWER_ITEMS, float_type="float32", tolerance=1e-5)
def softmax_of_rows(scores, scale, out):
    i = ab.index()
    out[i] = np.exp(scale * scores[i] - scale * scores[i].max())
    out[i] /= out[i].sum()


def _tokens(d: Draw) -> Inputs:
    table, gain, out = (d.quarters(-3, 3, *shape).astype(np.float16) for shape in ((7, 20), (20,), (d.n, 20)))
    return {"tokens": d.ints(0, 6, d.n), "table": table, "gain": gain, "out": out}


@algorithm(_tokens, items=FEWER_ITEMS, float_type="float32", tolerance=2e-3)
def half_layer_norm(tokens, table, gain, out):
    i = ab.index()
    x = table[tokens[i]]
    mean = x.mean()
    out[i] = gain * (x - mean) / np.sqrt(((x - mean) ** 2).mean() + 1e-5)


def _frames(d: Draw) -> Inputs:
    exponents = [[k >> stage << stage for k in range(4)] for stage in range(3)]
    twiddles = np.exp(-0.25j * np.pi * np.array(exponents)).astype(np.complex64)
    return {"samples": d.ints(0, 9, d.n, 8), "twiddles": twiddles, "out": np.ones((d.n, 8), np.complex64)}


@algorithm(_frames, items=FEWER_ITEMS, float_type="float32", tolerance=1e-4)
def fft_butterflies(samples, twiddles, out):
    i = ab.index()
    z = samples[i].astype(np.complex64)
    for stage in range(3):
        top, bottom = z[:4], z[4:]
        z = np.stack((top + bottom, (top - bottom) * twiddles[stage]), axis=1).reshape(8)
    out[i] = z.reshape(2, 2, 2).T.reshape(8)
