import os
import signal
import stat

import pytest
from runtime_rig import python

from anabranch.runtime.cache import disk_cache

KEY = disk_cache.key_of("a kernel")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def only_file(folder):
    (path,) = [path for path in folder.rglob("*") if path.is_file()]
    return path


def test_a_stored_payload_comes_back():
    assert disk_cache.load(KEY) is None
    disk_cache.store(KEY, b"code")
    assert disk_cache.load(KEY) == b"code"


def test_keys_depend_on_where_the_parts_divide():
    assert disk_cache.key_of("ab", "c") != disk_cache.key_of("a", "bc")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"?", lambda data: data + b"?"],
    ids=["emptied", "halved", "altered", "extended"],
)
def test_a_damaged_entry_is_a_miss_and_can_be_repaired(folder, damage):
    disk_cache.store(KEY, b"code" * 50)
    path = only_file(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert disk_cache.load(KEY) is None
    disk_cache.store(KEY, b"code" * 50)
    assert disk_cache.load(KEY) == b"code" * 50


def test_an_entry_under_the_wrong_name_is_a_miss(folder):
    other = KEY[:-1] + ("0" if KEY[-1] != "0" else "1")
    disk_cache.store(KEY, b"code")
    path = only_file(folder)
    path.rename(path.with_name(path.name.replace(KEY, other)))
    assert disk_cache.load(other) is None


def test_a_folder_that_cannot_be_made_is_only_a_miss(folder):
    folder.write_text("a file is in the way")
    disk_cache.store(KEY, b"code")
    assert disk_cache.load(KEY) is None
    assert disk_cache.entries() == []
    assert folder.read_text() == "a file is in the way"


def test_a_failed_write_leaves_the_old_entry_and_nothing_else(folder, monkeypatch):
    disk_cache.store(KEY, b"old")

    def full(source, destination):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    disk_cache.store(KEY, b"new")
    assert disk_cache.load(KEY) == b"old"
    assert only_file(folder).suffix == ".anabranch"


def test_ctrl_c_during_a_write_leaves_nothing(folder, monkeypatch):
    def interrupt(source, destination):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        disk_cache.store(KEY, b"code")
    assert disk_cache.entries() == []


LAUNCH = """
from anabranch.runtime.cache import disk_cache
{trouble}
kernel = ab.kernel_from_source("def scale(a):\\n    a[ab.index()] *= {factor}")
a = np.arange(4)
kernel[4](a)
print(a.tolist())
"""

KILLED = """
import io, signal
class Dying(io.FileIO):
    def write(self, data):
        super().write(data[: len(data) * {} // 2])
        os.kill(os.getpid(), signal.SIGKILL)
disk_cache.open = Dying
"""

FULL = """
import resource
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""

# File modes would not stop root, so this refuses as a read-only file system does.
READ_ONLY = """
def refuse(event, args):
    changes = event in ("os.mkdir", "os.rename", "os.remove", "os.utime") or (event == "open" and args[2] & os.O_CREAT)
    if changes and str(args[0]).startswith(str(disk_cache.folder())):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
"""


def launches_in_silence(trouble="", factor=3):
    result = python(LAUNCH.format(trouble=trouble, factor=factor))
    return (result.returncode, result.stdout.strip(), result.stderr) == (0, str([factor * i for i in range(4)]), "")


def suffixes():
    return sorted(os.path.splitext(entry.path)[1] for entry in disk_cache.entries())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_process_killed_while_it_writes_harms_no_later_one():
    for halves in (1, 2):
        assert python(LAUNCH.format(trouble=KILLED.format(halves), factor=3)).returncode == -signal.SIGKILL
    assert suffixes() == [".part", ".part"]
    assert launches_in_silence()
    assert suffixes() == [".anabranch", ".part", ".part"]
    assert len(disk_cache.clear()) == 3


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_is_only_a_miss_and_keeps_no_scraps(folder):
    assert launches_in_silence(FULL)
    assert folder.is_dir()
    assert suffixes() == []


def test_a_read_only_cache_is_read_and_left_alone():
    assert launches_in_silence()
    before = disk_cache.entries()
    assert launches_in_silence(READ_ONLY + "disk_cache.store = None  # A miss would call it.")
    assert launches_in_silence(READ_ONLY, factor=5)
    assert disk_cache.entries() == before


def test_the_cache_stays_within_its_limit_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr(disk_cache, "SHARDS", 2)
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 20_000)
    disk_cache.store(KEY, bytes(1000))
    for number in range(100):
        for entry in disk_cache.entries():  # File times are too coarse to order entries made in one instant.
            os.utime(entry.path, (entry.used - 10, entry.used - 10))
        assert disk_cache.load(KEY) is not None
        disk_cache.store(disk_cache.key_of(str(number)), bytes(1000))
        assert sum(entry.nbytes for entry in disk_cache.entries()) <= 20_000
    assert disk_cache.load(disk_cache.key_of("0")) is None
    assert disk_cache.load(disk_cache.key_of("99")) is not None
    disk_cache.store(disk_cache.key_of("huge"), bytes(30_000))
    assert disk_cache.load(disk_cache.key_of("huge")) is None
    assert disk_cache.load(KEY) is not None


def test_clearing_removes_only_our_own_files(folder):
    disk_cache.store(KEY, b"code")
    entry = only_file(folder)
    abandoned = entry.with_name(f"{entry.name}.{'0' * 16}.part")
    theirs = {folder / "thesis.tex", entry.with_name("notes.anabranch"), entry.with_name(KEY)}
    for path in (abandoned, *theirs):
        path.write_text("text")
    assert len(disk_cache.clear()) == 2
    assert {path for path in folder.rglob("*") if path.is_file()} == theirs


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_other_users_cannot_enter_a_new_cache(folder):
    disk_cache.store(KEY, b"code")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_the_default_folder_is_the_users_cache(monkeypatch):
    import platformdirs

    monkeypatch.delenv("ANABRANCH_CACHE_DIR")
    assert disk_cache.folder().is_relative_to(platformdirs.user_cache_path())
