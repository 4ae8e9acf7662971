import gc
import signal

import pytest


def pytest_configure(config):
    """Hypothesis asks the collector who holds its generator, and cannot see a holder that is frozen."""
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed")


def pytest_collection_finish():
    """Hide the collected tests from the garbage collector. Many tests call it, and each call would visit them all."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored, and the tests that send it would then wait for nothing."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)
