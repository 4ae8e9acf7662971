"""Finding backends, naming devices, and choosing the current one."""

import pickle
import sys
import threading
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from runtime_rig import python

import anabranch as ab
from anabranch import spi
from anabranch.cli import main
from anabranch.runtime.discovery import device_state, gpus, plugins
from anabranch.runtime.handles import devices


class Listed(spi.Backend):
    spi_version = 1

    def __init__(self, name, *priorities, error=None, failures=None):
        """A failure that is an exception comes from `open`, and one that is a list of them from `queue`."""
        self.failures, self.opened = failures or {}, []
        self.name, self.priorities, self.error, self.asked = name, priorities, error, 0

    def devices(self):
        self.asked += 1
        if self.error is not None:
            raise self.error
        return [spi.DeviceInfo(name="card", kind="gpu", target=TARGET, priority=each) for each in self.priorities]

    def open(self, index):
        self.opened.append(index)
        if isinstance(failure := self.failures.get(index), BaseException):
            raise failure
        return Mock(queue=Mock(side_effect=failure))

    compile = None


TARGET = ab.device("cpu")._state.target


@pytest.fixture
def install(monkeypatch):
    for name, value in vars(device_state.DeviceRegistry()).items():
        monkeypatch.setattr(device_state.registry, name, value)
    monkeypatch.setattr(devices, "_default", None)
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


class Bounded(Listed):
    def priority_ceiling(self, has_gpu):
        return 200 if has_gpu else 50


@pytest.mark.parametrize(
    ("has_gpu", "rival", "chosen", "asked"),
    [(True, 100, "card:0", 1), (True, 200, "card:0", 1), (True, 300, "rival:0", 0), (False, 100, "rival:0", 0)],
)
def test_auto_asks_no_backend_that_cannot_win(install, monkeypatch, has_gpu, rival, chosen, asked):
    monkeypatch.setattr(gpus, "may_be_present", lambda: has_gpu)
    install(card := Bounded("card", 200 if has_gpu else 50), Listed("rival", rival))
    assert (str(ab.device("auto")), card.asked) == (chosen, asked)


def test_auto_falls_back_on_a_lesser_backend_and_survives_a_broken_ceiling(install, monkeypatch):
    monkeypatch.setattr(gpus, "may_be_present", lambda: False)
    broken = Listed("host")
    broken.priority_ceiling = lambda has_gpu: 1 / 0
    install(broken, Bounded("card", 50))
    assert (str(ab.device("auto")), broken.asked) == ("card:0", 1)


@pytest.mark.parametrize(("name", "expected"), [("dri", True), ("nvidia0", True), ("dxg", True), ("null", False)])
def test_a_gpu_shows_among_linuxs_device_files(monkeypatch, name, expected):
    with monkeypatch.context() as patch:
        patch.setattr(gpus.sys, "platform", "linux")
        patch.setattr(gpus.os, "listdir", lambda folder: ["zero", name])
        patch.setattr(gpus.os.path, "isdir", lambda folder: False)
        assert gpus.may_be_present() is expected


@pytest.mark.parametrize(("system", "folder"), [("win32", None), ("darwin", None), ("linux", "/proc/driver/nvidia")])
def test_elsewhere_an_empty_dev_rules_no_gpu_out(monkeypatch, system, folder):
    with monkeypatch.context() as patch:
        patch.setattr(gpus.sys, "platform", system)
        patch.setattr(gpus.os, "listdir", lambda folder: [])
        patch.setattr(gpus.os.path, "isdir", lambda path: path == folder)
        assert gpus.may_be_present()


FAILURES = [OSError("it broke"), SystemExit("it broke"), ab.DeviceLostError("it broke"), [KeyError("it broke")] * 9]


@pytest.mark.parametrize("failure", [*FAILURES, ab.BackendUnavailableError("it broke")], ids=repr)
def test_a_device_that_cannot_be_opened_is_our_error_and_auto_goes_on(install, monkeypatch, failure):
    monkeypatch.setattr(gpus, "may_be_present", lambda: False)
    card = Listed("card", 300, 200, failures={0: failure, 1: failure})
    install(card, Bounded("lesser", 50))
    with pytest.warns(RuntimeWarning, match=r"(?s)chose lesser:0, and passed over card:0: .*it broke") as caught:
        assert str(ab.device("auto")) == str(ab.current_device()) == "lesser:0"
    assert caught[0].filename == __file__
    assert card.opened == [0, 1]
    with pytest.raises(ab.BackendUnavailableError, match=r"(?s)it broke.*help: .*another device"):
        ab.zeros(1, device="card")
    assert card.opened == [0, 1] + [0] * (not isinstance(failure, list))
    install(card)
    with pytest.raises(ab.BackendUnavailableError, match=r"(?s)card:1: .*it broke.*\nhelp: "):
        ab.device("auto")


def test_auto_warns_of_a_backend_that_refuses_a_setting_and_not_of_one_that_is_absent(install):
    refusal = ab.BackendUnavailableError.also(ValueError)("THREADS is 0")
    absent = Listed("absent", 400, error=ab.BackendUnavailableError("no driver"))
    install(absent, Listed("card", 300, error=refusal), Listed("lesser", 50))
    with pytest.warns(RuntimeWarning, match=r"passed over card: THREADS is 0$"):
        assert str(ab.device("auto")) == "lesser:0"


@pytest.mark.parametrize("step", ["devices", "open"])
@pytest.mark.parametrize("failure", FAILURES[:2], ids=repr)
@pytest.mark.parametrize(("command", "status"), [("devices", 0), ("demo --device card", 1)])
def test_the_commands_say_why_a_backend_cannot_start(install, step, failure, command, status):
    install(Listed("card", 300, error=failure if step == "devices" else None, failures={0: failure}))
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert (result.exit_code, "it broke" in result.output, "repair" in result.output) == (status, True, True)


@pytest.mark.parametrize("failure", [ImportError("no libjit"), FileNotFoundError("no libjit")], ids=repr)
def test_a_compiler_that_cannot_start_is_our_error(install, failure):
    install(card := Listed("card", 300))
    card.compile = Mock(side_effect=failure)
    with pytest.raises(ab.BackendUnavailableError, match=r"(?s)no libjit.*help: "):
        ab.kernel_from_source("def f(n): pass")[1].compile(1, target="card")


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
        inherits = getattr(sys.flags, "thread_inherit_context", False)
        assert (ab.current_device().index, seen) == (3, [3 if inherits else 2])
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


def test_a_callback_is_outside_the_blocks_of_whoever_started_its_thread():
    script = """
        import queue
        seen = queue.Queue()
        with ab.device("sim"):
            work = ab.ones(8)
            ab.Event().record().add_done_callback(lambda event: seen.put(ab.current_device()))
        print(seen.get(timeout=30))
    """
    assert python(script, env={"PYTHON_THREAD_INHERIT_CONTEXT": "1"}).stdout.strip() == "cpu:0"
