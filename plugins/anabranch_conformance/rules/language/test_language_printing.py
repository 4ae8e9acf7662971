"""`print` in a kernel writes what Python would, by the end of the next wait."""

import re
import threading

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import ROW

pytestmark = pytest.mark.usefixtures("device")


def tell(i, x, n):
    if n[i] % 3:
        print("item", i, x[i], x[i] > 1, (n[i], -n[i]), f"{{{x[i]:8.3e}}} {i:03d}", sep="|")
    print(i, end=": ")
    for k in range(i % 3):
        print(np.uint32(4_000_000_000) + np.uint32(k), end=" ")
    print(x[i] * np.complex64(1 - 2j))


@ab.kernel
def telling(x, n):
    tell(ab.index(), x, n)


@ab.kernel
def count(x, label):
    print(label, x[ab.index()])
    x[ab.index()] += 1


def test_each_item_prints_whole_lines_as_python_does(capsys):
    x, n = np.linspace(0.1, 9, ROW, dtype=np.float32), np.arange(-5, ROW - 5, dtype=np.int32)
    for i in range(ROW):
        tell(i, x, n)
    expected = re.sub(r"np.int32\((.*?)\)", r"\1", capsys.readouterr().out)
    telling[ROW](x, n)
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(expected.splitlines())


def test_lines_keep_the_order_of_launches_across_streams_and_replays(capsys):
    x = ab.zeros(1, np.int32)
    with ab.flow(run=False) as flow:
        count[1](x, 1)
        count[1](x, 2)
    count[1](x, 0)
    with ab.Stream():
        flow.replay(2)
    flow.replay()
    count[1](x, 3)
    assert x.numpy()[0] == 8
    assert capsys.readouterr().out.splitlines() == [f"{k} {n}" for n, k in enumerate([0, 1, 2, 1, 2, 1, 2, 3])]


def test_a_thread_finds_its_lines_after_its_own_wait(device, capsys):
    def work(label):
        x = ab.zeros(2, np.int32, device=device)
        for _ in range(10):
            count[2](x, label)
        x.numpy()
        print(f"{label} done\n", end="")

    threads = [threading.Thread(target=work, args=(label,)) for label in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    for label in "012":
        assert [word for own, word in lines if own == label] == [*(str(n // 2) for n in range(20)), "done"]


def test_a_line_stays_whole_across_a_barrier(capsys):
    @ab.kernel(group=4)
    def share(x):
        print(ab.index(), end=" of ")
        print(ab.group_sum(x[ab.index()]))

    share[8](np.arange(8, dtype=np.int32))
    assert sorted(capsys.readouterr().out.splitlines()) == [f"{i} of {6 if i < 4 else 22}" for i in range(8)]


def test_what_was_printed_before_a_fault_is_shown(capsys):
    with pytest.raises(IndexError):
        count[2](np.int32([7]), 5)
    assert capsys.readouterr().out == "5 7\n"


def test_one_line_counts_what_is_past_the_limit(capsys):
    @ab.kernel
    def chatter():
        i = np.int32(ab.index())
        print(i, np.complex64(i), *(i,) * 100, sep=",")

    chatter[2600]()
    ab.synchronize()
    *lines, last = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == len(lines) > 2400
    assert all(re.fullmatch(r"(\d+),(0j|\(\1\+0j\))(,\1){100}", line) for line in lines)
    assert last.startswith(f"anabranch: {2600 - len(lines)} more lines were dropped")
    count[1](np.int32([7]), 5)
    assert capsys.readouterr().out == "5 7\n"
