"""Sealed handles come back as they went in, and no other bytes are taken for one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anabranch.spi import HandleFormat

FORMAT = HandleFormat("q4s", "a test device")


@given(st.sampled_from(["array", "event"]), st.integers(-(2**63), 2**63 - 1), st.binary(min_size=4, max_size=4))
def test_the_fields_of_a_handle_come_back(kind, number, name):
    assert FORMAT.unpack(kind, FORMAT.pack(kind, number, name)) == (number, name)


def test_the_bytes_of_a_handle_are_fixed():
    assert FORMAT.pack("array", 1, b"name") == b"array\1\0\0\0\0\0\0\0name" + bytes.fromhex("f165c103")


def test_a_handle_that_is_cut_short_lengthened_damaged_or_of_the_other_kind_is_refused():
    handle = FORMAT.pack("array", 1, b"name")
    short = [handle[:length] for length in range(len(handle))]
    damaged = [(int.from_bytes(handle) ^ 1 << bit).to_bytes(len(handle)) for bit in range(8 * len(handle))]
    for wrong in (*short, *damaged, handle + b"\0", FORMAT.pack("event", 1, b"name")):
        with pytest.raises(ValueError, match="not the handle of an array on a test device"):
            FORMAT.unpack("array", wrong)
