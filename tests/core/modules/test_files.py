"""Damaged and hostile files, failed exports, and the file of version 1 that must load for ever."""

import ast
import os
import re
import signal
import stat
from pathlib import Path

import needs
import numpy as np
import pytest
from modules_rig import HEADER, VERSION_1, module_of, put_together, python, take_apart

import anabranch as ab
from anabranch.modules import container, symbols

GOOD = VERSION_1.read_bytes()
posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and resource limits")


def refusal(tmp_path, content):
    path = tmp_path / "bad.abm"
    path.write_bytes(content)
    with pytest.raises(ab.ModuleError) as caught:
        ab.load_module(path)
    assert str(path) in caught.value.message
    return caught.value


def writing(value):
    return module_of(ab.kernel_from_source(f"def k(out): out[0] = {value}"))


@pytest.mark.parametrize("spec", ["cpu", "opencl"])
def test_the_file_of_version_1_still_runs(spec):
    module = ab.load_module(VERSION_1)
    assert (module.name, list(module)[:2], module["sum"]) == ("first", ["mix", "twice"], ab.algorithms.sum)
    x, out = np.array([0, 1, 5, 20], np.int32), np.zeros(4, np.float32)
    with needs.device(spec):
        module["mix"][4](x, out)
        assert out.tolist() == [62.75, 65.75, 77.75, 105.75]
        module["mix"][4](x, out, 1, BY=10)
        assert out.tolist() == [68, 68, 78.5, 111]
        module["twice"][4](x)
    assert x.tolist() == [0, 2, 10, 40]


def test_the_manual_describes_every_field_and_kind_of_that_file():
    manual = (Path(__file__).parents[3] / "docs" / "module-format.md").read_text()
    manifest = take_apart(GOOD)[0]
    kernels, objects = manifest["kernels"], manifest["objects"]
    parts = [part for kernel in kernels for part in (kernel["place"], *kernel["parameters"], *kernel["binaries"])]
    records = [manifest, *manifest["modules"], *kernels, *objects, *parts, kernels[0]["native"]["opencl"]]
    words = {field for record in records for field in record} | {record["kind"] for record in objects}
    assert words - set(re.findall(r"`(\w+)`", manual)) == set()


def test_every_truncation_is_named(tmp_path):
    for size in [*range(HEADER + 2), *range(HEADER + 2, len(GOOD), 97), len(GOOD) - 1]:
        error = refusal(tmp_path, GOOD[:size])
        assert (error.code, "truncated" in error.message) == ("module-truncated", True)


def test_every_altered_byte_is_noticed(tmp_path):
    for at in [*range(HEADER), *range(HEADER, len(GOOD), 53), len(GOOD) - 1]:
        error = refusal(tmp_path, GOOD[:at] + bytes([GOOD[at] ^ 0x10]) + GOOD[at + 1 :])
        assert error.code == ("not-a-module" if at < 8 else "module-too-new" if at < 12 else "module-damaged")


def test_a_newer_file_says_to_upgrade_whatever_follows_its_version(tmp_path):
    for content in (put_together(*take_apart(GOOD), version=3), GOOD[:8] + b"\x03\0\0\0"):
        error = refusal(tmp_path, content)
        assert ("version 3" in error.message, error.hint) == (True, "upgrade anabranch")
    assert refusal(tmp_path, put_together(*take_apart(GOOD), version=0)).code == "module-malformed"


def test_an_oversized_file_is_refused_by_its_header_alone(tmp_path, monkeypatch):
    digested, digest = [], container._digest
    monkeypatch.setattr(container, "_digest", lambda content: (digested.append(len(content)), digest(content))[1])
    for content in (GOOD + b"\0", put_together({}, sizes=(2, 2**63)), put_together({}, sizes=(2**32 - 1, 0))):
        assert refusal(tmp_path, content).code == "module-too-large"
    path = tmp_path / "sparse.abm"
    path.write_bytes(GOOD)
    os.truncate(path, 2**30 + 1)
    with pytest.raises(ab.ModuleError, match="the limit is 1024 MiB"):
        ab.load_module(path)
    path.unlink()
    assert max(digested) < HEADER


@pytest.mark.parametrize("text", [b"", b"\xff", b"[" * 100_000, b"[]", b'{"blobs": NaN}', b"9" * 100_000], ids=len)
def test_a_manifest_that_is_no_manifest(tmp_path, text):
    assert refusal(tmp_path, put_together(text)).code == "module-malformed"


@posix
def test_what_is_no_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "absent" / "m.abm", "", "a\0b", None, 0):
        for use in (ab.load_module, writing(1).export):
            with pytest.raises(ab.ModuleError):
                use(path)
    with pytest.raises(FileNotFoundError):
        ab.load_module(tmp_path / "absent")
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]


def with_function(*lines, names=(), objects=()):
    """A file whose one kernel, `k(out)`, has this text."""
    manifest, data = take_apart(GOOD)
    kernel = manifest["kernels"][1] | {"function": {"object": 0}, "binaries": []}
    kernel["parameters"] = kernel["parameters"][1:2]
    function = manifest["objects"][0] | {"lines": lines, "start": 0, "end": len(lines[-1]), "names": dict(names)}
    manifest |= {"modules": [{"name": "m", "kernels": {"k": 0}, "imports": []}], "kernels": [kernel]}
    return put_together(manifest | {"objects": [function, *objects]}, data)


def test_no_python_in_a_file_is_run(tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "hostile.abm"
    touch = f"open({str(marker)!r}, 'w').close()"
    path.write_bytes(with_function(f"def k(out: {touch}, x={touch}) -> {touch}:", f"    {touch}"))
    kernel = ab.load_module(path)["k"]
    with pytest.raises(ab.CompileError):
        kernel[1](np.zeros(1))
    with pytest.raises(ab.ModuleError, match="cannot be run as Python"):
        kernel.__wrapped__(1, 2)
    for lines in (
        [touch],
        [touch, "def k(out): pass"],
        ["def k(out): pass", touch],
        [f"@{touch}", "def k(out): pass"],
        [f"lambda: 0) + ({touch}"],
        [f"def k(out): pass\n{touch}"],
    ):
        assert refusal(tmp_path, with_function(*lines)).code == "module-malformed"
    assert not marker.exists()


def test_the_loader_has_no_way_to_run_text_or_import_by_name():
    for path in Path(container.__file__).parent.glob("*.py"):
        names = {
            getattr(node, "id", None) or getattr(node, "name", None) for node in ast.walk(ast.parse(path.read_text()))
        }
        assert not names & {"eval", "exec", "__import__", "importlib", "pickle", "marshal"}, path


@pytest.mark.parametrize(
    ("line", "names", "cause"),
    [
        ("f(1)", {"f": {"symbol": "os.system"}}, "not part of"),
        ("f(1)", {"f": {"symbol": "builtins.eval"}}, "not part of"),
        ("f(1)", {"f": {"symbol": "numpy.ctypeslib"}}, "not part of"),
        ("len.__self__.open", {}, "special name `__self__`"),
        ("f = len; f.__self__", {}, "special name `__self__`"),
        ("__loader__.load_module", {}, "special name `__loader__`"),
        ("pass", {"__name__": "numpy"}, "special name"),
        ("pass", {"<on the host>": {"symbol": "builtins.print"}}, "special name"),
        ("break", {}, "outside loop"),
        ("x = " + "-" * 100_000 + "1", {}, "object 0"),
    ],
    ids=lambda part: str(part)[:24],
)
def test_a_file_reaches_nothing_beyond_the_language(tmp_path, line, names, cause):
    assert cause in refusal(tmp_path, with_function("def k(out):", f"    {line}", names=names)).message


def test_a_property_cannot_be_made_to_call_a_builtin(tmp_path):
    printing = {"kind": "partial", "items": [{"symbol": "builtins.breakpoint"}], "keywords": {}}
    for getter in ({"symbol": "builtins.print"}, {"object": 1}):
        content = with_function("def k(out): pass", objects=[printing, {"kind": "property", "items": [getter]}])
        assert "must hold a stored function" in refusal(tmp_path, content).message
    assert symbols.is_special("__getattr__")


NAMED = {"name": "Kind", "identity": "", "attributes": {}}
INTEGERS = NAMED | {"kind": "subclass", "base": "int", "enum": False, "flags": None}
PAIRS = NAMED | {"kind": "namedtuple", "fields": ["x", "y"], "defaults": []}


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([INTEGERS | {"base": "object"}], "its base"),
        ([INTEGERS | {"bases": [1]}], "`bases`"),
        ([INTEGERS | {"flags": {"members": {"__new__": 1}, "boundary": "keep"}}], "special name"),
        ([INTEGERS | {"flags": {"members": {"A": "b"}, "boundary": "keep"}}], "no integer"),
        ([INTEGERS | {"flags": {"members": {"A": 1}, "boundary": "none"}}], "FlagBoundary"),
        ([NAMED | {"kind": "number", "type": {"symbol": "builtins.int"}, "value": 1}], "no class of such"),
        ([INTEGERS, NAMED | {"kind": "number", "type": {"object": 1}, "value": 1.5}], "no class of such"),
        ([INTEGERS, {"kind": "tuple", "type": {"object": 1}, "items": []}], "no class of tuples"),
        ([{"kind": "tuple", "type": None, "items": [2]}, PAIRS | {"attributes": {"__iter__": {"object": 1}}}], "field"),
        ([PAIRS | {"attributes": {"_fields": None}}], "hides"),
    ],
)
def test_a_malformed_subclass(tmp_path, objects, cause):
    assert cause in refusal(tmp_path, with_function("def k(out): pass", objects=objects)).message


def test_a_small_file_cannot_stand_for_a_vast_tuple(tmp_path):
    doubling = [{"kind": "tuple", "type": None, "items": [{"object": number}] * 2} for number in range(60)]
    assert "too many parts" in refusal(tmp_path, with_function("def k(out): pass", objects=doubling)).message


@pytest.fixture
def old(tmp_path):
    """A file that must still be whole, and alone, at the end of the test."""
    path = tmp_path / "library.abm"
    path.write_bytes(GOOD)
    yield path
    assert path.read_bytes() == GOOD
    assert list(tmp_path.glob("*.abm")) == [path]


def test_a_host_callable_is_not_exported(old):
    outer, inner = writing(1), module_of(print)
    outer.import_module(inner)
    for module in (outer, inner):
        with pytest.raises(ab.ModuleError, match="'print' in the module 'test' is a host callable"):
            module.export(old)
    with pytest.raises(ab.ModuleError, match="only kernels"):
        ab.system_library.export(old)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize(("failure", "raised"), [(OSError(5, "I/O error"), ab.ModuleError), (KeyboardInterrupt(),) * 2])
def test_a_failed_export_leaves_only_the_old_file(old, monkeypatch, step, failure, raised):
    def fail(*args):
        raise failure

    with monkeypatch.context() as patch:
        patch.setattr(os, step, fail)
        with pytest.raises(raised if isinstance(raised, type) else type(raised)):
            writing(1).export(old)
    assert list(old.parent.iterdir()) == [old]


def test_what_the_loader_would_refuse_is_not_written(old, monkeypatch):
    deep = ()
    for _ in range(70):
        deep = (deep,)
    with pytest.raises(ab.ModuleError, match="nested too deeply"):
        module_of(ab.kernel_from_source("def k(out): out[0] = len(deep)", {"deep": deep})).export(old)
    monkeypatch.setattr(container, "FILE_LIMIT", 500)
    with pytest.raises(ab.ModuleError, match="too large"):
        writing(1).export(old)


@posix
def test_an_export_that_runs_out_of_space_or_is_killed_midway(old):
    script = """
        import os, resource, signal, sys, anabranch as ab
        module = ab.load_module(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            module.export(sys.argv[1])
        except ab.ModuleError as error:
            print(isinstance(error, OSError), os.listdir(os.path.dirname(sys.argv[1])), flush=True)
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        module.export(sys.argv[1])
    """
    assert python(script, old, status=-signal.SIGKILL, PYTHONDONTWRITEBYTECODE=1) == "True ['library.abm']\n"


@posix
def test_an_export_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / ("long" * 60), tmp_path / "link"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    writing(1).export(os.fsencode(link))
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), list(ab.load_module(real))) == (True, 0o640, ["k"])


def test_warnings_about_stored_text_are_not_repeated(tmp_path):
    (tmp_path / "m.abm").write_bytes(with_function("def k(out):", '    "\\d"; out[0] = 1if 2 is not None else 0'))
    out = np.zeros(1)
    ab.load_module(tmp_path / "m.abm")["k"][1](out)
    assert out[0] == 1
