"""What a fused function cannot do is an error at the user's line, with the way out."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import needs
import numpy as np
import pytest

import anabranch as ab

READS = [
    lambda x: x.item(),
    lambda x: x.numpy(),
    lambda x: float(x.copy()),
    lambda x: 1 if x else 2,
    lambda x: 1 if x[0] > 0 else 2,
    lambda x: 1 if x[0] == 0 else 2,
    lambda x: range(x),
    lambda x: (1, 2)[x[0]],
    lambda x: np.asarray(x),
    lambda x: print(x),
    lambda x: f"{x[0]:d}",
    lambda x: x.to("sim"),
]
OTHERS = [
    lambda x: ab.synchronize(),
    lambda x: ab.Event().record(),
    lambda x: np.from_dlpack(x),
    lambda x: ab.from_dlpack(np.zeros(2)),
    lambda x: ab.empty(1, interprocess=True),
    lambda x: ab.algorithms.sum(np.zeros(2)),
]


@pytest.mark.parametrize("function", READS + OTHERS)
def test_what_cannot_be_recorded_is_refused_at_its_line(function):
    with pytest.raises(ab.FlowError, match="inside the fused function <lambda>") as caught:
        ab.fuse(function)(ab.ones(1, ab.int32))
    assert caught.value.location.lineno == function.__code__.co_firstlineno
    assert ("read it after the call" in caught.value.hint) == (function in READS)
    assert "block" not in str(caught.value)


@ab.kernel
def double(x):
    x[ab.index()] *= 2


STATE = np.ones(2)


@pytest.mark.parametrize(
    ("function", "kind", "way_out"),
    [
        (
            lambda x: double[2](STATE),
            ab.FlowError,
            "an argument of the fused function, or an ab.Array that is made out",
        ),
        (lambda x: double[2](np.empty(2)), ab.FlowError, "use ab.empty"),
        (lambda x: np.empty_like(x), ab.FlowError, "ab.empty_like"),
        (lambda x: ab.algorithms.bincount(x), ab.FlowError, "pass out="),
        (lambda x: x[0] / 2, TypeError, "outside the flow or the fused function"),
        (lambda x: x.sum(), AttributeError, "ab.algorithms"),
    ],
)
def test_a_habit_from_numpy_gets_a_way_out_that_works_there(function, kind, way_out):
    with pytest.raises(kind) as caught:
        ab.fuse(function)(np.ones(2, np.int32))
    assert caught.value.location.lineno == function.__code__.co_firstlineno
    assert way_out in caught.value.hint
    assert not re.search(r"asarray|\.numpy\(\)", caught.value.hint)


@pytest.mark.parametrize("function", [lambda x: x.shap, lambda x: x.shape.sum()])
def test_other_missing_attributes_are_left_to_python(function):
    with pytest.raises(AttributeError) as caught:
        ab.fuse(function)(ab.ones(1))
    assert type(caught.value) is AttributeError


def test_a_fused_function_takes_no_grid():
    class Model:
        step = ab.fuse(lambda self: None)

    for function in (Model.step, Model().step):
        with pytest.raises(TypeError, match=r"(?s)takes no grid.*plain function.*@ab.kernel"):
            function[3]
        assert not isinstance(function, Iterable)


def test_a_parameter_of_a_module_is_refused_by_its_name_and_at_the_users_call():
    torch = needs.module("torch")

    class Model(torch.nn.Module):
        @ab.fuse
        def forward(self):
            double[2](self.weight)

    model = Model()
    model.weight = torch.nn.Parameter(torch.ones(2), requires_grad=False)
    with pytest.raises(ab.FlowError, match="another library's Parameter") as caught:
        model()
    assert [place.text for _, place in caught.value.related] == ["model()"]


def test_an_argument_that_cannot_be_compared_is_refused():
    class Settings:
        pass

    looped = []
    looped.append(looped)
    with pytest.raises(TypeError, match=r"cannot take options\['deep'\], since a Settings cannot be compared"):
        ab.fuse(lambda options: None)({"deep": Settings()})
    with pytest.raises(TypeError, match="holds itself"):
        ab.fuse(lambda options: None)(looped)


def test_changing_a_container_that_was_passed_is_refused():
    with pytest.raises(ab.FlowError, match="changes a list"):
        ab.fuse(lambda buffers: buffers.reverse())([ab.ones(1), ab.ones(1)])


def test_after_an_exception_nothing_has_run_and_what_was_made_is_an_error():
    made = []

    @ab.fuse
    def step(x, fails):
        x[...] = 5
        if fails:
            made.append(x.copy())
            raise KeyError

    x = ab.zeros(1)
    with pytest.raises(KeyError):
        step(x, True)
    assert x.item() == 0
    with pytest.raises(ab.FlowError, match="exists only inside the fused function step"):
        made.pop().numpy()
    step(x, False)
    assert x.item() == 5


def test_another_thread_cannot_use_an_array_that_has_no_memory():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ab.FlowError, match="in its thread"):
        ab.fuse(lambda x: pool.submit(x.numpy).result())(ab.ones(1))


def test_only_plain_functions_can_be_fused():
    async def later():
        pass

    for refused in (later, lambda: (yield), 3, ab.kernel_from_source("def k(x): pass")):
        with pytest.raises(TypeError, match="takes a plain function"):
            ab.fuse(refused)
