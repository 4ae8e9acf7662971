"""Kernels as methods, and frozen dataclasses as arguments."""

import copy
import dataclasses
import enum
import pickle
import types
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab
from anabranch import frontend


@pytest.fixture(autouse=True)
def on_sim():
    with ab.device("sim"):
        yield


@pytest.fixture
def translations(monkeypatch):
    """The names of the kernels that have been translated to the end."""
    names, translate = [], frontend.translate

    def counting(source, *args, **kwargs):
        made = translate(source, *args, **kwargs)
        names.append(source.name)
        return made

    monkeypatch.setattr(frontend, "translate", counting)
    return names


class Mode(enum.Enum):
    ADD = 1
    TAKE = 2


class Layer:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, x):
        return self.weight * x


class Model:
    offset = 1

    def __init__(self):
        self.x = ab.ones(3)
        self.gain, self.mode, self.bias, self.name = 2.0, Mode.ADD, None, "plain"
        self.grid = types.SimpleNamespace(step=10, owner=self)
        self.layers = (Layer(2), Layer(3))
        self.log = {"never read": open}

    @property
    def twice(self):
        return 2 * self.gain

    def force(self, i):
        return self.twice * self.x[i] + self.offset + self.grid.step + self.grid.owner.gain

    @ab.kernel
    def apply(self, out, scale=1):
        i = ab.index()
        value = self.force(i) if self.mode is Mode.ADD else -self.force(i)
        for layer in self.layers:
            value = layer(value)
        if self.bias is not None:
            value += self.bias[i]
        out[i] = scale * value + (self.name == "odd") + getattr(self, "extra", 0)


def in_python(model, scale=1):
    twin, out = copy.copy(model), np.zeros(3)
    twin.x = np.asarray(model.x.numpy() if isinstance(model.x, ab.Array) else model.x)
    body = Model.apply.__wrapped__
    for i in range(3):
        index = types.SimpleNamespace(index=lambda i=i: i)
        types.FunctionType(body.__code__, globals() | {"ab": index})(twin, out, scale)
    return out.tolist()


def launched(model, *args, **kwargs):
    model.apply[3](out := np.zeros(3), *args, **kwargs)
    return out.tolist()


def test_no_change_of_an_attribute_goes_unseen(translations, monkeypatch):
    model = Model()
    assert launched(model) == in_python(model)
    translations.clear()
    for owner, name, value in [
        (model, "gain", 0.5),
        (model, "x", ab.arange(3.0)),
        (model.grid, "step", 7),
        (model, "grid", types.SimpleNamespace(step=4, owner=Model())),
        (model.layers[1], "weight", 5),
        (Model, "offset", 9),
        (model, "offset", 3),
    ]:
        before = launched(model)
        monkeypatch.setattr(owner, name, value)
        assert launched(model) == in_python(model) != before
    assert (launched(Model()), translations) == (in_python(Model()), [])
    for owner, name, value in [
        (model, "x", np.full(3, 4.0)),
        (model, "mode", Mode.TAKE),
        (model, "bias", np.arange(3.0)),
        (model, "name", "odd"),
        (model, "extra", 100),
        (model, "layers", (Layer(7),)),
        (Model, "twice", property(lambda self: 3 * self.gain)),
        (Model, "force", lambda self, i: self.x[i]),
        (model, "force", lambda i: i),
    ]:
        before = launched(model)
        monkeypatch.setattr(owner, name, value, raising=False)
        assert launched(model) == in_python(model) != before


def test_self_is_supplied_only_if_the_call_leaves_it_out():
    model, other = Model(), Model()
    other.gain = 5.0
    assert launched(model, 2) == launched(model, scale=2) == in_python(model, 2)
    for launch in (
        lambda out: other.apply[3](other, out),
        lambda out: model.apply[3](other, out, 1),
        lambda out: model.apply[3](self=other, out=out),
        lambda out: Model.apply[3](other, out),
    ):
        launch(out := np.zeros(3))
        assert out.tolist() == in_python(other)
    with pytest.raises(ab.LaunchError, match="missing 1 required positional argument: 'out'"):
        model.apply[3]()


class Scale(NamedTuple):
    factor: float

    @ab.kernel
    def apply(self, x, more=0):
        x[0] = self.factor * x[0] + more


class Holder:
    @ab.kernel
    def plain(x):
        x[0] += 1

    @ab.kernel
    def of_array(self, value=1):
        self[0] = value

    @ab.kernel
    def compiled_in(self: ab.Const, x):
        x[0] = self.amount

    scale, amount = Scale.apply, 8


def test_kernels_that_a_class_only_holds():
    holder, x = Holder(), np.zeros(1)
    assert holder.plain is Holder.plain
    assert holder.scale == Scale.apply
    holder.plain[1](x)
    holder.scale[1](Scale(3), x)
    Scale(2).apply[1](x, 1)
    assert x[0] == 7
    with pytest.warns(RuntimeWarning, match="fits with and without `self`"):
        holder.of_array[1](x)
    assert x[0] == 1
    holder.compiled_in[1](x)
    assert x[0] == 8


def test_a_bound_kernel_is_a_kernel(tmp_path):
    bound, x = Scale(3).apply, np.ones(1)
    assert (isinstance(bound, ab.Kernel), bound.__name__, bound.__self__) == (True, "apply", Scale(3))
    for same in (bound.with_options(math="strict"), pickle.loads(pickle.dumps(bound)), copy.deepcopy(bound)):
        same[1](x)
    assert x[0] == 27
    assert "apply" in Model().apply[3].compile(np.zeros(3)).explain()
    module = ab.Module("methods")
    module.add(Model().apply)
    module.export(tmp_path / "methods.abm")
    ab.load_module(tmp_path / "methods.abm")["apply"][3](Model(), out := np.zeros(3))
    assert out.tolist() == in_python(Model())


@dataclasses.dataclass
class Mixer:
    size: int
    weights: list

    @ab.kernel(tune=[{"group": 1}, {"group": 2}])
    def mix(self: "Mixer", out):
        out[ab.index()] = len(np.ones(self.size).copy()) + sum(self.weights) + 100 * isinstance(self.weights, list)


def test_a_list_and_a_size_among_the_attributes(translations):
    mixer, out = Mixer(2, [10, 20]), np.zeros(2)
    mixer.mix[2](out)
    translations.clear()
    mixer.weights[0] = 40
    mixer.mix[2](out)
    assert (out.tolist(), translations) == ([162, 162], [])
    mixer.size = 3
    mixer.weights.append(1000)
    mixer.mix[2](out)
    assert out.tolist() == [1163, 1163]


def test_errors_name_the_users_lines():
    class Broken:
        @ab.kernel
        def read(self, x):
            x[0] = self.absent

        @ab.kernel
        def write(self):
            self.count = 1

        @ab.kernel
        def fault(self):
            self.x[5] = 1

    broken = Broken()
    with pytest.raises(ab.CompileError, match="a Broken has no attribute `absent`"):
        broken.read[1](np.zeros(1))
    with pytest.raises(ab.CompileError, match="cannot change a Broken"):
        broken.write[1]()
    broken.x = np.zeros(2)
    with pytest.raises(ab.KernelError, match=r"self\.x") as caught:
        broken.fault[1]()
    assert "broken.fault[1]()" in str(caught.value)


@dataclasses.dataclass(frozen=True)
class Inner:
    data: object
    weight: float = 1.0


@dataclasses.dataclass(frozen=True, slots=True)
class Outer:
    inner: Inner
    target: object
    shape: object = abs
    unset: int = dataclasses.field(init=False)

    @ab.kernel(tune=[{"group": 1}, {"group": 2}])
    def run(self):
        i = ab.index()
        self.target[i] += self.shape(self.inner.weight * self.inner.data[i])


@pytest.mark.parametrize("place", [np.array, ab.asarray])
def test_a_dataclass_holds_arrays_through_tuning(place, translations):
    target = place([0.0, 0.0])
    for weight in (-1.0, 10.0, 100.0):
        Outer(Inner(place([1.0, 2.0]), weight), target).run[2]()
        assert len(translations) <= 2
    assert ab.asarray(target).numpy().tolist() == [111, 222]


def test_a_flow_replays_the_fields_and_attributes_that_it_recorded():
    outer, model, out = Outer(Inner(ab.ones(2)), ab.zeros(2)), Model(), ab.zeros(3)
    with ab.flow() as flow:
        outer.run[2]()
        model.apply[3](out)
    expected, model.gain = in_python(model), 100.0
    flow.replay()
    assert (outer.target.numpy().tolist(), out.numpy().tolist()) == ([2, 2], expected)


def test_a_dataclass_that_is_not_frozen_is_told_to_be():
    kernel, out = ab.kernel_from_source("def k(p, out): out[0] = p.x[0]"), np.zeros(1)
    with pytest.raises(ab.LaunchError) as caught:
        kernel[1](dataclasses.make_dataclass("P", ["x"])(np.ones(1)), out)
    assert "frozen=True" in caught.value.hint
    kernel[1](dataclasses.make_dataclass("P", ["x"], frozen=True)(np.ones(1)), out)
    assert out[0] == 1
