"""Each example draws its result, and refuses bad input in one line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from example_rig import FOLDER, load
from PIL import Image

SMALL = {
    "tomography": ("--size 64 --angles 20", "64 x 64 pixels from 20 angles"),
    "channel": ("--width 8 --length 4", "Settled after"),
    "molecules": ("--side 7 --steps 20", "343 atoms, 20 steps"),
    "ensemble": ("--side 6 --seconds 0.5", "36 pendulums"),
    "beamformer": ("--samples 64 --width 21", "8 antennas"),
    "material_points": ("--particles 3000 --cells 16 --steps 20", "3000 particles after 0.006 s"),
    "options": ("--paths 1000 --steps 2", "closed form 11.3485"),
    "service": ("--requests 3 --timeout 600", "3 served, 0 timed out"),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", SMALL)
def test_it_reports_and_draws(name, capsys):
    arguments, words = SMALL[name]
    load(name).main([*arguments.split(), "--device", "cpu"])
    assert words in capsys.readouterr().out
    with Image.open(f"{name}.png") as picture:
        left, right = np.split(np.asarray(picture.convert("L")), 2, axis=1)
    assert min(left.std(), right.std()) > 10


def test_as_a_script_with_a_file_of_the_users():
    np.save("größe.npy", np.asfortranarray(np.ones((9, 5), ">i2")))
    command = [sys.executable, FOLDER / "tomography.py", "größe.npy", "--device", "cpu", "-o", "out.SVG"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "9 x 9 pixels from 5 angles" in done.stdout
    assert "<svg" in Path("out.SVG").read_text()


BAD = [
    *((name, "--device nonesuch", "nonesuch") for name in SMALL),
    *((name, "-o nowhere/out.png", "no folder nowhere") for name in SMALL),
    ("tomography", "missing.npy", "cannot read missing.npy: No such file"),
    ("tomography", ".", "cannot read ."),
    ("tomography", "old.png", "not a .npy file"),
    ("tomography", "empty.npy", "not a .npy file"),
    ("tomography", "cut.npy", "cannot read cut.npy"),
    ("tomography", "header.npy", "cannot read header.npy"),
    ("tomography", "objects.npy", "cannot read objects.npy"),
    ("tomography", "flat.npy", "2-D"),
    ("tomography", "nothing.npy", "2-D"),
    ("tomography", "complex.npy", "real numbers"),
    ("tomography", "nan.npy", "NaN"),
    ("tomography", "--size 3.5", "whole number from 64"),
    ("channel", "--viscosity nan", "--viscosity"),
    ("channel", "--width 64 --length 1 --most-steps 400 -o old.png", "not settled after 400 steps"),
    ("channel", "-o out.what", "name a .png"),
    ("molecules", "--side 3", "use more atoms"),
    ("molecules", "--temperature -1", "--temperature"),
    ("options", "--volatility 0", "--volatility"),
    ("options", "--paths many", "--paths"),
    ("options", "--strike 3", "unrecognized"),
    ("service", "--requests 1 --memory 1", "no request was served"),
]


@pytest.mark.parametrize(("name", "arguments", "words"), BAD)
def test_bad_input_gives_one_line_and_changes_no_file(tmp_path, capsys, name, arguments, words):
    arrays = {"flat": [1], "nothing": [[]], "complex": [[1j]], "nan": [[np.nan]], "objects": [[None]]}
    for stem, array in arrays.items():
        np.save(stem, array)
    whole = Path("nan.npy").read_bytes()
    files = {"cut.npy": whole[:-3], "header.npy": whole.replace(b"}", b"("), "empty.npy": b"", "old.png": b"text"}
    for path, data in files.items():
        Path(path).write_bytes(data)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit) as caught:
        load(name).main(["--device", "cpu", *arguments.split()])
    (line,) = (capsys.readouterr().err or caught.value.code).splitlines()
    assert caught.value.code
    assert line.startswith(f"{name}: ")
    assert words in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
