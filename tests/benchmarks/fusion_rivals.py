"""The programs of `fusion.py` under `jax.jit` and `torch.compile`, each in the forms that its users would try."""

import functools

import fusion_formulas
import jax
import jax.numpy as jnp
import numpy as np
import torch
from fusion_formulas import repeated


class Torch:
    """PyTorch, with NumPy's spelling of the two functions that differ."""

    def __getattr__(self, name):
        return getattr(torch, name)

    def astype(self, a, dtype):
        return a.to(dtype)

    def pad(self, a, widths, mode="constant"):
        (top, bottom), (left, right) = ((widths, widths),) * 2 if isinstance(widths, int) else widths
        mode = "replicate" if mode == "edge" else mode
        return torch.nn.functional.pad(a[None], (left, right, top, bottom), mode)[0]


def entry(function, arrays, steps):
    """A run of a function on its arrays, and a function that gives its results. Steps go on from the last results."""
    results = arrays

    def run():
        nonlocal results
        results = function(*(results if steps else arrays))

    return run, lambda: [np.asarray(result) for result in results]


def jax_entries(name, inputs, steps):
    """Steps are unrolled or in a `fori_loop`, and donate their inputs. A softmax may be JAX's own."""
    formula = getattr(fusion_formulas, name)
    forms = [repeated(formula, jnp, steps or 1)]
    if steps:
        forms = [
            lambda *state, unroll=unroll: jax.lax.fori_loop(
                0, steps, lambda _, s: formula(jnp, *s), state, unroll=unroll
            )
            for unroll in (1, 2, steps)
        ]
    if name == "softmax":
        forms.append(lambda x: (jax.nn.softmax(x),))
    compiled = [jax.jit(form, donate_argnums=range(len(inputs)) if steps else ()) for form in forms]
    if steps:
        step = jax.jit(functools.partial(formula, jnp), donate_argnums=range(len(inputs)))
        compiled.append(repeated(lambda _, *state: step(*state), jnp, steps))
    for function in compiled:
        yield entry(lambda *a, f=function: jax.block_until_ready(f(*a)), [jnp.array(a) for a in inputs], steps)


def torch_entries(name, inputs, steps):
    """Steps are compiled all together, or one at a time. A softmax may be PyTorch's own."""
    torch.compiler.reset()
    formula, xp = getattr(fusion_formulas, name), Torch()
    compiled = functools.partial(torch.compile, fullgraph=True, dynamic=False)
    forms = [compiled(repeated(formula, xp, steps or 1))]
    if steps:
        forms.append(repeated(compiled(formula), xp, steps))
    if name == "softmax":
        forms.append(compiled(lambda x: (torch.softmax(x, 1),)))
    for function in forms:
        yield entry(function, [torch.tensor(a) for a in inputs], steps)
