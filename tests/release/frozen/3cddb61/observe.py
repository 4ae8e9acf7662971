"""Uses this folder's artefacts with whichever anabranch is installed, and prints what it saw as JSON.

    python observe.py values | references | modules BACKEND | program PAGE | plugin

`expected.json` holds what the release itself printed. This uses only that release's public names.
"""

import asyncio
import contextlib
import dataclasses
import enum
import functools
import importlib
import io
import json
import os
import pickle
import re
import runpy
import subprocess
import sys
import traceback
import types
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
os.environ["ANABRANCH_DEVICE"] = "cpu"
if sys.argv[1:] == ["plugin"]:
    sys.path.append(str(HERE / "site"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), sys.path[-1]]))

import anabranch as ab  # noqa: E402
from anabranch import spi  # noqa: E402
from anabranch.spi import codegen, ir  # noqa: E402


def find(path):
    package, *names = path.split(".")
    return functools.reduce(getattr, names, importlib.import_module(package))


def each(function, items):
    """The function's result for each item of a dictionary. A failure gives its traceback, and hides no other result."""
    results = {}
    for name, item in items.items():
        try:
            results[name] = function(name, item)
        except Exception:
            results[name] = traceback.format_exc()
    return results


def arguments():
    return np.array([3, 1, 4, 1, 5, 9, 2, 6], np.int32), np.zeros(8, np.float32)


def launched(kernel):
    x, out = arguments()
    try:
        kernel.cover(8)(x, out)
    except ab.KernelError as fault:
        return {"code": fault.code, "item": fault.item, "location": describe(fault.location)}
    return out.tolist()


def describe(value):
    """What a user can see of a value, as JSON."""
    match value:
        case enum.Enum():
            return f"{type(value).__name__}.{value.name}"
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return value.hex()
        case type():
            return value.__name__
        case np.ndarray():
            return {"dtype": value.dtype.name, "shape": value.shape, "elements": value.tolist()}
        case ab.Array():
            return {"device": str(value.device), **describe(value.numpy())}
        case ab.Device():
            return {"device": str(value), "is_ours": value == ab.device(str(value))}
        case ab.Kernel():
            return {"name": value.__name__, "doc": value.__doc__, "result": launched(value)}
        case ab.Module():
            kernels = {name: describe(value[name]) for name in value if isinstance(value[name], ab.Kernel)}
            facts = {"is_system": value is ab.system_library, "has_sum": value.get_function("sum") is ab.algorithms.sum}
            return {"name": value.name, "kernels": kernels, **facts}
        case ab.Error():
            bases = {kind.__name__: True for kind in type(value).__mro__ if kind.__name__.endswith("Error")}
            names = ("args", "message", "code", "location", "note", "hint", "related", "item", "values", "__notes__")
            parts = {name: describe(getattr(value, name)) for name in names if hasattr(value, name)}
            return {"bases": bases, "prints_message": value.message in str(value), **parts}
        case ir.MalformedKernelError():
            return describe(value.args)
        case ir.Kernel():
            return describe_ir(value)
        case tuple() if hasattr(value, "_fields"):
            return {"class": type(value).__name__, **describe(value._asdict())}
        case _ if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"class": type(value).__name__, **describe(fields)}
        case dict():
            return {key: describe(item) for key, item in value.items()}
        case frozenset():
            return sorted(map(describe, value))
        case list() | tuple():
            return [describe(item) for item in value]
        case functools.partial() | types.MethodType():
            return describe(value())
    raise TypeError(f"there is no description of {value!r}")


def describe_ir(kernel):
    limits = spi.Limits(group_size=64, shared_bytes=4096, allocation_bytes=4096)
    target = spi.Target(backend="any", arch="any", toolchain="any", capabilities=frozenset(), limits=limits)
    ir.verify(codegen.prepare(kernel, target))
    copy = ir.from_json(ir.to_json(kernel))
    assert ir.to_text(copy, debug=True) == ir.to_text(kernel, debug=True)
    statements = " ".join(type(statement).__name__ for statement in copy.body.walk())
    return {"statements": statements, "abi": describe(copy.abi), "sites": describe(copy.sites)}


def use_native(native):
    kernel = ab.kernel_from_source("def with_native(x, out):\n    out[ab.index()] = 1\n", native={"cuda": native})
    return describe(pickle.loads(pickle.dumps(kernel)))


def use_annotations(annotations):
    def scale(x, out, by=2, bare=(1, 2)):
        out[ab.index()] = by * x[ab.index()] + len(bare)

    scale.__annotations__ = annotations
    wanted = {"x": ab.In[ab.int32], "out": ab.Array[ab.float32], "by": ab.Const[int], "bare": ab.Const}
    return {"is_equal": annotations == wanted, "result": launched(ab.kernel(scale))}


def use_dask_plugin(plugin):
    async def first_turn(**_):
        return {"status": "OK", "result": 0}

    worker = types.SimpleNamespace(contact_address="worker", scheduler=types.SimpleNamespace(run_function=first_turn))
    asyncio.run(plugin.setup(worker))
    chosen = describe(plugin.device)
    plugin.teardown(worker)
    return chosen


USES = {
    "Native": use_native,
    "annotations": use_annotations,
    "dask plugin": use_dask_plugin,
    "dask task": lambda task: describe(task(arguments()[0])),
    "IR kernel as JSON": lambda text: describe(ir.from_json(text)),
}


def pickles(name):
    return pickle.loads((HERE / name).read_bytes())


def values():
    return each(lambda name, data: USES.get(name, describe)(pickle.loads(data)), pickles("values.pickle"))


def references():
    """Whether the pickle of each public function and class still gives what its public name does."""
    return each(lambda name, data: pickle.loads(data) is find(name), pickles("references.pickle"))


def modules(backend):
    """Runs the kernels of each module file, and again after exporting it anew. `cuda` only compiles them."""

    def use(module):
        if backend != "cuda":
            with ab.device(backend):
                return describe(module)
        kernels = {name: module[name] for name in module if isinstance(module[name], ab.Kernel)}
        compiled = {
            name: kernel.cover(8).compile(*arguments(), target="cuda:sm_90") for name, kernel in kernels.items()
        }
        return {
            name: {"is_native": "+ 200" in each.source, "size": bool(each.binary)} for name, each in compiled.items()
        }

    def use_file(name, path):
        module = ab.load_module(path)
        module.export(name)
        seen = use(module)
        assert use(ab.load_module(name)) == seen
        return seen

    return each(use_file, {name: HERE / "modules" / name for name in ("source.abm", "imports.abm", f"{backend}.abm")})


def program(page):
    """The arrays, numbers and errors that a program leaves in its globals or prints. Its own assertions hold too."""

    def summary(array):
        flat = np.abs(array).astype(np.float64).ravel()  # Without signs, no rounding error grows by cancellation.
        weighted = flat @ np.linspace(1, 2, flat.size)  # It notices elements that change places.
        return {"dtype": array.dtype.name, "shape": array.shape, "sum": flat.sum(), "weighted": weighted}

    script = Path(f"{page}_page.py")
    script.write_bytes((HERE / "programs" / f"{page}.txt").read_bytes())
    with contextlib.redirect_stdout(io.StringIO()) as output:
        names = runpy.run_path(str(script), run_name="__main__")
    seen = {"printed error codes": re.findall(r"(?:\[|found a )([a-z-]+)\]?$", output.getvalue(), re.M)}
    for name, value in names.items():
        if isinstance(value, ab.Array | np.ndarray):
            try:
                seen[name] = summary(value.numpy() if isinstance(value, ab.Array) else value)
            except ab.Error as error:
                seen[name] = error.code
        elif isinstance(value, int | float | np.number):
            seen[name] = float(value)
    return seen


def plugin():
    """Uses each hook and extension of `site/anabranch_extended`."""
    extended = importlib.import_module("anabranch_extended")
    kernels = ab.load_module(HERE / "modules" / "source.abm")

    def on(device):
        with ab.device(device):
            return {name: launched(kernels[name]) for name in kernels}

    def observer():
        extended.observer.start()
        with ab.device("extended"):
            x, out = map(ab.asarray, arguments())
            kernels["plain"].with_options(math="fast")[8](x, out)
            out.numpy()
        extended.observer.catch_up()
        extended.observer.stop()
        return dict.fromkeys(sorted(extended.observer.seen), True)

    def graphs():
        with ab.device("extended"):
            x, out = map(ab.asarray, arguments())
            with ab.flow() as flow:
                kernels["closure"][8](x, out)
            flow.replay(times=3)
            return {"result": out.numpy().tolist(), "replayed_a_graph": extended.calls["replay"] > 0}

    def dlpack():
        host = arguments()[0]
        with ab.device("extended"):
            array = ab.asarray(host)
            return {"result": np.from_dlpack(array).tolist(), "pinned": ab.pinned(3, ab.int32).shape}

    def offline():
        compiled = kernels["plain"][8].compile(*arguments(), target="extended:other")
        return {"explains": "a remark of extended" in compiled.explain(), "has_helper": "same(" in compiled.source}

    def loader():
        Path("squares.numbers").write_text("NUMBERS 1 4 9")
        return ab.load_module("squares.numbers")["numbers"]()

    def command():
        return subprocess.run([sys.executable, "-m", "anabranch", "hello"], capture_output=True, text=True).stdout

    uses = {
        "backends": lambda: {status.name: status.available for status in ab.backends() if status.name in names},
        "tiny": lambda: on("tiny"),
        "extended": lambda: on("extended"),
        "function source": lambda: ab.system_library["extended.answer"](),
        **{use.__name__: use for use in (observer, graphs, dlpack, offline, loader, command)},
        "calls": lambda: dict.fromkeys(sorted(extended.calls), True),
    }
    names = ("tiny", "extended")
    return each(lambda _, use: use(), uses)


if __name__ == "__main__":
    subject = {use.__name__: use for use in (values, references, modules, program, plugin)}[sys.argv[1]]
    print(json.dumps(subject(*sys.argv[2:])))
