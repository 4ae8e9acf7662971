"""A kernel at each stated limit runs, and one past it is refused with the limit, before much work is done."""

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch.frontend import limits
from anabranch.frontend.model.emitter import Emitter


def nested(depth):
    heads = "".join(f"{' ' * (level + 1)}if x[{level}] >= 0:\n" for level in range(depth))
    return f"def k(x, out):\n{heads}{' ' * (depth + 1)}out[0] = 7", ()


def inlined(depth):
    helpers = "def f1(v): return v\n" + "".join(f"def f{k + 1}(v): return f{k}(v)\n" for k in range(1, depth))
    return f"{helpers}def k(x, out):\n    out[0] = f{depth}(x[7])", ()


def with_arguments(count):
    return "def k(x, out, *numbers):\n    out[0] = numbers[0] + numbers[-1]", (3, *[0] * (count - 4), 4)


def with_private(size):
    return f"def k(x, out):\n    p = ab.private({size // 4}, np.int32)\n    p[-x[1]] = 7\n    out[0] = p[-1]", ()


LIMITS = [
    (nested, limits.NESTING, 1),
    (inlined, limits.INLINING, 1),
    (with_arguments, limits.ARGUMENTS, 1),
    (with_private, limits.PRIVATE_BYTES, 4),
]


def run(text, more):
    out = np.zeros(1, np.int32)
    ab.kernel_from_source(text)[1](np.arange(100, dtype=np.int32), out, *more)
    return out[0]


@pytest.mark.parametrize(("make", "limit", "step"), LIMITS)
def test_a_kernel_at_the_limit_runs(device, make, limit, step):
    try:
        result = run(*make(limit))
    except ab.UnsupportedError as error:  # A GPU's own limit may be lower.
        if device.backend in ("cpu", "sim"):
            raise
        pytest.skip(error.message)
    assert result == 7


@pytest.mark.parametrize(("make", "limit", "step"), LIMITS)
def test_a_kernel_past_the_limit_is_refused_with_it(device, make, limit, step):
    with pytest.raises((ab.CompileError, ab.UnsupportedError), match=str(limit)):
        run(*make(limit + step))


@pytest.mark.parametrize(
    "body",
    [
        "for a in (1,) * 60_000: x[i] += a",
        "for a in (1,) * 300:\n    for b in (1,) * 20: x[i] += a",
        "pass\n" * 5000,
    ],
    ids=["loop", "loops", "statements"],
)
def test_too_many_statements_are_refused_early(monkeypatch, body):
    monkeypatch.setattr(limits, "STEPS", 5000)
    steps, step = [], Emitter.step
    monkeypatch.setattr(Emitter, "step", lambda *args: steps.append(1) or step(*args))
    with pytest.raises(ab.CompileError, match=str(limits.STEPS)):
        translate(body)
    assert len(steps) < limits.STEPS / 10
