"""Fills and copies where indices are very large, or where the device has no 64-bit integers."""

import dataclasses

import numpy as np

import anabranch as ab
from anabranch import ir, spi
from anabranch.runtime.discovery.device_state import DeviceState


def test_elements_past_the_narrow_limit(cpu):
    """Only a few pages are touched, so this needs address space and hardly any memory."""
    huge = ab.empty(2 * ir.NARROW_LIMIT + 64, ab.uint8)
    huge[:64] = huge[-64:] = 0
    huge[-64::2] = 7
    huge[1 :: 2 * ir.NARROW_LIMIT] = [1, 2]
    assert huge[-64:-60].numpy().tolist() == [7, 2, 7, 0]
    assert huge[3::-1].numpy().tolist() == [0, 0, 1, 0]
    assert huge[-63 :: -2 * ir.NARROW_LIMIT].numpy().tolist() == [2, 1]


def test_a_device_with_only_32_bit_integers():
    sim = ab.device("sim")
    target = dataclasses.replace(sim._state.target, capabilities=frozenset())
    with ab.Device(
        DeviceState(sim._state.backend, 0, spi.DeviceInfo(name="narrow", kind="gpu", target=target))
    ) as device:
        host = np.arange(360, dtype=np.float32).reshape(3, 2, 3, 20)
        a = ab.asarray(host)
        a[1, ::-1] = host[1, ::-1] = -1
        assert (a.T[::-1, 1:].numpy() == host.T[::-1, 1:]).all()
    device.context.close()
