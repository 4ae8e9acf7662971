import os
import stat

import pytest

from anabranch.runtime import disk_cache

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
