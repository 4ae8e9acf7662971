"""torch.compile in a program that loaded PyTorch's compiler before this library. test_frameworks.py runs this."""

import importlib

import torch
from torch._dynamo import convert_frame

ab = importlib.import_module("anabranch")


@ab.kernel
def increment(a):
    a[ab.index()] += 1


@torch.compile(backend="eager")
def launches(x):
    y = x + 1
    increment[len(y)](y)
    return y * 2


with ab.device("sim"):
    assert launches(torch.zeros(2)).tolist() == [4, 4]
assert "<anabranch launcher>" not in {reference().co_filename for reference in convert_frame.input_codes.seen}
