"""Plugins are installed as real distributions in a temporary folder, and found through their entry points."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from anabranch.errors import location
from anabranch.runtime.discovery import plugins

PRELUDE = """
from anabranch import spi

def backend(name, spi_version=1):
    methods = dict.fromkeys(["devices", "compile", "open"])
    return type("Made", (spi.Backend,), {"name": name, "spi_version": spi_version, "__module__": __name__, **methods})()
"""


def offering(expression):
    return f"@spi.hookimpl\ndef anabranch_backends():\n    return {expression}"


BROKEN = {
    "import-error": ("import a_driver_that_is_not_installed", "a_driver_that_is_not_installed"),
    "syntax-error": ("def (", "SyntaxError"),
    "exit": ("raise SystemExit('no licence')", "SystemExit: no licence"),
    "signature": ("@spi.hookimpl\ndef anabranch_backends(surplus): ...", "surplus"),
    "misspelt": ("@spi.hookimpl\ndef anabranch_bakends(): ...", "anabranch_bakends"),
    "raises": (offering("1 / 0"), "ZeroDivisionError"),
    "raises-late": (offering("(backend('late') if n else 1 / 0 for n in (1, 0))"), "ZeroDivisionError"),
    "junk": (offering("42"), "not 42"),
    "a-class": (offering("[type(backend('made'))]"), "not an instance of Backend"),
    "bad-name": (offering("[backend('Two:Words')]"), "'Two:Words' cannot name a backend"),
    "auto": (offering("[backend('auto')]"), "'auto' cannot name a backend"),
    "twice": (offering("[backend('same'), backend('same')]"), "already named 'same'"),
    "a-thief": (offering("[backend('cpu')]"), "already named 'cpu'"),
    "too-new": (offering("[backend('future', spi.SPI_VERSION + 1)]"), "upgrade anabranch"),
    "no-version": (offering("[backend('vague', None)]"), "spi_version"),
    "reentrant": ("from anabranch.runtime.discovery import plugins\nplugins.discover()", "while it is being loaded"),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install(name, text):
        module = f"plugin_{name.replace('-', '_')}"
        modules.append(module)
        (tmp_path / f"{module}.py").write_text(PRELUDE + text)
        info = tmp_path / f"{module}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[anabranch]\n{name} = {module}\n")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_loaded", None)
    yield install
    for module in modules:
        sys.modules.pop(module, None)
        location._library_packages.discard(module)


def found():
    return {entry.name: entry for entry in plugins.discover()}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_is_named_and_harms_nothing(install, name):
    text, expected = BROKEN[name]
    install(name, text)
    install("zebra", offering("[backend('sound')]"))
    backends = found()
    assert backends[name].backend is None
    assert expected in backends[name].problem
    assert [entry.name for entry in backends.values() if entry.problem] == [name]
    assert type(backends["sound"].backend).__module__ == "plugin_zebra"
    assert type(backends["cpu"].backend).__module__.startswith("anabranch_cpu")
    assert not {"late", "same", "future"} & backends.keys()


def test_a_broken_plugin_does_not_take_the_name_of_a_sound_backend(install):
    install("cpu", "raise ImportError('mine')")
    assert found()["cpu"].backend is not None
    assert "mine" in found()["cpu (duplicate)"].problem


def test_a_plugin_need_not_have_backends(install):
    install("quiet", "")
    assert "quiet" not in found()


def test_errors_never_point_into_a_backend(install):
    install(
        "sound", offering("[backend('sound')]") + "\ndef fail():\n    import anabranch\n    raise anabranch.Error('')"
    )
    found()
    with pytest.raises(Exception, match="test_plugins") as caught:
        sys.modules["plugin_sound"].fail()
    assert caught.value.location.filename == __file__


def test_racing_threads_load_once(install):
    install("sound", offering("[backend('sound')]"))
    start = threading.Barrier(6)

    def discover(_):
        start.wait()
        return plugins.discover()

    with ThreadPoolExecutor(6) as pool:
        assert len({id(result) for result in list(pool.map(discover, range(6)))}) == 1


def test_a_later_hook_that_fails_harms_no_other_plugin(install):
    install("bad", "@spi.hookimpl\ndef anabranch_commands():\n    raise SystemExit(3)")
    install("good", "@spi.hookimpl\ndef anabranch_commands():\n    return [7]")
    results = {name: rest for name, *rest in plugins.contributions("anabranch_commands", object)}
    assert results["bad"] == [[], "the plugin is broken: SystemExit: 3"]
    assert results["good"] == [[7], None]
