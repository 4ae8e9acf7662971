"""`anabranch trace`."""

import json
import subprocess
import sys
import textwrap

import pytest
from click.testing import CliRunner

from anabranch.cli import main

PRELUDE = "import os, signal, sys\nimport anabranch as ab\nab.asarray([1, 2], device='sim')\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(folder, body, *args, options=()):
    (folder / "app").mkdir()
    (folder / "app" / "beside.py").write_text("VALUE = 7")
    (folder / "app" / "script.py").write_text(PRELUDE + textwrap.dedent(body))
    command = [sys.executable, "-m", "anabranch", "trace", *options, "app/script.py", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def names(text):
    return [event["name"] for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]


def test_the_script_runs_as_under_python(folder):
    body = """
        import beside, pickle, threading
        class Own: ...
        @ab.kernel
        def clear(a: ab.Array[ab.int64]):
            a[ab.index()] = 0
        def late():
            threading.main_thread().join()
            clear[2](ab.asarray([1, 2], device="sim"))
        os.chdir("app")
        threading.Thread(target=late).start()
        print(__name__, sys.argv, beside.VALUE, type(pickle.loads(pickle.dumps(Own()))) is Own)
    """
    result = run(folder, body, "--help", "--output", "x", "--", "a b", options=["--output", "out.json"])
    assert (result.returncode, result.stderr) == (0, "")
    first, *table = result.stdout.splitlines()
    assert first == "__main__ ['app/script.py', '--help', '--output', 'x', '--', 'a b'] 7 True"
    assert any(line.startswith("clear ") for line in table)
    assert "clear" in names((folder / "out.json").read_text())


@pytest.mark.parametrize(
    ("body", "status", "last_line"),
    [
        ("sys.exit(3)", 3, None),
        ("sys.exit('it went wrong')", 1, "it went wrong"),
        ("raise EOFError('it went wrong')", 1, "EOFError: it went wrong"),
        ("signal.signal(2, signal.default_int_handler); signal.raise_signal(2)", 130, "KeyboardInterrupt"),
    ],
    ids=["status", "message", "exception", "interrupt"],
)
def test_however_it_ends_the_status_is_kept_and_the_trace_is_whole(folder, body, status, last_line):
    result = run(folder, body)
    assert (result.returncode, (result.stderr.splitlines() or [None])[-1]) == (status, last_line)
    assert "anabranch_trace" not in result.stderr
    assert names((folder / "trace.json").read_text()) == ["upload"]


def test_a_script_that_dies_leaves_what_was_written_so_far(folder):
    result = run(folder, "for _ in range(300): ab.synchronize('sim')\nos._exit(9)")
    assert result.returncode == 9
    assert "upload" in names((folder / "trace.json").read_text())


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stderr")
def test_the_output_may_be_a_pipe(folder):
    assert names(run(folder, "", options=["-o", "/dev/stderr"]).stderr) == ["upload"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "name the script"),
        (["missing.py"], "cannot read missing.py"),
        (["\x1b[2J\n.py"], r"cannot read \x1b[2J\n.py"),
        (["."], "cannot read ."),
        (["broken.py"], "broken.py is not a Python script"),
        (["photo.png"], "photo.png is not a Python script"),
        (["--nonesuch", "sound.py"], "nor an option"),
        (["--output", "missing/trace.json", "sound.py"], "cannot write missing/trace.json"),
        (["--output", ".", "sound.py"], "cannot write ."),
        (["--output", "./sound.py", "sound.py"], "would overwrite the script"),
    ],
)
def test_bad_input_gives_one_line_and_loses_nothing(folder, args, words):
    files = {"sound.py": b"print('ran')", "broken.py": b"def (", "photo.png": b"\x89PNG\0\xff", "trace.json": b"older"}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    result = CliRunner().invoke(main, ["trace", *args])
    (line,) = result.output.splitlines()
    assert (result.exit_code, words in line) == (1, True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files
