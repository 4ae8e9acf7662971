import numpy as np
import pytest

import anabranch as ab
from anabranch import frontend


def modular(modulus):
    def change(new):
        nonlocal modulus
        modulus = new

    return lambda a, b: (a + b) % modulus, change


def test_a_lambda_in_a_loop_is_translated_once(device, monkeypatch):
    x, translations, translate = ab.asarray(np.int32([1, 2, 3])), [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *args: translations.append(1) or translate(*args))
    for number in range(3):
        translations.clear()
        assert ab.algorithms.reduce(lambda a, b: a * b, x, 1).item() == 6
        assert ab.algorithms.scan(modular(10**3 + 1)[0], x).numpy().tolist() == [1, 3, 6]
        assert not (number and translations)


def test_closures_of_one_function_keep_their_own_values(device):
    x, (first, change) = ab.asarray(np.int32([1, 2, 3])), modular(4)
    assert [ab.algorithms.reduce(fn, x, 0).item() for fn in (first, modular(5)[0])] == [2, 1]
    change(7)
    assert [ab.algorithms.reduce(fn, x, 0).item() for fn in (modular(4)[0], first)] == [2, 6]


@pytest.mark.needs("small-ints")
def test_a_count_that_out_cannot_hold_is_a_fault(device):
    labels = ab.asarray(np.arange(600, dtype=np.int32) % 3)
    assert ab.algorithms.bincount(labels, out=ab.empty(3, ab.uint8)).numpy().tolist() == [200] * 3
    ab.algorithms.bincount(labels, out=ab.empty(3, ab.int8))
    with pytest.raises(ab.KernelError, match="200 times, but out holds at most 127"):
        ab.synchronize()
