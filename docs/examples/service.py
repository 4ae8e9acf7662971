"""An asyncio service that blurs images for many clients at once, within a deadline and a memory limit.

    python service.py [--requests N] [--timeout SECONDS] [--memory MIB] [--output FILE] [--device SPEC]

The clients are tasks of the same process. Each request has a scope, and so a stream: its copies overlap the kernels of
the others, and its arrays are released however it ends.
"""

import asyncio
import math
import time
from collections import Counter
from contextlib import asynccontextmanager

import numpy as np
from common import Parser

import anabranch as ab

COLOURS = {"served": "tab:green", "timed out": "tab:orange", "too large": "tab:red"}


@ab.kernel(float_type=ab.float32)
def blur(image, out, sigma, down: ab.Const[bool]):
    """A Gaussian along one axis. Past an edge, the edge's pixels repeat."""
    i, j = ab.index()
    height, width = image.shape
    radius = int(4 * sigma + 0.5)
    total = weights = 0.0
    for k in range(-radius, radius + 1):
        weight = math.exp(-0.5 * (k / sigma) ** 2)
        y, x = (min(max(i + k, 0), height - 1), j) if down else (i, min(max(j + k, 0), width - 1))
        total += weight * image[y, x]
        weights += weight
    out[i, j] = total / weights


class Service:
    def __init__(self, memory_limit):
        self.context = ab.Context(memory_limit=memory_limit)
        self.promised = 0
        self.freed = asyncio.Event()
        # A first launch compiles, which would hold up the event loop.
        pixels, across = (ab.zeros((64, 64), ab.float32, device=self.context) for _ in range(2))
        for down in (False, True):
            blur[64, 64](pixels, across, 1.0, down)
        self.context.synchronize()

    async def handle(self, image, sigma, timeout):
        """The blurred image. Raises TimeoutError, or MemoryError if the image could never fit."""
        if image.ndim != 2 or not 0.1 <= sigma <= 100:
            raise ValueError("a request is a grey image, and a sigma from 0.1 to 100")
        size = 2 * math.ceil(4 * image.size / 256) * 256  # Under a limit, the pool counts in 256 bytes.
        async with asyncio.timeout(timeout), self.turn(size), ab.scope(self.context):
            pixels, across = ab.empty(image.shape, ab.float32), ab.empty(image.shape, ab.float32)
            host = ab.pinned(image.shape, ab.float32)
            host[...] = image
            ab.copy(pixels, host)
            blur[image.shape](pixels, across, sigma, down=False)
            blur[image.shape](across, pixels, sigma, down=True)
            await ab.copy(host, pixels)
            return host

    @asynccontextmanager
    async def turn(self, size):
        """Wait until the other requests leave this many bytes, so that a busy moment delays and does not fail."""
        if size > self.context.memory_limit:
            raise MemoryError(f"the request needs {size} bytes, and the limit is {self.context.memory_limit}")
        while self.promised + size > self.context.memory_limit:
            await self.freed.wait()
        self.promised += size
        try:
            yield
        finally:
            self.promised -= size
            self.freed.set()
            self.freed.clear()


async def client(service, image, sigma, timeout, delay):
    """How the request ended, when it began and ended, and the answer."""
    await asyncio.sleep(delay)
    start, answer = time.perf_counter(), None
    try:
        outcome, answer = "served", await service.handle(image, sigma, timeout)
    except TimeoutError:
        outcome = "timed out"
    except MemoryError:
        outcome = "too large"
    return outcome, start, time.perf_counter(), answer


async def crowd(service, count, timeout):
    """Most clients send a modest image. A few send a huge one, and a few will hardly wait."""
    random, clients = np.random.default_rng(0), []
    scene = np.kron(random.random((64, 64), np.float32), np.ones((64, 64), np.float32))
    for number in range(count):
        height, width = scene.shape if number % 50 == 25 else random.integers(200, 1000, 2)
        patience = timeout / 1000 if number % 20 == 10 else timeout
        clients.append(client(service, scene[:height, :width], random.uniform(2, 12), patience, number / 1000))
    return await asyncio.gather(*clients)


def main(arguments=None):
    parser = Parser("service", __doc__)
    parser.add_number("--requests", 100, 1, 2000, "which arrive a millisecond apart")
    parser.add_number("--timeout", 5.0, 0.001, 3600, "for a request, in seconds")
    parser.add_number("--memory", 32, 1, 2**20, "the limit on the device, in MiB")
    options = parser.parse_args(arguments)
    with parser.running(options) as (left, right):
        service = Service(options.memory << 20)
        results = asyncio.run(crowd(service, options.requests, options.timeout))
        outcomes, starts, ends, answers = zip(*results, strict=True)
        counts, peak = Counter(outcomes), service.context.memory().peak / 2**20
        service.context.close()
        print(", ".join(f"{counts[each]} {each}" for each in COLOURS) + f"; at most {peak:.1f} MiB in use.")
        if not counts["served"]:
            raise ValueError("no request was served; raise --timeout or --memory")
        starts, ends = np.subtract((starts, ends), min(starts))
        for outcome, colour in COLOURS.items():
            (rows,) = np.nonzero(np.equal(outcomes, outcome))
            left.hlines(rows, starts[rows], ends[rows], colour)
            left.plot(ends[rows], rows, ".", color=colour, label=outcome)
        left.set(title="From arrival to answer", xlabel="seconds", ylabel="request")
        left.legend()
        right.imshow(answers[outcomes.index("served")], "gray")
        right.set(title="The first answer")


if __name__ == "__main__":
    main()
