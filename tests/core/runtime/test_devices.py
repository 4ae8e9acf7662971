"""Finding backends, naming devices, and choosing the current one."""

import pickle
import threading

import pytest
from runtime_rig import python

import anabranch as ab
from anabranch import spi
from anabranch.runtime import devices, plugins


class Listed(spi.Backend):
    spi_version = 1

    def __init__(self, name, *priorities, error=None):
        self.name, self.priorities, self.error, self.asked = name, priorities, error, 0

    def devices(self):
        self.asked += 1
        if self.error is not None:
            raise self.error
        return [spi.DeviceInfo(name="card", kind="gpu", target=TARGET, priority=each) for each in self.priorities]

    compile = open = None


TARGET = ab.device("cpu")._target


@pytest.fixture
def install(monkeypatch):
    monkeypatch.setattr(devices, "_state", devices._State())
    monkeypatch.delenv("ANABRANCH_DEVICE", raising=False)

    def install(*backends):
        found = [plugins.FoundBackend(backend.name, backend, None) for backend in backends]
        monkeypatch.setattr(plugins, "discover", lambda: (*found, plugins.FoundBackend("broken", None, "no import")))

    return install


def test_specs_ignore_case_and_outer_spaces(install):
    install(Listed("card", 200, 200))
    assert ab.device(" CARD ") is ab.device("card:0") is ab.device(ab.devices()[0])
    assert str(ab.device("Card:1\n")) == "card:1"


@pytest.mark.parametrize("spec", ["", "cart", "card:2", "card:-1", "card:", "card:x", "card:0:0", "auto:0", "broken"])
def test_a_name_never_falls_back(install, spec):
    install(Listed("card", 200, 200))
    with pytest.raises(ab.BackendUnavailableError) as caught:
        ab.device(spec)
    assert caught.value.location.filename == __file__


def test_a_device_is_not_a_number():
    with pytest.raises(TypeError, match="not int"):
        ab.device(0)


def test_auto_takes_the_highest_priority_but_never_a_negative_one(install):
    install(Listed("host", 100), Listed("card", 50, 200), Listed("toy", -1))
    assert str(ab.device("auto")) == str(ab.current_device()) == "card:1"
    install(Listed("toy", -1))
    with pytest.raises(ab.BackendUnavailableError, match="no import"):
        ab.device("auto")


def test_naming_one_backend_asks_no_other(install):
    host, card = Listed("host", 100), Listed("card", 300)
    install(host, card)
    ab.device("host")
    ab.device("host")
    assert (host.asked, card.asked) == (1, 0)


def test_each_unavailable_backend_says_why(install):
    missing = ab.BackendUnavailableError("no driver", hint="install one")
    install(Listed("host", 100), Listed("card", error=missing), Listed("odd", error=KeyError("oops")), Listed("none"))
    assert {each.name: (each.available, each.reason) for each in ab.backends()} == {
        "host": (True, None),
        "card": (False, "no driver; install one"),
        "odd": (False, "KeyError: 'oops'"),
        "none": (False, "it has no device"),
        "broken": (False, "no import"),
    }
    assert [str(each) for each in ab.devices()] == ["host:0"]
    with pytest.raises(ab.BackendUnavailableError, match="install one"):
        ab.device("card")


def test_with_beats_the_default_which_beats_the_environment(install, monkeypatch):
    install(Listed("card", 3, 2, 1, 0))
    assert ab.current_device().index == 0
    monkeypatch.setenv("ANABRANCH_DEVICE", "card:1")
    assert ab.current_device().index == 1
    ab.set_default_device("card:2")
    seen = []
    with ab.device("card:3"):
        thread = threading.Thread(target=lambda: seen.append(ab.current_device().index))
        thread.start()
        thread.join()
        assert (ab.current_device().index, seen) == (3, [2])
    ab.set_default_device(None)
    monkeypatch.setenv("ANABRANCH_DEVICE", "nothing")
    with pytest.raises(ab.BackendUnavailableError, match="ANABRANCH_DEVICE"):
        ab.current_device()


def test_a_device_pickles_as_its_name():
    assert pickle.loads(pickle.dumps(ab.device("cpu"))) is ab.device("cpu")


def test_importing_the_library_starts_and_loads_nothing():
    result = python("""
        import threading
        print(threading.active_count(), sorted({"asyncio", "llvmlite", "anabranch_cpu"} & set(sys.modules)))
    """)
    assert result.stdout == "1 []\n"
