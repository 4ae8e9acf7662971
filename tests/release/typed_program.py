"""A user's program, with every annotation. It must run, and pass `mypy --strict`.

Each `type: ignore` is a mistake that mypy must find, since it reports those that are not needed.
"""

import asyncio
import math
from pathlib import Path
from typing import NamedTuple, assert_type

import numpy as np
import numpy.typing as npt

import anabranch as ab


class Point(NamedTuple):
    x: float
    y: float


def length(point: Point) -> float:
    return math.hypot(point.x, point.y)


def store_total(values: ab.Array[ab.float32], out: ab.Array[ab.float32], at: int) -> None:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    out[at] = total


@ab.kernel
def saxpy(a: ab.float32, x: ab.In[ab.float32], y: ab.Array[ab.float32]) -> None:
    i = ab.index()
    y[i] = a * x[i] + y[i]


@ab.kernel(math="fast", float_type=ab.float32)
def blur(image: ab.Array[ab.float32], out: ab.Array[ab.float32], radius: ab.Const[int], centre: Point) -> None:
    i, j = ab.index()
    height, width = image.shape
    for k in range(-radius, radius + 1):
        if 0 <= j + k < width and image[0, 0] >= 0:
            out[i, j] += np.sqrt(image[i][j + k]) / height
    out[i, j] = image.dtype.type(max(out[i, j], length(centre))) + ab.random.uniform(7, i, j)


@ab.kernel(group=4, tune=[{"group": 4}])
def totals(x: ab.Array[ab.float32], out: ab.Array[ab.float32], count: ab.Array[ab.int32]) -> None:
    tile = ab.shared(4, ab.float32)
    tile[ab.local_index()] = ab.group_max(x[ab.index()])
    ab.barrier()
    if ab.local_index() == 0:
        store_total(tile, out, ab.group_index())
        ab.atomic_add(count, 0, 1)


def doubled(x: ab.Array[ab.float32]) -> ab.Array[ab.float32]:
    y = x.copy()
    saxpy[x.shape](1.0, x, y)
    return y


def arrays() -> npt.NDArray[np.float32]:
    image = ab.asarray(np.ones((4, 8), np.float32))
    out = ab.zeros_like(image)
    blur[image.shape](image, out, 1, Point(3, 4))
    count = ab.zeros(1, ab.int32)
    totals.cover(8)(out.reshape(-1)[:8], ab.empty(2, ab.float32), count)
    assert count.item() == 2
    assert ab.algorithms.sum(image, axis=0).shape == (8,)
    host = ab.pinned(out.shape, out.dtype)
    ab.copy(host, out).synchronize(timeout=60)
    return out.T[::2].numpy()


def keep_one(scope: ab.Scope, x: ab.Array[ab.float32]) -> ab.Array[ab.float32]:
    task: ab.Task[ab.Array[ab.float32]] = scope.spawn(doubled, x)
    result = scope.keep(task.result())
    assert_type(result[1:], ab.Array[ab.float32])
    assert_type(result.scope, ab.Scope | None)
    return result


async def concurrently(x: ab.Array[ab.float32]) -> float:
    async with ab.scope() as scope:
        y = await scope.spawn(doubled, x)
        await scope.stream.record()
        return float(y[0])


def ordering(context: ab.Context) -> None:
    x = ab.ones(4, ab.float32, device=context)
    with ab.Stream(context, priority=1) as stream, ab.scope() as scope:
        y = keep_one(scope, x)
        stream.wait(ab.Event(context).record())
    with ab.flow(context, run=False) as flow:
        saxpy[4](1.0, x, y)
    flow.replay(times=2)
    assert (y.numpy().tolist(), asyncio.run(concurrently(x))) == ([4] * 4, 2)
    lines: list[int] = []
    try:
        saxpy[5](1.0, x, y)
        context.synchronize()
    except ab.KernelError as error:
        lines.append(error.location.lineno if error.location else 0)
    assert min(lines) > 0
    assert_type(context.memory().in_use, int)


def shipping(path: Path) -> None:
    module = ab.Module("mine")
    assert_type(module.add(saxpy), ab.Kernel)
    x = ab.ones(4, ab.float32)
    compiled: ab.CompiledKernel = saxpy[4].compile(2.0, x, x)
    module.export(path, compiled=[compiled])
    ab.load_module(path)["saxpy"][4](2.0, x, x)
    assert x.numpy().tolist() == [3] * 4


def mistakes(x: ab.Array[ab.float32], scope: ab.Scope) -> None:
    ab.kernel(math="quick")  # type: ignore[call-overload]
    ab.set_stream_policy("per-core")  # type: ignore[arg-type]
    ab.zeros(4, device=0)  # type: ignore[arg-type]
    ab.sync()  # type: ignore[attr-defined]
    scope.spawn(doubled, "x")  # type: ignore[call-overload]
    saxpy[2.5]  # type: ignore[index]
    x + x  # type: ignore[operator]


def main(folder: Path) -> None:
    with ab.Context("sim") as context:
        assert arrays().shape == (4, 4)
        ordering(context)
        shipping(folder / "mine.abm")
