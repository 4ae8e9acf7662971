"""The cpu driver's allocations."""

import sys

import pytest
from cpu_rig import words_at

import anabranch as ab
from anabranch_cpu import system
from anabranch_cpu.memory import Allocator


@pytest.fixture
def memory():
    return Allocator(64 << 20)


@pytest.mark.parametrize("nbytes", [8, 1000, (128 << 10) - 8, 128 << 10, (2 << 20) - 8, 2 << 20])
def test_blocks_are_aligned_whole_and_separate(memory, nbytes):
    addresses = [memory.allocate(nbytes) for _ in range(17)]
    for number, address in enumerate(addresses):
        assert address % 64 == 0
        words_at(address, nbytes // 8).fill(number)
    for number, address in enumerate(addresses):
        assert (words_at(address, nbytes // 8) == number).all()
        memory.free(address)


def test_equal_large_blocks_begin_at_different_places_in_a_page(memory):
    addresses = [memory.allocate(4 << 20) for _ in range(8)]
    assert len({address % 4096 for address in addresses}) == 8
    for address in addresses:
        memory.free(address)


def test_more_than_exists_is_refused_until_some_is_freed(memory):
    first = memory.allocate(40 << 20)
    with pytest.raises(ab.OutOfMemoryError, match="no room"):
        memory.allocate(40 << 20)
    memory.free(first)
    memory.free(memory.allocate(40 << 20))


@pytest.mark.parametrize(("capacity", "nbytes"), [(system.memory_capacity(), 1 << 70), (1 << 62, 1 << 60)])
def test_an_impossible_size_is_out_of_memory(capacity, nbytes):
    with pytest.raises(ab.OutOfMemoryError):
        Allocator(capacity).allocate(nbytes)


@pytest.mark.parametrize(("limit", "capacity"), [("max", 3072), ("2048", 2048)])
def test_the_capacity_is_memory_and_swap_within_the_control_group(monkeypatch, tmp_path, limit, capacity):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (tmp_path / "proc/meminfo").write_text("MemTotal: 2 kB\nSwapTotal: 1 kB\n")
    (tmp_path / "proc/self/cgroup").write_text("0::/\n")
    (tmp_path / "sys/fs/cgroup/memory.max").write_text(limit)
    monkeypatch.setattr(system, "_ROOT", tmp_path)
    assert system.memory_capacity() == capacity


@pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")
def test_a_large_block_is_private_and_goes_back_to_the_system(memory):
    def permissions(address):
        with open("/proc/self/maps") as maps:
            for span, flags, *_ in map(str.split, maps):
                start, end = (int(edge, 16) for edge in span.split("-"))
                if start <= address < end:
                    return flags
        return None

    address = memory.allocate(32 << 20)
    assert permissions(address) == "rw-p"
    memory.free(address)
    assert permissions(address) is None
