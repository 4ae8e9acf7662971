"""Names and messages from a kernel are data: never code in generated source, nor commands to a terminal."""

import numpy as np
import pytest

import anabranch as ab

AWKWARD = ['*/ boom(); /* "', "a\nb\\", "%s %n {0} {} $x", "??/\r#error no", "\x1b[2J\x07\x9b", "größe \u202e\0"]
RESERVED = "half local new größe 变量 main kernel float4 __global ptr fn var self _ __ int32 NULL v1 buffer0"


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_as_a_name_and_a_message(device, text):
    source = f"def k(x):\n    i = ab.index()\n    x[i] = (1, 2, 3)[i]\n    assert i < 2, {text!r}  # \x1b[0m */"
    function = ab.kernel_from_source(source).__wrapped__
    function.__name__ = function.__qualname__ = text
    kernel, x = ab.kernel(function), np.zeros(3, np.int32)
    kernel[2](x)
    assert x.tolist() == [1, 2, 0]
    with pytest.raises(ab.KernelError) as caught:
        kernel[3](x)
    assert text in caught.value.message
    assert all(character.isprintable() or character == "\n" for character in str(caught.value))


def test_names_that_a_target_reserves_or_cannot_spell(device):
    names = RESERVED.split()
    lines = [f"{name} = ab.private(2, np.int32); {name}[x[0]] = {number}" for number, name in enumerate(names)]
    lines.append(f"x[1] = {' + '.join(f'{name}[x[0]]' for name in names)} + register")
    kernel = ab.kernel_from_source("def switch(x, register):\n    " + "\n    ".join(lines))
    kernel[1](x := np.ones(2, np.int32), 1000)
    assert x[1] == 1000 + sum(range(len(names)))
