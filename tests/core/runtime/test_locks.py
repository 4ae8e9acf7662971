"""No signal can leave a lock of the library's held."""

import re
import signal
import threading
from pathlib import Path

import pytest

from anabranch.spi import interrupt_safe, locks

PROJECT = Path(__file__).parents[3]


def keep_taking(lock):
    while True:
        with lock:
            pass


def keep_taking_by_hand(lock):
    """Only the owner of an RLock can release it, so this needs no record of whether it was taken."""
    while True:
        try:
            lock.acquire()
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass


def is_free(lock):
    found = []
    thread = threading.Thread(target=lambda: found.append(lock.acquire(blocking=False)))
    thread.start()
    thread.join()
    return found[0]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
@pytest.mark.parametrize(
    ("kind", "take"),
    [(threading.Lock, keep_taking), (threading.RLock, keep_taking), (threading.RLock, keep_taking_by_hand)],
)
@pytest.mark.parametrize("wrap", [interrupt_safe, locks._Guarded])
def test_a_signal_at_any_moment_leaves_the_lock_free(kind, take, wrap):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(200):
            lock = wrap(kind())
            with lock:
                assert not is_free(lock)
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_REAL, 2e-4)
                take(lock)
            assert is_free(lock)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_every_lock_of_the_source_is_made_safe():
    sources = [path for folder in ("core", "backends", "plugins") for path in (PROJECT / folder).rglob("*.py")]
    bare = re.compile(r"(?<!interrupt_safe\()threading\.R?Lock\(\)")
    found = [path for path in sources if bare.search(path.read_text("utf-8"))]
    # That one is for importlib, and the rules are not interrupted to go on.
    assert [path.name for path in found if "anabranch_conformance" not in path.parts] == ["unfinished_imports.py"]
