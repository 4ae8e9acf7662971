"""Modules as registries: names, imports, threads, and what plugins offer."""

import pickle
import sys
import threading
from types import SimpleNamespace

import pytest
from modules_rig import python

import anabranch as ab
from anabranch import spi
from anabranch.modules.system import SystemLibrary
from anabranch.runtime.discovery import plugins


def named(name, **functions):
    module = ab.Module(name)
    for key, function in functions.items():
        module.add(function, key)
    return module


def test_it_holds_kernels_and_callables_and_is_a_decorator():
    module = ab.Module("things")

    @module.add
    @ab.kernel
    def fill(out):
        out[0] = 1

    @module.add(name="twice")
    def double(x):
        return 2 * x

    assert module.add(len) is len
    assert (module.name, list(module), len(module)) == ("things", ["fill", "twice", "len"], 3)
    assert module["fill"] is module.get_function("fill") is fill
    assert module["twice"](4) == 8
    assert "twice" in module
    assert "double" not in module
    assert 3 not in module
    assert module.get_function("double") is None


def test_a_name_is_replaced_only_when_asked():
    module = named("m", f=min)
    for again in (min, max):
        with pytest.raises(ab.ModuleError, match="replace=True"):
            module.add(again, "f")
    assert module["f"] is min
    module.add(max, "f", replace=True)
    assert module["f"] is max


def test_a_miss_lists_near_names_at_the_users_line():
    module = named("m", blur=min, sharpen=max)
    module.import_module(named("inner", saxpy=abs))
    with pytest.raises(ab.ModuleError, match="did you mean 'saxpy'") as caught:
        module["saxpi"]
    assert isinstance(caught.value, KeyError)
    assert caught.value.location.filename == __file__
    assert "sharpen" not in caught.value.hint


@pytest.mark.parametrize(
    "misuse",
    [
        lambda module: ab.Module(""),
        lambda module: ab.Module(None),
        lambda module: module.add(3, "three"),
        lambda module: module.add("name"),
        lambda module: module.add(None),
        lambda module: module.add(len, ""),
        lambda module: module.add(len, 7),
        lambda module: module.add(type("Nameless", (), {"__call__": len})()),
        lambda module: module.import_module("other.abm"),
        lambda module: module.get_function(["x"]),
        lambda module: module[0],
    ],
)
def test_misuse_is_a_module_error_and_changes_nothing(misuse):
    module = ab.Module("m")
    with pytest.raises(ab.ModuleError):
        misuse(module)
    assert list(module) == []


def test_imports_are_searched_in_order_depth_first_and_stay_live():
    top, left, right, deep = named("top", a=(1).__add__), named("left", a=min), named("right", b=max), ab.Module("deep")
    left.import_module(deep)
    right.import_module(deep)
    for other in (left, right, left):
        top.import_module(other)
    assert (top["a"](1), top["b"]) == (2, max)
    deep.add(abs, "b")
    assert top["b"] is abs
    assert list(top) == ["a", "b"]


def test_cycles_are_refused_however_long():
    chain = [ab.Module(str(number)) for number in range(2000)]
    for outer, inner in zip(chain, chain[1:], strict=False):  # noqa: RUF007
        outer.import_module(inner)
    chain[-1].add(len)
    for other in (chain[-1], chain[0]):
        with pytest.raises(ab.ModuleError, match="cycle"):
            chain[-1].import_module(other)
    assert chain[0]["len"] is len


def test_a_miss_visits_a_shared_import_once():
    module = ab.Module("bottom")
    for _ in range(60):  # There are 2**60 paths to the bottom.
        sides, module, below = (ab.Module("left"), ab.Module("right")), ab.Module("top"), module
        for side in sides:
            side.import_module(below)
            module.import_module(side)
    assert module.get_function("absent") is None


def run_together(*jobs):
    failures, start = [], threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        try:
            job()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=run, args=(job,)) for job in jobs]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    return failures


def test_lookups_stay_right_while_threads_register():
    outer, inner = ab.Module("outer"), named("inner", fixed=len)
    outer.import_module(inner)
    added = []

    def register(prefix):
        for number in range(1500):
            inner.add(number.__add__, f"{prefix}{number}")
            added.append((f"{prefix}{number}", number))
            inner.add(len, "fixed", replace=True)

    def look():
        for turn in range(1500):
            for name, number in added[-1:]:
                assert outer[name](0) == number
            assert outer["fixed"] is len
            if turn % 300 == 0:
                assert len(added) < len(list(outer))
                with pytest.raises(ab.ModuleError):
                    outer["absent"]

    assert run_together(lambda: register("a"), lambda: register("b"), look, look) == []
    assert len(outer) == 3001


def test_one_of_several_racing_threads_wins_a_name_or_an_import():
    for _ in range(30):
        a, b = ab.Module("a"), ab.Module("b")
        assert len(run_together(*[lambda a=a: a.add(len)] * 3)) == 2
        assert len(run_together(lambda a=a, b=b: a.import_module(b), lambda a=a, b=b: b.import_module(a))) == 1


def steps_of(call):
    """The bytecodes that a call runs, which unlike its time do not depend on the machine's load."""
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        frame.f_trace_opcodes, count = True, count + 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return count


def test_lookups_cost_the_same_at_a_hundred_thousand_names():
    def costs(size):
        inner, outer = ab.Module("inner"), ab.Module("outer")
        outer.import_module(inner)
        for number in range(size):
            inner.add(len, f"f{number:06}")
        last = f"f{size - 1:06}"
        with pytest.raises(ab.ModuleError, match=last):
            outer[last + "x"]
        compared = len(outer._names(1000))
        return compared, [steps_of(call) for call in (lambda: outer[last], lambda: "absent" in outer)]

    costs(1000)  # Some versions of Python begin to report bytecodes only on a second run.
    assert costs(1000) == costs(100_000)


def test_a_module_pickles_with_its_imports_and_the_system_library_by_name():
    module = named("m", f=len)
    module.import_module(ab.system_library)
    copy = pickle.loads(pickle.dumps(module))
    assert (copy["f"], copy["sort"], copy._imports) == (len, ab.algorithms.sort, (ab.system_library,))


def test_the_system_library_finds_every_algorithm_and_nothing_else_of_theirs():
    for name in ab.algorithms.__all__:
        assert ab.system_library[name] is getattr(ab.algorithms, name)
    assert set(ab.algorithms.__all__) <= set(ab.system_library)
    assert ab.system_library.get_function("sorting") is None


class Offer(spi.FunctionSource):
    def __init__(self, **functions):
        self.functions = functions

    def get_function(self, name):
        return self.functions.get(name)

    def names(self):
        return list(self.functions)


class Faulty(spi.FunctionSource, spi.ModuleLoader):
    def fail(self, *args):
        raise RuntimeError("out of order")

    get_function = names = accepts = load = fail


class WordLoader(spi.ModuleLoader):
    def accepts(self, path, head):
        return head.startswith(b"words")

    def load(self, path):
        return Offer(**{word: word.upper for word in path.read_text("ascii").split()[1:]})


@pytest.fixture
def install(monkeypatch):
    def install(**offered):
        points = []
        for name, (sources, loaders) in offered.items():

            class Plugin:
                @spi.hookimpl
                def anabranch_function_sources(self):
                    return self.sources

                @spi.hookimpl
                def anabranch_module_loaders(self):
                    return self.loaders

            Plugin.sources, Plugin.loaders = sources, loaders
            points.append(SimpleNamespace(name=name, load=Plugin))
        monkeypatch.setattr(plugins, "_loaded", plugins.load(points))

    return install


def test_plugins_offer_functions_and_a_broken_one_harms_no_other(install):
    offer = Offer(early=min)
    install(faulty=([Faulty()], []), wrong=([42], []), sound=([offer], []))
    system = SystemLibrary()
    assert (system["early"], system.get_function("late")) == (min, None)
    offer.functions["late"] = max
    assert system["late"] is max
    assert list(system)[-2:] == ["early", "late"]
    with pytest.raises(ab.ModuleError, match="did you mean 'early'") as caught:
        system["earli"]
    assert "faulty: the plugin is broken: RuntimeError: out of order" in caught.value.note
    assert "wrong: " in caught.value.note


def test_plugins_load_other_kinds_of_file(install, tmp_path):
    install(faulty=([], [Faulty()]), sound=([], [WordLoader()]))
    path = tmp_path / "greetings.txt"
    path.write_text("words hello")
    module = ab.load_module(path)
    assert (module.name, list(module), module["hello"]()) == ("greetings", ["hello"], "HELLO")
    with pytest.raises(ab.ModuleError, match="only kernels can be exported"):
        module.export(tmp_path / "out.abm")
    path.write_bytes(b"words \xff")
    with pytest.raises(ab.ModuleError, match="the plugin sound could not load"):
        ab.load_module(path)
    path.write_text("numbers")
    with pytest.raises(ab.ModuleError, match=r"(?s)not a module file.*faulty: the plugin is broken"):
        ab.load_module(path)


def test_a_registry_loads_neither_plugins_nor_the_front_end():
    script = """
        import sys, anabranch as ab
        print(sorted(name for name in sys.modules if name.startswith("anabranch.modules.")))
        ab.system_library.add(len)
        ab.Module("m").import_module(ab.system_library)
        print(ab.system_library["len"] is len, {"pluggy", "anabranch.frontend"} & set(sys.modules))
    """
    assert python(script) == "[]\nTrue set()\n"
