"""Each body runs as a kernel, and as plain Python on real NumPy."""

import re
import textwrap

import numpy as np
import pytest

import anabranch as ab

ITEMS = 5
PRELUDE = """
import numpy as np
K = np.array([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]])
def rhs(y):
    d = np.empty(3)
    d[0], d[1], d[2] = y[1], -y[0], y[2] / 2
    return d
def bump(y):
    y += 1
def bumped(y):
    y += 1
    return 1
def unit(y):
    return y / np.linalg.norm(y)
"""

BODIES = [
    "F[i] = (np.eye(3) + dt * F[i]) @ F[i]",
    "x[i] += dt * v[i]",
    "out[i] = np.dot(w[ptr[i]:ptr[i+1]], w[ptr[i]:ptr[i+1]])",
    "o[i,:] = 2*a[i,:] + b[i]",
    "a[i,1:] = a[i,:-1]",
    "a[i] = a[i,::-1]*2",
    "a[i] -= a[i,0]; a[i] /= a[i].sum()",
    "a[i] -= a[i,:1]",
    "F[i] = F[i].T",
    "d = x[i]-v[i]; out[i] = np.sqrt(d@d) + d.max() + d.argmin() + d.mean()+d.std()",
    "o3[i] = np.cross(x[i], v[i]); o33[i] = np.outer(x[i], v[i]); out[i]=np.trace(F[i])",
    "t = np.zeros(3); t[1] = 2; s = t; s += x[i]; o3[i] = t",
    "t = s = 2 * x[i]; t += (t := dt); o3[i] = s",
    "stack = [2 * x[i]]; o3[i] = stack[-1] + bumped(stack.pop())",
    """
    t = np.zeros(m)
    for k in range(m): t[k] = x[i,k]*k
    o3[i] = t
    """,
    """
    y = x[i]
    for k in range(4): y = y + dt*rhs(y)
    x[i] = y
    """,
    """
    y = x[i]
    for k in range(i): y = y + dt*y
    y[0] = 7
    o3[i] = y
    """,
    """
    y = x[i]
    if i > 2: y = y*2
    x[i,0] = 5
    o3[i] = y
    """,
    """
    y = x[i].copy()
    for k in range(i):
        old = y
        y = y*2
        bump(old)
        y = y + old
    o3[i] = y
    """,
    """
    y = np.zeros(3)
    for k in range(3):
        x[i,0] = k
        o3[i] += y
        y = x[i]
    """,
    "o3[i] = np.where(x[i] > 0, x[i], -1) + np.clip(v[i], -.5, .5) + np.exp(x[i]) + ~(x[i] > 0)",
    "o3[i] = F[i].sum(axis=0) + F[i].max(axis=1) + F[i].argmax(0) + F[i].mean(-1) + F[i].prod(0)",
    "o33[i] = F[i] - F[i].max(axis=1, keepdims=True)",
    "o3[i] = 1, 2, i",
    "o3[i] = [x[i,0], 2, i]; o33[i] = 3; o[i, ::3] = i; o33[i, :, 1] = x[i]",
    "o33[i] = x[i,:,None] * v[i,None,:] + np.diag(x[i]) + np.stack((x[i], v[i], x[i]), axis=1)",
    "o[i,:6] = np.concatenate((x[i], v[i])); o[i,6:15] = F[i].reshape(9); o33[i] = a[i,:9].reshape(3,3)",
    "o33[i] = F[i].T.reshape(3,3) + F[i].T.ravel().reshape(3,-1) + F[i].flatten()[2]",
    "out[i] = (a[1:4, i:i+3] * K).sum()",
    "p = w[3*i:3*i+3] * 2; o3[i] = p",
    "p = w[m*i:m*(i+1)] * 2; o3[i] = p",
    "out[i] = np.searchsorted(ptr, i*7) + np.searchsorted(ptr, 3, side='right')",
    "o3[i] = np.searchsorted(ptr, idx[i]*7)",
    "o33[i] = x[idx[i]]; o3[i] = w[idx[i]]; out[i] = v[idx[i], 1].sum()",
    "t = x[i]*1; t[t < 0] = 0; o3[i] = t; a[i][a[i] > 0] = 9",
    "o[i][idx[i]] = x[i]; o[i, [50, 60]] += 1",
    "out[i] = u8[i].sum() + u8[i].max() + (u8[i] > 50).sum() + (u8[i] > 50).any() + u8[i].mean()",
    """
    f[i] = f[i]*0.5 + np.sin(f[i])
    out[i] = np.linalg.norm(f[i], 1) + np.linalg.norm(f[i], np.inf)+np.linalg.norm(F[i])+np.linalg.norm(x[i],3)
    """,
    """
    z[i] = z[i]*1j + x[i]
    out[i] = abs(z[i]).sum() + np.vdot(z[i], z[i]).real + z[i].sum().imag + np.linalg.norm(z[i])
    o3[i] = z[i].real
    """,
    "z[i].imag[:] = x[i]; t = z[i].conj(); o3[i] = t.imag",
    "d = a[i] - b[i]; out[i] = d[i] + (d*d).sum() + a[i].argmax() + a[i].min()",
    """
    d = a[i]*1
    for k in range(3): d = d[::-1] + b[i]
    o[i] = d
    """,
    "o[i] = a[i].reshape(10,10).sum(axis=0).sum() + np.arange(100) + np.linspace(0, 1, 100)",
    "o[i,:10] = a[i].reshape(10,10) @ b[i,:10]",
    "o[i].reshape(10,10)[...] = a[i].reshape(10,10) @ b[i].reshape(10,10).T",
    "p, q, r = unit(x[i]); out[i] = p - q*r",
    "out[i] = a[i, 200:].sum() + a[i, -300:5:i+1].sum() + a[i, 90:i:-7].sum() + a[i, ::-i-1][1] + len(a[i, i:-i])",
    """
    t = x[i] + 0
    for k in range(3): out[i] += t[k]*k
    """,
    "t = np.full((2,3), 1.5); t[1] = x[i]; t[:, 0] *= 2; o3[i] = t.sum(0) + t[i % 2] + np.ones_like(x[i])",
    "o3[i] = (x[i]*10).astype(np.int32) + np.float32(x[i]) + np.floor(v[i]) + x[i].cumsum() + np.array([i, 1, 2])",
    """
    out[i] = 1 * (x[i] > 0).all() + np.any(v[i] > 1) + (2 in idx[i]) + x[i, ...].T[..., 0] + np.allclose(x[i], x[i])
    """,
    """
    o3[i] = F[i] @ x[i] + x[i] @ F[i] + F[i].dot(v[i]) + np.diag(F[i]) + np.maximum(x[i], 0) + x[i]**2 + (1, 2, 3)
    """,
    "r = a[i] if i % 2 else b[i]; t = r[:3]*1; q = r*2; out[i] = q[5] + t[0]",
    "np.add(x[i], 1, out=o3[i]); o[i].fill(2); x[i], v[i] = v[i].copy(), x[i].copy()",
    "x[i], v[i] = v[i], x[i]",
    "q, r = np.divmod(x[i], 0.3); o3[i] = q + r",
    """
    y = x[i] * 1
    old = y * 0
    for k in range(3):
        y += 1
        o3[i] += old
        old = y
    """,
    """
    y = x[i] * 1
    for k in range(i):
        y += v[i]
        if y[0] > 0:
            y = unit(y)
    o3[i] = y
    """,
    """
    y = x[i] * 1
    pair = y, y[::-1]
    y *= 3
    o3[i] = pair[0] + pair[1]
    """,
    """
    t = F[i] * 1
    for row in t:
        row += 1
    o33[i] = t
    """,
    """
    t = x[i] * 1
    for each in t:
        t += each
    o3[i] = t
    """,
    """
    t = x[i] * 1
    for k, (p, q) in enumerate(zip(t, v[i])):
        t += p * q * k
    o3[i] = t
    """,
    """
    t = x[i] * 1
    def get(u=t):
        return u + t
    t += 1
    o3[i] = get()
    """,
    """
    t = x[i] * 1
    held = [t]
    t -= 2
    o3[i] = held[0]
    """,
    """
    y = a[i] * 1
    o[i] = y * (y * 2 + bumped(y))
    """,
    """
    y = np.ones(4)
    o[i, :0] = 1 + y[2:2]
    o[i, :2] = (np.ones((3, 2))[:0] - a[:0, :2]).sum(axis=0)
    """,
    """
    if x.shape[1] == 2:
        o3[i, :2] = x[i] + np.ones(2)
    else:
        o3[i] = x[i] + np.ones(3)
    """,
    """
    o[i, :5] = np.hstack((x[i], i, 2)) + np.append(v[i], [1, 2]) + np.flip(a[i, :5]) + np.vstack((x[i], v[i])).var()
    """,
    """
    o33[i] = np.column_stack((x[i], v[i], x[i])).swapaxes(0, 1) + np.expand_dims(x[i], 1) + np.squeeze(x[i : i + 1])
    """,
    """
    o3[i] = F[i, idx[i] % 3, [0, 2, 1]] + F[idx[i], :, 1].sum(0) + F[i][:, idx[i] % 3].T[0] + np.inner(F[i], v[i])
    """,
    "o33[i] = (F[:2] @ F[i])[1] + np.cross(F[i], x[i]) + np.eye(3, k=1) + np.diag(x[i, :2], -1)",
    """
    y = np.zeros(3)
    v[i] -= 1
    for k in range(i):
        if k == 2:
            break
        y = v[i, ::-1]
    o3[i] = y
    """,
    "o[i] = np.cumsum(a[i]); o33[i] = F[i].cumprod(axis=1) + np.diag(x[i, :1], m - 1) + np.linalg.norm(a[i], m)",
    "t = np.ravel([1.0, i, 3]); t[0] = 5; u = np.reshape(2.0, 1); u[0] += i; o3[i] = t + u; z[i].real *= 2",
    "o[i].reshape(2, 50)[...] = a[i, :50], b[i, 50:]",
    """
    A = F[i].copy()
    for k in range(len(A)):
        below = A[k + 1 :, k] / A[k, k]
        A[k + 1 :, k:] -= np.outer(below, A[k, k:])
    o33[i] = A
    """,
    """
    h = np.tanh(a[:, :64].T @ b[:, i])
    o[i, :5] = a[:, :64] @ np.sin(h) + np.exp(h).sum()
    P = a[i, :81].reshape(9, 9)
    o[i, 10:91] = (P @ P @ P.T - P.max(axis=1, keepdims=True)).ravel()
    """,
    "o3[i] = sum(weight * row for weight, row in zip((1, i, 3), F[i]))",
    "for k in range(i % 3): F[i, 2, k:] -= 0.5 * F[i, k, k:]",
]


def arguments():
    random = np.random.default_rng(0)
    shapes = {
        "x": (3,),
        "v": (3,),
        "F": (3, 3),
        "a": (100,),
        "b": (100,),
        "out": (),
        "o3": (3,),
        "o33": (3, 3),
        "o": (100,),
    }
    return {name: random.normal(size=(ITEMS, *shape)) for name, shape in shapes.items()} | {
        "w": random.normal(size=40),
        "ptr": np.int32([0, 3, 3, 10, 25, 40]),
        "idx": random.integers(0, ITEMS, (ITEMS, 3), np.int32),
        "u8": random.integers(0, 99, (ITEMS, 4), np.uint8),
        "f": random.normal(size=(ITEMS, 4)).astype(np.float32),
        "z": random.normal(size=(ITEMS, 3, 2)) @ [1, 1j],
        "dt": 0.1,
        "m": 3,
    }


@pytest.mark.parametrize("body", BODIES, ids=lambda body: " ".join(body.split())[:60])
@pytest.mark.parametrize("optimiser", ["on", "low-thresholds"])  # which compiles short rows in, as if they were many
def test_a_body_gives_what_numpy_gives(monkeypatch, optimiser, body):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", optimiser)
    body = textwrap.indent(textwrap.dedent(body), "    ")
    expected, found, scope = arguments(), arguments(), {}
    used = [name for name in found if re.search(rf"(?<![.\w]){name}\b", body)]
    exec(f"{PRELUDE}def plain(i, {', '.join(used)}):\n{body}", scope)
    for i in range(ITEMS):
        scope["plain"](i, *map(expected.get, used))
    kernel = ab.kernel_from_source(f"{PRELUDE}def kernel({', '.join(used)}):\n    i = ab.index()\n{body}")
    with ab.device("sim"):
        kernel[ITEMS](*map(found.get, used))
    for name in used:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6 if name == "f" else 1e-7, err_msg=name)
