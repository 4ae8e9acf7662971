"""The stand-in's names, parameters and constants are those of the installed CuPy."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest
from cupy import _core
from cupy.cuda import device, stream
from cupy_stand_in import arrays

import anabranch_cuda

REAL = {"runtime": "api.runtime", "driver": "api.driver", "nvrtc": "libs.nvrtc"}


def modules(name):
    return importlib.import_module(f"cupy_stand_in.{name}"), importlib.import_module(f"cupy_backends.cuda.{REAL[name]}")


def parameters_of(real):
    """Each one's name, and whether it is optional. Cython puts the signature at the start of the docstring."""
    listed = re.match(r"[\w.]+\((.*?)\)( ->.*)?$", real.__doc__.splitlines()[0])[1]
    return [(part.partition("=")[0].split()[-1].strip(":"), "=" in part) for part in listed.split(",") if part]


def own_parameters(function):
    return [(each.name, each.default is not each.empty) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", REAL)
def test_all_that_the_stand_in_offers_is_as_in_cupy(name):
    ours, real = modules(name)
    functions = 0
    for attribute, value in vars(ours).items():
        if attribute.startswith("_") or inspect.ismodule(value):
            continue
        theirs = getattr(real, attribute)
        if inspect.isfunction(value):
            assert own_parameters(value) == parameters_of(theirs), attribute
            functions += 1
        elif inspect.isclass(value):
            assert (value.__name__, value.__bases__) == (theirs.__name__, theirs.__bases__)
        else:
            assert value == theirs
    assert functions >= 5


def test_all_that_the_backend_names_is_in_both_even_on_paths_that_no_test_takes():
    named = {
        (node.value.id, node.attr)
        for path in Path(anabranch_cuda.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in REAL
    }
    assert ("driver", "launchKernel") in named
    assert [each for each in named if not all(hasattr(module, each[1]) for module in modules(each[0]))] == []


def test_cupy_has_these_modules_where_the_backend_looks():
    text = Path(importlib.import_module("cupy.cuda").__file__).read_text()
    assert all(f"from cupy_backends.cuda.{path.replace('.', ' import ')}" in text for path in REAL.values())


def test_the_classes_that_the_scripts_use_have_cupys_methods():
    pairs = (arrays.Stream, stream.Stream), (arrays.Device, device.Device), (arrays.RawKernel, _core.RawKernel)
    for ours, real in (*pairs, (arrays.RawModule, _core.RawModule), (arrays.ndarray, _core.ndarray)):
        offered = [
            name for name in vars(ours) if not re.match(r"_[a-z]|__(dict|weakref|module|[a-z]*line|static)", name)
        ]
        assert [name for name in offered if not hasattr(real, name)] == []
