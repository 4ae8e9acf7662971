"""Time group kernels on the cpu backend beside the same kernels hand-written in OpenCL C on PoCL, in one run.

python tests/benchmarks/groups.py
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from timing import Bars, medians
from workloads import F, M, uniform

import anabranch as ab

TILE = 16
GROUP = 256


@ab.kernel(group=(TILE, TILE))
def tiled_product(a, b, out):
    i, j = ab.index()
    row, column = ab.local_index()
    left = ab.shared((TILE, TILE), F)
    right = ab.shared((TILE, TILE), F)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        left[row, column] = a[i, start + column]
        right[row, column] = b[start + row, j]
        ab.barrier()
        for k in range(TILE):
            total += left[row, k] * right[k, column]
        ab.barrier()
    out[i, j] = total


@ab.kernel(group=GROUP)
def tree_sum(x, out):
    t = ab.local_index()
    partial = ab.shared(GROUP, F)
    partial[t] = x[ab.index()]
    ab.barrier()
    step = GROUP // 2
    while step > 0:
        if t < step:
            partial[t] += partial[t + step]
        ab.barrier()
        step //= 2
    if t == 0:
        out[ab.group_index()] = partial[0]


@ab.kernel(group=GROUP)
def group_sum(x, out):
    total = ab.group_sum(x[ab.index()])
    if ab.local_index() == 0:
        out[ab.group_index()] = total


@ab.kernel(group=GROUP)
def histogram(x, out):
    t = ab.local_index()
    counts = ab.shared(GROUP, ab.int32)
    counts[t] = 0
    ab.barrier()
    for k in range(ab.index(), x.shape[0], ab.grid_size()):
        ab.atomic_add(counts, x[k], 1)
    ab.barrier()
    ab.atomic_add(out, t, counts[t])


OPENCL_C = """
kernel void tiled_product(global const float *a, global const float *b, global float *out, int n) {
    int i = get_global_id(1), j = get_global_id(0), row = get_local_id(1), column = get_local_id(0);
    local float left[TILE][TILE], right[TILE][TILE];
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        left[row][column] = a[i * n + start + column];
        right[row][column] = b[(start + row) * n + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) total += left[row][k] * right[k][column];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i * n + j] = total;
}

kernel void tree_sum(global const float *x, global float *out, int n) {
    int t = get_local_id(0);
    local float partial[GROUP];
    partial[t] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = GROUP / 2; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) out[get_group_id(0)] = partial[0];
}

kernel void histogram(global const uchar *x, global int *out, int n) {
    int t = get_local_id(0);
    local int counts[GROUP];
    counts[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = get_global_id(0); k < n; k += get_global_size(0)) atomic_inc(&counts[x[k]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&out[t], counts[t]);
}
"""


class GroupWork(NamedTuple):
    """A group kernel, the name of its counterpart in `OPENCL_C`, its launch, and the right output."""

    kernel: Any
    rival: str
    grid: tuple[int, ...]
    inputs: tuple[np.ndarray, ...]
    expected: np.ndarray


def product_work() -> GroupWork:
    a, b = uniform((512, 512)), uniform((512, 512), seed=1)
    return GroupWork(tiled_product, "tiled_product", a.shape, (a, b), a @ b)


def sum_work(kernel: Any) -> GroupWork:
    x = uniform(4 * M)
    return GroupWork(kernel, "tree_sum", x.shape, (x,), x.reshape(-1, GROUP).sum(axis=1))


def histogram_work() -> GroupWork:
    x = uniform(4 * M, 0, GROUP, dtype=np.uint8)
    return GroupWork(histogram, "histogram", (256 * GROUP,), (x,), np.bincount(x).astype(np.int32))


GROUP_WORKLOADS: dict[str, Callable[[], GroupWork]] = {
    "tiled_product": product_work,
    "tree_sum": lambda: sum_work(tree_sum),
    "group_sum": lambda: sum_work(group_sum),
    "histogram": histogram_work,
}


def race(work: GroupWork, queue: cl.CommandQueue, program: cl.Program) -> dict[str, float]:
    """Seconds for PoCL and for the cpu backend, once both outputs are known to be right."""
    arrays = (*work.inputs, np.zeros_like(work.expected))
    on_device = [ab.asarray(array, device="cpu") for array in arrays]
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    rival, launch = cl.Kernel(program, work.rival), work.kernel[work.grid]
    rival.set_args(*buffers, np.int32(len(arrays[0])))
    group = (TILE, TILE) if len(work.grid) == 2 else (GROUP,)
    runs = {
        "pocl": lambda: cl.enqueue_nd_range_kernel(queue, rival, work.grid[::-1], group).wait(),
        "ours": lambda: (launch(*on_device), ab.synchronize("cpu")),
    }
    for run in runs.values():
        run()
    cl.enqueue_copy(queue, arrays[-1], buffers[-1])
    for got in (arrays[-1], on_device[-1].numpy()):
        np.testing.assert_allclose(got, work.expected, rtol=1e-5)
    return medians(runs)


def main() -> None:
    platform = next(platform for platform in cl.get_platforms() if "Portable Computing Language" in platform.name)
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    program = cl.Program(queue.context, OPENCL_C).build([f"-DTILE={TILE}", f"-DGROUP={GROUP}"])
    bars = Bars()
    for name, make in GROUP_WORKLOADS.items():
        seconds = race(make(), queue, program)
        row = "  ".join(f"{who} {value * 1e3:7.2f} ms" for who, value in seconds.items())
        bars.at_most(f"{name:14} {row}  time over PoCL's", seconds["ours"] / seconds["pocl"], 1)
    bars.exit()


if __name__ == "__main__":
    main()
