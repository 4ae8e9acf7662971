"""A driver that runs another kernel's code gets the blame."""

import pytest
from runtime_rig import PlainDriver, make_device, numbers

import anabranch as ab


class CachingByName(PlainDriver):
    def __init__(self):
        super().__init__()
        self.cache = {}

    def load(self, binary, abi):
        return self.cache.setdefault(abi.name, super().load(binary, abi))


class CachingCodeByName(CachingByName):
    """Each program is a new object, so only what it does gives it away."""

    def load(self, binary, abi):
        return PlainDriver.load(self, self.cache.setdefault(abi.name, binary), abi)


def namesakes():
    return [
        ab.kernel_from_source(f"def check(a):\n    i = ab.index()\n    {body}\n    a[i] = 0")
        for body in ("assert a[i] < 99; assert a[i] != 77; assert a[i] != 5", "pass")
    ]


@pytest.mark.parametrize(("driver", "error"), [(CachingByName, ab.CompileError), (CachingCodeByName, ab.KernelError)])
def test_another_kernels_program_is_blamed_on_the_backend(driver, error):
    first, second = namesakes()
    with make_device(driver()) as device:
        first[4](numbers())
        ab.synchronize()
        with pytest.raises(error, match=driver.__name__) as caught:
            (second[8](numbers()), ab.synchronize())
        assert caught.value.code == "broken-backend"
    device.context.close()


def test_equal_kernels_may_share_a_program():
    with make_device(CachingByName()) as device:
        for kernel in [namesakes()[1], namesakes()[1]]:
            kernel[8](a := numbers())
            assert not a.numpy().any()
    device.context.close()
