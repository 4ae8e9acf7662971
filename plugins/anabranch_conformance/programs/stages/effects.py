"""Stages that do more than a body's stores: they print, or have native source."""

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix
from anabranch_conformance.programs.stages.declaring import GATHER, READ, SCATTER, UPDATE, stage

_NATIVE_BLUR = """
kernel void native_blur(global const int *x, global int *out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = (x[max(i - 1, 0)] >> 1) ^ x[min(i + 2, n - 1)];
}"""

_NATIVE_UPDATE = """
kernel void native_update(global const float *x, global float *acc, int n) {
    int i = get_global_id(0);
    if (i < n) acc[i] = 0.5f * acc[i] - 0.25f * x[i];
}"""


@stage(shown="any_item()", k="among(0, 99)")
def show(x, shown, k):
    if ab.index() == shown:
        print(k, shown, digit(x[shown]))


@stage(grid="1", x=GATHER, shown="0", k="among(0, 99)")
def announce(x, shown, k):
    print("at step", k)


@stage(shown="any_item()")
def show_and_store(x, out, shown):
    i = ab.index()
    out[i] = mix(x[i], 9)
    if i == shown:
        print("stored", digit(out[i]))


@stage("n", x=GATHER(dtypes=("int32",)), out=SCATTER(dtypes=("int32",)), options={"native": {"opencl": _NATIVE_BLUR}})
def native_blur(x: ab.In[ab.int32], out: ab.Array[ab.int32], n: ab.int32):
    i = ab.index()
    out[i] = (x[max(i - 1, 0)] >> 1) ^ x[min(i + 2, n - 1)]


@stage(
    "n",
    x=READ(dtypes=("float32",)),
    acc=UPDATE(dtypes=("float32",)),
    options={"native": {"opencl": _NATIVE_UPDATE}},
)
def native_update(x: ab.In[ab.float32], acc: ab.Array[ab.float32], n: ab.int32):
    i = ab.index()
    acc[i] = 0.5 * acc[i] - 0.25 * x[i]
