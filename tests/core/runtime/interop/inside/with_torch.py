"""Kernels on PyTorch's tensors. test_frameworks.py runs this."""

import multiprocessing

import numpy as np
import pytest
import torch
from runtime_rig import PATIENCE, HostDriver, assign, increment, make_device

import anabranch as ab
from anabranch_conformance import assert_same


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    """One that uses a tensor's memory in place, and one that copies it."""
    with ab.device(request.param) as chosen:
        yield chosen


@ab.kernel(tune=[{"group": 1}, {"group": 2}])
def tuned_increment(a):
    a[ab.index()] += 1


def negated():
    return torch.tensor([1 + 2j, 3 + 4j]).conj().imag


UNWRITABLE = {
    "expanded": lambda: torch.full((1,), -2.0).expand(2),
    "negated": negated,
    "zero": lambda: torch._efficientzerotensor(2),
}


def launched(tensor):
    out = ab.empty(2, ab.float32)
    assign[2](out, tensor)
    return out


def assigned(tensor):
    out = ab.empty(2, ab.float32)
    out[...] = tensor
    return out


READERS = [launched, assigned, ab.asarray, ab.from_dlpack, ab.algorithms.sort, lambda tensor: ab.full(2, tensor)]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("kind", UNWRITABLE)
def test_a_tensor_is_read_as_pytorch_shows_it(device, kind, read):
    tensor = UNWRITABLE[kind]()
    assert sorted(read(tensor).numpy().tolist()) == sorted(tensor.clone().tolist())


@pytest.mark.parametrize("name", ["float16", "bfloat16", "complex64", "complex128"])
def test_halves_and_complex_numbers_go_both_ways(device, name):
    tensor = torch.tensor([1.5, 0, -2]).to(getattr(torch, name))[::2]
    increment[2](tensor)
    for ours in (ab.from_dlpack(tensor), ab.asarray(tensor), ab.full_like(tensor, tensor)):
        back = torch.from_dlpack(ours)
        assert (ours.dtype, back.dtype, back.tolist()) == (getattr(ab, name), tensor.dtype, [2.5, -1])


def test_a_lazy_conjugate_is_read_but_not_written(device):
    tensor, out = torch.tensor([1 + 2j, 3 + 4j]).conj(), np.zeros(2, np.complex64)
    assign[2](out, tensor)
    assert out.tolist() == ab.asarray(tensor).numpy().tolist() == [1 - 2j, 3 - 4j]
    with pytest.raises(ab.LaunchError, match="computes as they are read"):
        increment[2](tensor)


def test_a_layer_under_autocast(device):
    class Increment(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            increment[len(x)](result := x.clone())
            return result

        @staticmethod
        def backward(ctx, slope):
            return slope

    weights = torch.ones(2, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        result = Increment.apply(torch.nn.functional.linear(torch.ones(1, 3), weights)[0])
    result.sum().backward()
    assert (result.dtype, result.tolist(), weights.grad.sum()) == (torch.bfloat16, [4, 4], 6)


def test_a_lazy_sign_is_applied_after_the_work_that_is_pending():
    numbers = torch.tensor([1 + 2j, 3 + 4j])
    with make_device(HostDriver()):  # It runs nothing until it is waited for.
        increment[2](ab.from_dlpack(numbers.imag))
        assert launched(numbers.conj().imag).numpy().tolist() == [-3, -5]


@pytest.mark.parametrize("kind", UNWRITABLE)
def test_a_tensor_that_cannot_be_written_is_refused_and_its_clone_is_not(device, kind):
    tensor = UNWRITABLE[kind]()
    before = tensor.clone()
    increment[2](torch.zeros(2))
    with pytest.raises(ab.LaunchError, match=r"(?s)writes to a, which is .*tensor.*pass its \.clone\(\)"):
        increment[2](tensor)
    with pytest.raises(ValueError, match="read-only"):
        ab.from_dlpack(tensor)[...] = 0
    assert torch.equal(tensor, before)
    increment[2](clone := tensor.clone())
    assert torch.equal(clone, before + 1)


def test_an_axis_of_one_element_is_not_expanded(device):
    tensor = torch.zeros(2).as_strided((1, 2), (0, 1))
    increment[1, 2](tensor)
    assert tensor.tolist() == [[1, 1]]


def freed():
    tensor = torch.ones(4)[2:]
    tensor.untyped_storage().resize_(0)
    return tensor


ODD = {
    **UNWRITABLE,
    "part-of-zero": lambda: torch._efficientzerotensor(4)[2:],
    "strided": lambda: torch.arange(8.0)[3::3],
    "misaligned": lambda: torch.frombuffer(bytearray(range(12)), dtype=torch.float32, offset=1, count=2),
    "short": lambda: torch.ones(1),
    "freed": freed,
    "sparse": lambda: torch.ones(2).to_sparse(),
    "mkldnn": lambda: torch.ones(2).to_mkldnn(),
    "meta": lambda: torch.ones(2, device="meta"),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2)]),
    "with-gradient": lambda: torch.ones(2, requires_grad=True),
    "parameter": lambda: torch.nn.Parameter(torch.ones(2)),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("kind", ODD)
def test_the_launcher_of_plain_tensors_agrees_with_a_first_launch(kind, grad):
    def outcome(kernel, first):
        tensors = [ODD[kind](), torch.full((2,), 5.0)][:: 1 if first else -1]
        try:
            with torch.set_grad_enabled(grad):
                kernel[2](*tensors)
        except ab.Error as error:
            return error.code, error.message
        return tensors[0].tolist(), tensors[0]._version, tensors[1]._version

    with ab.device("cpu"):
        for first in (False, True):
            for warm in (torch.ones(2), torch.ones(4)[::2], torch.nn.Parameter(torch.ones(2), requires_grad=False)):
                assign[2](*[warm, torch.ones(2)][:: 1 if first else -1])
            assert outcome(assign, first) == outcome(assign.with_options(), first)


def test_plain_tensors_get_a_launcher_that_minds_conjugates_and_vmap(monkeypatch):
    with ab.device("cpu"):
        assign[1](out := torch.zeros(1, dtype=torch.complex64), source := torch.tensor([1 + 2j]))
        assign[1](out, source.conj())
        assert out.item() == 1 - 2j
        with pytest.raises(ab.Error):
            torch.vmap(lambda row: assign[1](out, row) or row)(source[None])
        monkeypatch.delattr(torch.Tensor, "__dlpack__")
        assign[1](out, source * 2)
        assert out.item() == 2 + 4j


def saved():
    """A loss, and a tensor that its gradient needs."""
    weights, factor = torch.ones(2, requires_grad=True), torch.full((2,), 3.0)
    return (weights * factor).sum(), factor


def replayed(tensor):
    """It is recorded before autograd saves anything."""
    array = ab.from_dlpack(tensor)
    with ab.flow(run=False) as flow:
        increment[2](array)
    return flow.replay


@pytest.mark.parametrize("kernel", [increment, tuned_increment])
def test_autograd_learns_of_a_write_at_every_launch(device, kernel):
    for _ in range(3):
        loss, factor = saved()
        kernel[2](factor.detach()[:])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_autograd_learns_of_a_write_by_a_launch_that_faults(device):
    loss, factor = saved()
    with pytest.raises(ab.KernelError):
        increment[3](factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_learns_of_a_write_to_memory_that_we_exported():
    with ab.device("cpu"):
        tensor = torch.from_dlpack(ab.ones(2, ab.float32))
        increment[2](tensor)
    assert tensor._version == 1


def test_autograd_learns_of_each_write_to_an_imported_tensor():
    with ab.device("cpu"):
        tensor = torch.zeros(2)
        array, replay = ab.from_dlpack(tensor), replayed(tensor)
        writes = [
            lambda: increment[2](array),
            lambda: array[1:].__setitem__(..., 5),
            lambda: ab.copy(array, ab.ones(2, ab.float32)),
            lambda: ab.algorithms.sort(array, out=array),
            replay,
        ]
        for write in writes * 2:
            version = tensor._version
            launched(array).numpy()
            assert tensor._version == version
            write()
            assert tensor._version > version


def test_reading_a_saved_tensor_is_no_write(device):
    loss, factor = saved()
    for read in READERS * 2:
        assert read(factor).numpy().tolist() == [3, 3]
    assert factor._version == 0
    loss.backward()


def test_a_tensor_of_inference_mode_can_be_written(device):
    with torch.inference_mode():
        increment[2](tensor := torch.zeros(2))
    assert tensor.tolist() == [1, 1]


@ab.kernel
def multiply(out, a, b):
    i = ab.index()
    out[i] = a[i] * b[i]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        multiply[len(x)](out := torch.empty_like(x), x, x)
        return out

    @staticmethod
    def backward(ctx, slope):
        (x,) = ctx.saved_tensors
        multiply[len(x)](out := torch.empty_like(x), 2 * x, slope)
        return out


def test_a_function_of_autograd_may_launch_on_its_tensors(device):
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    Square.apply(x).sum().backward()
    assert x.grad.tolist() == [2, 6]


@pytest.mark.parametrize("read", READERS)
def test_a_tensor_that_requires_a_gradient_needs_grad_mode_off(device, read):
    weights = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(BufferError, match=r"\.detach\(\).*torch\.no_grad\(\)") as caught:
        read(weights)
    assert caught.value.location.filename == __file__
    assert read(weights.detach()).numpy().tolist() == [1, 1]
    with torch.no_grad():
        increment[2](weights)
        assert read(weights).numpy().tolist() == [2, 2]
    assert (weights._version, ab.zeros_like(weights).shape) == (1, (2,))


def without_storage():
    tensor = torch.ones(4)
    view = tensor[2:]
    tensor.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "make", [lambda: torch.ones(2, device="meta"), lambda: torch.ones(2).to_sparse(), without_storage]
)
def test_a_tensor_with_no_plain_memory_is_refused(device, make, read):
    with pytest.raises(ab.UnsupportedError, match="cannot-share"):
        read(make())


def test_assert_same_compares_tensors_and_leaves_them_alone():
    @ab.kernel(float_type=ab.float32)
    def accumulate(pair):
        x, total = pair
        ab.atomic_add(total, 0, x[ab.index()])

    @ab.kernel
    def last_wins(out):
        ab.atomic_exchange(out, 0, ab.index())

    x, total = torch.ones(64), torch.zeros(1)
    assert_same(accumulate, 64, (x, total), devices=["cpu", "sim"])
    out = torch.zeros(1, dtype=torch.int32)
    with pytest.raises(AssertionError, match="argument 1 differs"):  # noqa: PT012
        for items in range(60, 64):  # sim's order is random, and may end as cpu's does.
            assert_same(last_wins, items, out, devices=["cpu", "sim"])
    assert (total.item(), out.item(), out._version) == (0, 0, 0)


def test_assert_same_keeps_the_overlap_of_a_tensor_and_an_array():
    @ab.kernel
    def echo(first, second):
        first[0] = 7
        assert second[0] == 7

    tensor = torch.zeros(2)
    for other in (tensor.numpy(), ab.from_dlpack(tensor, device="cpu")):
        assert_same(echo, 1, tensor, other, devices=["cpu", "sim"])
    assert tensor.tolist() == [0, 0]


class Faulty(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, position):
        with ab.device("cpu"):
            increment[2](np.zeros(1))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_data_loader_raises_the_fault_of_its_worker():
    loader = torch.utils.data.DataLoader(Faulty(), num_workers=1, timeout=PATIENCE, multiprocessing_context="fork")
    with pytest.raises(IndexError, match="out of range") as caught:
        list(loader)
    assert isinstance(caught.value, ab.KernelError)


def test_flushing_subnormals_in_pytorch_changes_no_kernel(device):
    small, halves, out = torch.full((2,), 2.0**-140), torch.full((2,), 0.5), torch.empty(2)
    torch.set_flush_denormal(True)
    try:
        multiply.with_options(math="strict")[2](out, small, halves)
    finally:
        torch.set_flush_denormal(False)
    assert out.tolist() == [2.0**-141] * 2


def launches(x):
    y = x + 1
    increment[len(y)](y)
    return y * 2


def defines_and_launches(x):
    y = x + 1
    ab.kernel_from_source("def add(a):\n    a[ab.index()] += 1")[len(y)](a=y)
    return y * 2


def uses_arrays(x):
    ours = ab.asarray(x + 1)
    with ab.scope(), ab.Stream():
        increment[ours.size](ours)
        ours[...] = ab.algorithms.sort(ours)
    return torch.from_dlpack(ours) * 2


def launches_in_a_loop(x):
    y = x.clone()
    for _ in range(2):
        tuned_increment[len(y)](y)
    return y * 2


@pytest.mark.parametrize("function", [launches, defines_and_launches, uses_arrays, launches_in_a_loop])
def test_torch_compile_breaks_its_graph_and_traces_none_of_the_library(device, function):
    from torch._dynamo import convert_frame

    torch.compiler.reset()
    compiled = torch.compile(function, backend="eager")
    for size in (2, 2, 4):
        x = torch.arange(float(size))
        assert torch.equal(compiled(x), (x + 2) * 2)
    offered, rewritten = (
        {code.co_filename for reference in codes.seen if (code := reference())}
        for codes in (convert_frame.input_codes, convert_frame.output_codes)
    )
    assert "<anabranch launcher>" not in offered
    assert rewritten <= {__file__}


def test_torch_compile_keeps_the_work_around_a_launch(device):
    graphs = []
    torch.compiler.reset()
    torch.compile(launches, backend=lambda graph, _inputs: graphs.append(graph) or graph)(torch.ones(2))
    assert [[node.name for node in graph.graph.nodes if node.op == "call_function"] for graph in graphs] == [
        ["y"],
        ["mul"],
    ]


# Dynamo itself provokes both warnings.
@pytest.mark.filterwarnings("ignore:.*should not be instantiated", "ignore:The .grad attribute")
def test_a_function_of_autograd_has_its_gradient_under_torch_compile(device):
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    torch.compile(lambda x: Square.apply(x * 1).sum(), backend="eager")(x).backward()
    assert x.grad.tolist() == [2, 6]
