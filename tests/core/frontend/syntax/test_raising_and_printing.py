"""What `raise` does to the paths of a kernel, and the ways of spelling a message."""

import builtins
import pickle
import subprocess
import sys
import traceback

import numpy as np
import pytest
from frontend_rig import statements, translate

import anabranch as ab
from anabranch import ir

NEVER_ALSO = {"SystemExit", "KeyboardInterrupt", "GeneratorExit", "BaseExceptionGroup", "ExceptionGroup"}
FAIL = "def fail(i):\n    raise KeyError(i)\n"


class UnstableError(FloatingPointError):
    pass


def fault(body, prelude="", names=None, **options):
    kernel = ab.kernel_from_source(f"{prelude}def k(x):\n    i = ab.index()\n    {body}", names or {}, **options)
    with pytest.raises(ab.KernelError) as caught, ab.device("sim"):
        kernel[1](np.float32([0.1]))
    return caught.value


def test_a_raise_that_is_decided_while_compiling_leaves_nothing():
    assert not translate("if x.ndim != 1:\n    raise ValueError(missing)").kernel.sites


def test_a_guard_that_raises_is_a_plain_check():
    translation = translate("if i > 5:\n    raise ValueError(f'{i}')\nelse:\n    y = 1\nz[()] = y")
    assert (len(statements(translation, ir.Check)), statements(translation, ir.If)) == (1, [])


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = fail(i) + 1",
        "x[i] = 2 if i else fail(i)",
        "i or fail(i)",
        "if i == 0 and fail(i): x[i] = 1",
        "while fail(i): i += 1.5",
        "for k in range(i + 1): x[k] = fail(k)",
        "for k in range(i): y = 1; break\n    else: fail(i)\n    x[i] = y",
        "if i: fail(1)\n    else: fail(i)\n    missing",
    ],
)
def test_a_helper_that_always_raises_ends_the_path(body):
    assert fault(body, FAIL).message == "KeyError: 0"


def test_unchecked_kernels_still_raise():
    assert isinstance(fault("raise ValueError", checked=False), ValueError)


@pytest.mark.parametrize(
    "text",
    [
        "'%3d|%-5s|%+08.2f%% %r' % (i, i, x[i], 's')",
        "'%d' % (x[i] + 2)",
        "'{} {:.3f} {a!r}'.format(i, x[i], a='s')",
        "'got ' + str(x[i]) + f' of {len(x)}'",
        "f'{x[i]} {x[i] > 0} {np.complex64(x[i]):.2f}'",
    ],
)
def test_a_message_is_worded_as_by_python(text):
    assert fault(f"raise ValueError({text})").message == "ValueError: " + eval(
        text, {"i": 0, "x": np.float32([0.1]), "np": np}
    )


def test_a_fault_shows_four_numbers_and_spells_the_rest():
    assert fault("assert i, f'{i} {i + 1} {i + 2} {x[i]!s} {x[0]}'").message.endswith("0 1 2 0.1 {x[0]}")


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("raise", "unsupported-syntax"),
        ("raise 3", "bad-operand"),
        ("raise Point(1)", "bad-operand"),
        ("print('%d %d' % i)", "bad-call"),
        ("print('{} {}'.format(i))", "bad-call"),
        ("print(f'{x[i]:d}')", "bad-call"),
    ],
)
def test_a_wrong_raise_or_format_is_refused(statement, code):
    with pytest.raises(ab.CompileError) as caught:
        translate(statement)
    assert caught.value.code == code


def test_the_error_is_also_any_builtin_and_survives_pickling():
    kinds = {kind for kind in vars(builtins).values() if isinstance(kind, type) and issubclass(kind, BaseException)}
    for kind in kinds:
        error = pickle.loads(pickle.dumps(fault("raise Kind('text')", names={"Kind": kind})))
        assert isinstance(error, ab.KernelError)
        assert isinstance(error, kind) == (kind.__name__ not in NEVER_ALSO)
        assert f"{kind.__name__}: text [raised]" in "".join(traceback.format_exception_only(error))


def test_a_stored_kernel_raises_and_prints_as_the_original(tmp_path, capsys):
    @ab.kernel
    def step(x):
        print("at", x[0])
        if x[0] > 1:
            raise UnstableError("too fast", limit=1)
        raise IndexError("too slow")

    module = ab.Module("stored")
    module.add(step, "step")
    module.export(tmp_path / "stored.abm")
    with ab.device("cpu"):
        kernel = ab.load_module(tmp_path / "stored.abm")["step"]
        with pytest.raises(FloatingPointError, match="UnstableError: too fast, limit=1"):
            kernel[1](np.float64([2.5]))
        with pytest.raises(IndexError, match="too slow"):
            kernel[1](np.float64([1e-300]))
    assert capsys.readouterr().out == "at 2.5\nat 1e-300\n"


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_arrays_are_shown_as_by_numpy(name, capsys):
    def show(x):
        print(np.array([x[0], 1e3]), np.eye(2) * x[1], x[:2] > 0)

    x = np.float64([-1.25, 2])
    show(x)
    expected = capsys.readouterr().out
    with ab.device(name):
        ab.kernel(show)[1](x)
    assert capsys.readouterr().out == expected


def test_kernels_that_do_not_print_have_no_log():
    silent, printing = translate("if x.ndim == 2:\n    print(i)"), translate("print(i)")
    assert (len(silent.kernel.buffers), len(printing.kernel.buffers)) == (6, 7)


@pytest.mark.parametrize("optimiser", ["on", "check"])
def test_tuning_and_the_checking_mode_print_once(optimiser, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ANABRANCH_OPTIMISER", optimiser)
    kernel = ab.kernel_from_source("def k(x, N: ab.Const[int]):\n    print(x[ab.index()])", tune=[{"N": 1}, {"N": 2}])
    with ab.device("cpu"):
        kernel[1, 1, 1, 1](np.full((1, 1, 1, 1), -(2**40)))
    assert capsys.readouterr().out == f"{-(2**40)}\n"


def test_lines_that_no_wait_has_shown_appear_at_exit():
    script = "import anabranch as ab\nwith ab.device('cpu'): ab.kernel_from_source('def k(): print(ab.index())')[1]()"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "0\n"
