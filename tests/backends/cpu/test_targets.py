"""Processors, and building and loading code for them."""

import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cpu_rig import run_cleanly

import anabranch as ab
from anabranch_cpu import llvm, native, system
from anabranch_cpu.backend import CpuBackend
from anabranch_cpu.processors import Processor

_SQUARE = """
define void @f(ptr %p) {
  %x = load <16 x float>, ptr %p, align 4
  %y = fmul <16 x float> %x, %x
  store <16 x float> %y, ptr %p, align 4
  ret void
}
"""
_CALL = """
declare double @{callee}(double)
define double @f(double %x) {{
  %y = call double @{callee}(double %x)
  %z = fadd double %y, {constant}.0
  ret double %z
}}
"""


def library(callee="llvm.floor.f64", constant=0):
    text = _CALL.format(callee=callee, constant=constant)
    return llvm.Library(llvm.build_object(text, Processor.host().baseline), ["f"])


@pytest.mark.parametrize(
    ("name", "register", "vector_bytes", "has_fma"),
    [
        ("x86-64-v2", "xmm", 16, False),
        ("AVX2", "ymm", 32, True),
        ("avx512", "zmm", 64, True),
        ("aarch64", ".4s", 16, True),
    ],
)
def test_a_named_target_uses_its_whole_vectors(name, register, vector_bytes, has_fma):
    target = CpuBackend().target(name)
    processor = Processor.of(target)
    assert (processor.vector_bytes, "fma" in target.operations) == (vector_bytes, has_fma)
    products = [line for line in llvm.assembly(_SQUARE, processor).splitlines() if "mul" in line]
    assert len(products) == 64 // vector_bytes
    assert all(register in line for line in products)


def test_an_unknown_target_lists_the_choices():
    with pytest.raises(ab.UnsupportedError, match="x86-64-v3"):
        CpuBackend().target("z80")


@pytest.fixture
def avx2_host(monkeypatch):
    features = tuple(Processor.named("avx2").features.split(","))
    monkeypatch.setattr(llvm, "host", lambda: ("x86_64-unknown-linux-gnu", "haswell", features))


@pytest.mark.usefixtures("avx2_host")
@pytest.mark.parametrize(("name", "arch"), [("", "haswell"), ("avx2", "x86-64-v3"), (" CPU:x86-64-v2", "x86-64-v2")])
def test_the_device_runs_at_the_chosen_level(monkeypatch, name, arch):
    monkeypatch.setenv("ANABRANCH_CPU_ARCH", name)
    (device,) = CpuBackend().devices()
    assert device.target.arch == arch
    assert device.target == CpuBackend().target(arch)


@pytest.mark.usefixtures("avx2_host")
@pytest.mark.parametrize(("name", "reason"), [("avx512", "lacks avx512"), ("aarch64", "is x86_64"), ("z80", "not one")])
def test_a_level_that_the_host_cannot_run_is_refused(monkeypatch, name, reason):
    monkeypatch.setenv("ANABRANCH_CPU_ARCH", name)
    with pytest.raises(ab.BackendUnavailableError, match=reason):
        CpuBackend().devices()


def test_passes_run_only_when_asked_for():
    text = "define i64 @f(i64 %x) {\n  %y = mul i64 %x, 8\n  ret i64 %y\n}"
    assert "mul" in llvm.optimised(text, Processor.host())
    assert "shl" in llvm.optimised(text, Processor.host(), lambda passes: passes.add_instruction_combine_pass())


def test_threads_build_and_load_at_once_and_code_reaches_libm():
    with ThreadPoolExecutor(4) as threads:
        libraries = list(threads.map(lambda constant: library(constant=constant), range(300)))
    gc.collect()
    signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    assert [signature(loaded["f"])(0.5) for loaded in libraries] == list(range(300))


@pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")
def test_code_is_unloaded_when_it_is_collected():
    def executable_bytes():
        with open("/proc/self/maps") as maps:
            spans = [line.split()[0].split("-") for line in maps if line.split()[1] == "r-xp"]
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    library()
    gc.collect()
    before = executable_bytes()
    loaded = library()
    assert executable_bytes() > before
    del loaded
    assert executable_bytes() == before


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: llvm.build_object("nonsense", Processor.host()),
        lambda: llvm.build_object("define i64 @f() {\n  %x = add i64 %x, 1\n  ret i64 %x\n}", Processor.host()),
        lambda: llvm.Library(b"nonsense", ["f"]),
        lambda: library(callee="no_such_function"),
    ],
)
def test_bad_code_is_a_compile_error(attempt):
    with pytest.raises(ab.CompileError):
        attempt()


@pytest.mark.parametrize("name", ["x86-64-v2", "aarch64"])
def test_the_native_driver_builds_for_each_family_and_system(monkeypatch, name):
    processor = Processor.named(name).baseline
    assert llvm.build_object(native.source(processor), processor, quick=True)
    monkeypatch.setattr(system, "NATIVE_CALLS", system._COMMON_CALLS + system._CLOCK_SINCE_3_13 + system._OTHER_CALLS)
    assert llvm.build_object(native.source(processor), processor, quick=True)


def test_code_for_windows_assumes_nothing_of_the_distance_to_its_constants():
    processor = Processor.named("x86-64-v2")._replace(triple="x86_64-pc-windows-msvc-elf")
    text = _CALL.format(callee="cos", constant=3)
    assert "(%rip)" in llvm.assembly(text, Processor.named("x86-64-v2")._replace(triple="x86_64-unknown-linux-gnu"))
    assert "(%rip)" not in llvm.assembly(text, processor)
    assert llvm.build_object(text, processor).startswith(b"\x7fELF")


def test_finding_the_plugin_loads_no_llvm():
    run_cleanly("""
        code = "import anabranch_cpu, sys; anabranch_cpu.anabranch_backends(); sys.exit('llvmlite' in sys.modules)"
        subprocess.run([sys.executable, "-c", code], check=True)
    """)
