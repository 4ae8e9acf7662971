"""A thread that loses a race takes the winner's work. The winner runs inside the loser's call, so it always wins."""

import os
import pickle

import numpy as np
import pytest

import anabranch as ab
from anabranch import frontend
from anabranch.modules import pickling


def overtake(monkeypatch, module, name, winner):
    original = getattr(module, name)

    def overtaken(*args):
        monkeypatch.setattr(module, name, original)
        winner()
        return original(*args)

    monkeypatch.setattr(module, name, overtaken)


@pytest.fixture
def fill():
    @ab.kernel
    def fill(out):
        out[ab.index()] = 41

    return fill


def test_a_kernel_is_compiled_once_with_no_disk_cache(monkeypatch, fill):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", os.devnull)
    out, found = np.zeros(4, np.int32), []

    def compile_it():
        found.append(fill[4].compile(out, target="cpu")._specialisation.binary)

    overtake(monkeypatch, frontend, "translate", compile_it)
    compile_it()
    assert found[0] is found[1]


def test_a_pickle_gives_one_kernel(monkeypatch, fill):
    content, found = pickle.dumps(fill), []
    monkeypatch.setattr(pickling, "_sent", {})
    overtake(monkeypatch, pickling, "read_module", lambda: found.append(pickle.loads(content)))
    assert pickle.loads(content) is found[0]
