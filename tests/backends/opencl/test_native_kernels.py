"""What is OpenCL's own about native source."""

import needs
import numpy as np
import pytest

import anabranch as ab

F = np.float32


@pytest.fixture(autouse=True)
def _opencl():
    with needs.device("opencl"):
        yield


def put(out, value: ab.float32): ...


def made(source, function=put, group=None, **details):
    return ab.kernel(function, native={"opencl": ab.Native(source, **details)}, group=group)


@pytest.mark.parametrize(
    ("parameters", "details", "words"),
    [
        ("global int *out, float value", {}, r"out is an array of float32, but put takes it as `global int\* out`"),
        ("global float *out, double value", {}, "value is a scalar of float32"),
        ("float value, global float *out", {}, "out is an array"),
        ("global float *out", {}, "takes 1 parameters, but a launch passes 2"),
        ("global float *out, float value, local float *spare", {}, "shared_bytes"),
        ("global float *out, float value", {"shared_bytes": 8}, "shared_bytes"),
    ],
)
def test_a_signature_that_differs_is_refused_at_its_line(parameters, details, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        made(f"// put(\n\nkernel void put({parameters}) {{}}", **details)[1](ab.zeros(1, F), 1)
    assert (caught.value.code, caught.value.location.lineno) == ("native-signature", 3)


@pytest.mark.parametrize(
    ("source", "details", "words"),
    [
        ("void put(global float *out, float value) {}", {}, "declare it `kernel void`"),
        ("kernel void other(void) {}", {}, "it has other"),
        ("", {}, "no kernel named put"),
        ("", {"options": ["-no-such-option"]}, "no-such-option"),
        ('#include "absent.h"', {}, "absent.h"),
    ],
)
def test_other_mistakes_are_named(source, details, words):
    with pytest.raises(ab.CompileError, match=words):
        made(source, **details)[1](ab.zeros(1, F), 1)


def test_typedefs_vectors_constant_memory_flags_and_library_headers(tmp_path):
    def scale(x: ab.In[ab.float32], out, on: bool, by: float): ...

    (tmp_path / "a folder").mkdir()
    (tmp_path / "a folder/real.h").write_text("typedef double real;")
    source = """#include <real.h>
    kernel void scale(constant float *x, global float4 *const restrict out, int on, real by) {
        if (on) out[get_global_id(0)] = vload4(get_global_id(0), x) * (float)by;
    }"""
    out = ab.zeros(12, F)
    made(source, scale, 1, options=[f"-I{tmp_path}/a folder"])[2](ab.arange(9, dtype=F)[1:], out[4:], True, 2)
    assert out.numpy().tolist() == [0] * 4 + list(range(2, 18, 2))


def test_a_kernel_may_have_no_parameters():
    def idle(): ...

    assert "ab_wrapper" in made("kernel void idle(void) {}", idle)[1].compile().source
    made("kernel void idle(void) {}", idle)[1]()
    ab.synchronize()


LOCAL = """
kernel __attribute__((reqd_work_group_size(8, 1, 1))) void put(global float out[], float value);
kernel __attribute__((reqd_work_group_size(8, 1, 1))) void put(
    global float out[],  // where (all of) it goes,
#if 1
    const float value
#else
    int other, int more
#endif
) {
    local volatile float seen[8];
    seen[get_local_id(0)] = get_group_id(0);
    for (int turn = 0; turn < 50; turn++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        seen[(get_local_id(0) + turn) % 8] += value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = seen[0] + __LINE__;
}
"""


def test_local_variables_belong_to_one_group_and_a_required_group_is_used():
    out = ab.zeros(8 * 20_000 + 1, F)
    made(LOCAL)[out.size - 3](out[1:], 2)
    np.testing.assert_array_equal(out.numpy()[1:], np.arange(20_000).repeat(8) + 100 + 18)
    with pytest.raises(ab.UnsupportedError, match=r"requires groups of \(1, 1, 8\)"):
        made(LOCAL, group=4)[8](out, 2)


def test_local_variables_that_the_driver_would_share_are_refused():
    source = """
    #define HEADING(name) kernel void name(global float *out, float value)
    HEADING(put) { local volatile float seen[2]; seen[get_local_id(0)] = value; *out = seen[0]; }
    """
    with pytest.raises(ab.CompileError, match="macro"):
        made(source)[1](ab.zeros(1, F), 1)


def test_a_partial_group_is_for_native_source_only():
    @ab.kernel(group=4, native={"opencl": "kernel void ones(global float *x) { x[get_global_id(0)] = 1; }"})
    def ones(x):
        x[ab.index()] = 2

    here, there = ab.zeros(8, F), ab.zeros(8, F, device="cpu")
    ones[5](here)
    ones[8](there)
    assert (here.numpy().sum(), there.numpy().sum()) == (8, 16)
    with pytest.raises(ab.LaunchError, match="whole groups"):
        ones[5](there)
