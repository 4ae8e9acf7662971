import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

SCRIPT = Path(__file__).parents[2] / "docs" / "examples" / "denoise.py"
specification = importlib.util.spec_from_file_location("denoise", SCRIPT)
example = importlib.util.module_from_spec(specification)
specification.loader.exec_module(example)


def textbook_bilateral(image, radius=4, strength=0.12):
    """Two Gaussians over whole windows, in float64: of distance, and of the mean square difference of the channels."""
    pixels = np.atleast_3d(image)
    side = 2 * radius + 1
    windows = sliding_window_view(np.pad(pixels, [(radius,) * 2] * 2 + [(0, 0)], "edge"), (side, side), (0, 1))
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (radius / 2)) ** 2)
    difference = ((windows - pixels[..., None, None]) ** 2).mean(axis=2, keepdims=True)
    weights = np.outer(line, line) * np.exp(-0.5 * difference / strength**2)
    return ((weights * windows).sum((-2, -1)) / weights.sum((-2, -1))).reshape(image.shape)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["denoise.py", *args])
        example.main()

    return run


@pytest.mark.parametrize("photograph", [data.astronaut, data.camera], ids=["colour", "grey"])
def test_it_matches_an_independent_implementation(photograph):
    image = photograph()[60:211, 150:327] / 255
    assert np.abs(example.denoise(image, device="cpu") - textbook_bilateral(image)).max() < 1e-5


def test_it_is_the_same_on_every_device(device):
    image = data.astronaut()[100:107, 200:219] / 255
    result = example.denoise(image, radius=2, strength=0.2, device=device)
    assert np.abs(result - textbook_bilateral(image, 2, 0.2)).max() < 1e-5


@pytest.mark.parametrize("colour", [False, True])
def test_the_cpu_code_is_vector_code(colour):
    planes = np.zeros((3, 8, 8), np.float32)
    source = example.bilateral[8, 8].compile(planes, planes.copy(), 4, 1.0, 1.0, colour, target="cpu").source
    assert re.search(r"load <\d+ x float>", source)
    assert re.search(r"fdiv [a-z ]*<\d+ x float>", source)
    assert re.search(r"store <\d+ x float>", source)
    assert not re.search(r"@(llvm\.)?exp", source)


def test_as_a_script_it_removes_noise_from_the_sample_photograph(tmp_path):
    subprocess.run([sys.executable, SCRIPT, "--device", "cpu"], cwd=tmp_path, check=True, capture_output=True)
    clean, noisy = data.astronaut() / 255, example.read_sample()[0]
    with Image.open(tmp_path / "denoised.png") as result:
        gain = peak_signal_noise_ratio(clean, np.asarray(result) / 255) - peak_signal_noise_ratio(clean, noisy)
    assert gain > 4


@pytest.mark.parametrize(
    ("mode", "written"), [("L", "L"), ("LA", "LA"), ("RGBA", "RGBA"), ("P", "RGB"), ("I;16", "I;16")]
)
def test_it_keeps_the_depth_and_the_alpha_of_a_photograph(run, mode, written):
    picture = Image.fromarray(
        data.camera()[:21, :30] * np.uint16(257) if mode == "I;16" else data.astronaut()[:21, :30]
    )
    picture = picture.convert(mode)
    if "A" in mode:
        picture.putalpha(Image.fromarray(data.camera()[:21, :30]))
    picture.save("in.png")
    run("in.png", "--device", "cpu", "-o", "out.png", "--strength", "0.001")
    with Image.open("out.png") as result:
        assert result.mode == written
        expected = np.asarray(picture.convert(written), float)
        assert np.abs(np.asarray(result) - expected).max() <= (257 if mode == "I;16" else 0)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.png"], "cannot read missing.png: No such file"),
        (["old.png"], "cannot read old.png"),
        (["cut.png"], "cannot read cut.png"),
        (["."], "cannot read ."),
        (["in.png", "--device", "nonesuch"], "nonesuch"),
        (["in.png", "-o", "out.what"], "cannot write out.what"),
        (["in.png", "-o", "old.jpg"], "cannot write old.jpg"),
        (["in.png", "-o", "nowhere/out.png"], "cannot write"),
        (["in.png", "-o", "."], "cannot write"),
        (["in.png", "-o", "./in.png"], "overwrite"),
        (["in.png", "--radius", "0"], "--radius"),
        (["in.png", "--strength", "nan"], "--strength"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, tmp_path, capsys, args, message):
    Image.fromarray(data.astronaut()[:20, :20]).convert("RGBA").save("in.png")
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:200])
    for name in ("old.png", "old.jpg"):
        Path(name).write_text("not a picture")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit) as caught:
        run(*args)
    (line,) = (capsys.readouterr().err or caught.value.code).splitlines()
    assert caught.value.code
    assert line.startswith("denoise: ")
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
