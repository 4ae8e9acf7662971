import asyncio

import numpy as np
import pytest
from example_rig import load
from scipy.ndimage import gaussian_filter

example = load("service")
LIMIT = 1 << 17
IMAGES = [np.random.default_rng(seed).random((40 + 3 * seed, 90 - seed)) for seed in range(12)]


@pytest.fixture
def service(device):
    service = example.Service(LIMIT)
    yield service
    service.context.synchronize()
    assert (service.promised, service.context.memory().in_use) == (0, 0)
    assert service.context.memory().peak <= LIMIT
    service.context.close()


def ask(service, *requests):
    async def all_at_once():
        return await asyncio.gather(*(service.handle(*request) for request in requests), return_exceptions=True)

    return asyncio.run(all_at_once())


def check(answer, image, sigma):
    assert np.abs(answer - gaussian_filter(image, sigma, mode="nearest")).max() < 1e-5


def test_more_requests_than_fit_at_once_all_match_scipy(service):
    assert sum(8 * image.size for image in IMAGES) > 3 * LIMIT
    requests = [(image, 0.5 + number / 4, None) for number, image in enumerate(IMAGES)]
    for answer, (image, sigma, _) in zip(ask(service, *requests), requests, strict=True):
        check(answer, image, sigma)


def test_a_request_that_fails_harms_no_other(service):
    image, huge = IMAGES[0], np.zeros((200, 100))
    requests = (image, 1.0, None), (image, 1.0, 0.01), (huge, 1.0, None), (image[0], 1.0, None), (image, 2.0, None)

    async def while_busy():
        async with service.turn(LIMIT):
            tasks = [asyncio.create_task(service.handle(*request)) for request in requests]
            await asyncio.wait(tasks[1:4])
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, late, large, bad, last = asyncio.run(while_busy())
    assert [type(each) for each in (late, large, bad)] == [TimeoutError, MemoryError, ValueError]
    check(first, image, 1.0)
    check(last, image, 2.0)


def test_requests_that_fill_the_limit_exactly_are_served(service):
    images = [np.ones((1, size)) for size in (LIMIT // 8, 5461, 5461, 5462, 1, 16_000, 129, 255)]
    for answer, image in zip(ask(service, *((image, 0.3, None) for image in images)), images, strict=True):
        check(answer, image, 0.3)


@pytest.mark.parametrize("turns", range(1, 6))
def test_cancelling_at_any_point_leaks_nothing(service, turns):
    async def cancel():
        tasks = [asyncio.create_task(service.handle(image, 1.0, None)) for image in IMAGES[:6]]
        for task in tasks[:-1]:
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
        return (await asyncio.gather(*tasks, return_exceptions=True))[-1]

    check(asyncio.run(cancel()), IMAGES[5], 1.0)
