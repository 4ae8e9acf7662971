"""Each way in which a backend converts float16, beyond the one that the conformance suite meets on this machine."""

import dataclasses

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch.spi import codegen, ir
from anabranch_cpu import llvm
from anabranch_cpu.backend import CpuBackend
from anabranch_cpu.processors import Processor


@ab.kernel
def scale(x, out):
    i = ab.index()
    out[i] = x[i] * 1.5


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("avx2", "vcvtph2ps"), ("avx512", "vcvtps2ph"), ("aarch64", "fcvtl"), ("x86-64-v2", "pand")],
)
def test_a_processor_converts_whole_vectors_and_calls_no_library(name, instruction):
    x = np.zeros(100, np.float16)
    compiled = scale[100].compile(x, x.copy(), target=f"cpu:{name}")
    assembly = llvm.assembly(compiled.source, Processor.of(CpuBackend().target(name)))
    assert instruction in assembly
    assert not any(call in assembly for call in ("hfsf2", "sfhf2", "__gnu_"))
    assert "in vectors of" in compiled.explain()


def test_opencls_own_conversions_which_only_a_gpu_is_given():
    cl = needs.module("pyopencl", "anabranch[opencl]")
    from anabranch_opencl.compiler.dialect import OpenClC

    b = ir.KernelBuilder("convert", 1, index_type=ir.Type.I32)
    data = b.buffer("data", ir.Type.U16)
    wide = b.bitcast(b.op(ir.Opcode.UNPACK_HALF, b.load(data, b.index[0])), ir.Type.F32)
    b.store(data, b.index[0], b.op(ir.Opcode.PACK_HALF, b.bitcast(b.mul(wide, 1.5), ir.Type.I32)))
    with needs.device("opencl") as device:
        found = device._state.backend._found[device.index]
    target = dataclasses.replace(found.info.target, operations=frozenset({"unpack_half", "pack_half"}))
    context = cl.Context([found.handle])
    kernel = codegen.prepare(b.finish(), target)
    source = codegen.print_c(OpenClC(kernel, target))
    assert "vload_half" in source
    assert "vstore_half_rte" in source

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=halves)
    (program,) = cl.Program(context, source).build().all_kernels()
    program(queue, halves.shape, None, buffer, np.int32([len(halves), 0]))
    cl.enqueue_copy(queue, got := np.empty_like(halves), buffer)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got, (halves.astype(np.float32) * 1.5).astype(np.float16))
