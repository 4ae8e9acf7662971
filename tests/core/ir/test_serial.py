import contextlib
import json

import pytest
from ir_samples import everything

from anabranch import ir


def test_a_kernel_comes_back_whole():
    kernel = everything()
    text = ir.to_json(kernel)
    loaded = ir.from_json(text.encode())
    assert ir.to_text(loaded, debug=True) == ir.to_text(kernel, debug=True)
    assert ir.to_json(loaded) == text == ir.to_json(everything())
    assert (loaded.abi, loaded.sites, loaded.field_offsets) == (kernel.abi, kernel.sites, kernel.field_offsets)
    assert loaded.faults is loaded.buffers[-1]
    assert loaded.fault_offset is loaded.fields[-1]
    assert [value.bounds for value in loaded.group_index] == [value.bounds for value in kernel.group_index]


def test_the_smallest_kernel_comes_back():
    loaded = ir.from_json(ir.to_json(ir.KernelBuilder("nothing", 1).finish()))
    assert (loaded.group, loaded.faults, loaded.fault_offset, loaded.body.statements) == (None, None, None, [])


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", b"\xff", "[" * 100_000], ids=range(6))
def test_other_text_is_refused(text):
    with pytest.raises(ir.MalformedKernelError):
        ir.from_json(text)


def test_a_newer_version_is_refused():
    document = json.loads(ir.to_json(everything())) | {"version": ir.VERSION + 1}
    with pytest.raises(ir.MalformedKernelError, match=f"version {ir.VERSION} or older"):
        ir.from_json(json.dumps(document))


def test_what_is_loaded_is_verified():
    with pytest.raises(ir.MalformedKernelError, match="does not take"):
        ir.from_json(ir.to_json(everything()).replace('"opcode":"neg"', '"opcode":"popcount"'))


def test_damage_anywhere_raises_nothing_but_the_one_error():
    document = json.loads(ir.to_json(everything()))
    pending, tried, accepted = [document], 0, 0
    while pending:
        holder = pending.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            sound = holder[key]
            for holder[key] in (None, "x", 10**6):
                tried += 1
                with contextlib.suppress(ir.MalformedKernelError):
                    ir.from_json(json.dumps(document))
                    accepted += 1
            holder[key] = sound
            if isinstance(sound, dict | list):
                pending.append(sound)
    assert accepted < tried / 3
