"""Fixtures for the tests of the cpu backend."""

import pytest

from anabranch_cpu.processors import Processor


@pytest.fixture
def compile_as(monkeypatch, tmp_path):
    """A function that has kernels compiled afresh, in the vector shapes of a processor family."""

    def choose(arch):
        # LLVM builds vectors of any shape from the host's instructions, so the code for other processors can run here.
        host = Processor.host()
        shape = Processor.named(arch)._replace(triple=host.triple, cpu=host.cpu, features=host.features)
        monkeypatch.setattr(Processor, "of", lambda target: shape)
        monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
        return shape

    return choose
