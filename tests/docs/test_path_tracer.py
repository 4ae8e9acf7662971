import functools
import re

import numpy as np
import pytest
from example_rig import load, skip_if_simulated
from PIL import Image

import anabranch as ab

tracer = load("path_tracer")
HEIGHT, WIDTH, SAMPLES, SEED = 30, 45, 2, 7
SCENE = tracer.scatter_balls(300)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@functools.cache
def draw(path, number):
    """Outside a kernel this is plain Python."""
    return float(ab.random.uniform(SEED, path, number))


def brute_force(scene):
    """The same paths in float64, with every ray tested against every ball."""
    centres, radii, colours = (np.float64(array) for array in scene[:3])
    paths = np.arange(HEIGHT * WIDTH * SAMPLES)

    def draws(number):
        return np.array([draw(path, number) for path in paths.tolist()])

    row, column = np.divmod(paths // SAMPLES, WIDTH)
    screen = np.c_[column + draws(0) - WIDTH / 2, HEIGHT / 2 - row - draws(1)] / WIDTH
    direction = unit(tracer.AHEAD + screen @ np.array([tracer.RIGHT, tracer.UP]))
    origin, tint, light = np.zeros_like(direction) + tracer.EYE, np.ones_like(direction), np.zeros_like(direction)
    for bounce in range(1, tracer.BOUNCES + 1):
        offsets = centres - origin[:, None]
        along = np.einsum("pbk,pk->pb", offsets, direction)
        with np.errstate(invalid="ignore"):
            distances = along - np.sqrt(along**2 - (offsets**2).sum(axis=2) + radii**2)
        ground = np.where(direction[:, 1] < 0, -origin[:, 1] / direction[:, 1], np.inf)
        distances = np.c_[np.where(distances > tracer.NEAR, distances, np.inf), ground, np.full(len(paths), tracer.FAR)]
        hit = distances.argmin(axis=1)
        origin = origin + direction * distances.min(axis=1, keepdims=True)
        sky = tracer.HORIZON + np.abs(direction[:, 1:2]) * (tracer.ZENITH - tracer.HORIZON)
        tint *= np.where(
            (hit > len(radii))[:, None], sky, np.vstack([colours, tracer.GROUND])[hit.clip(max=len(radii))]
        )
        material = np.r_[scene.materials, tracer.MATT, tracer.LAMP][hit]
        normal = np.where((hit < len(radii))[:, None], unit(origin - centres.take(hit, 0, mode="clip")), [0, 1, 0])
        y, around = 1 - 2 * draws(2 * bounce), np.exp(2j * np.pi * draws(2 * bounce + 1))
        scattered = unit(normal + 0.999 * np.c_[np.sqrt(1 - y**2) * around.real, y, np.sqrt(1 - y**2) * around.imag])
        mirrored = direction - 2 * normal * (direction * normal).sum(axis=1, keepdims=True)
        direction = np.where((material == tracer.METAL)[:, None], mirrored, scattered)
        ends = material == tracer.LAMP
        light[paths[ends]] = tint[ends]
        paths, origin, direction, tint = paths[~ends], origin[~ends], direction[~ends], tint[~ends]
    return light.reshape(HEIGHT, WIDTH, SAMPLES, 3).mean(axis=2)


@pytest.fixture(scope="module")
def reference():
    return brute_force(SCENE)


def is_same(picture, reference):
    """At most 2 of the 1,350 pixels may be off by a quarter of a step of 8-bit colour.

    The paths are the same, so there is no noise to allow for, only float32's rounding. Each bounce off a small ball
    magnifies that, and a rare path then meets something else, which may change its pixel by any amount.
    """
    return np.count_nonzero(~(np.abs(picture - reference).max(axis=2) < 1e-3)) <= 2


def test_the_picture_is_that_of_brute_force(device, reference):
    skip_if_simulated(device)
    picture, work = tracer.render(SCENE, HEIGHT, WIDTH, SAMPLES, SEED)
    assert is_same(picture, reference)
    assert 1 <= work.min() <= work.mean() < len(SCENE.radii) / 4


def test_a_black_or_slightly_wrong_picture_is_not_the_same(reference):
    without_a_small_ball = tracer.Scene(*(np.delete(array, 12, axis=0) for array in SCENE))
    for wrong in (0 * reference, np.nan * reference, 1.01 * reference, brute_force(without_a_small_ball)):
        assert not is_same(wrong, reference)


def lanes_of(compiled):
    found = re.search(r"in vectors of (\d+) lanes", compiled.explain())
    return int(found[1]) if found else 1


def test_on_cpu_those_paths_are_followed_in_lanes():
    picture, work = np.empty((HEIGHT, WIDTH, 3), np.float32), np.empty((HEIGHT, WIDTH), np.float32)
    doubling = ab.kernel_from_source("def double(a):\n    a[ab.index()] *= 2")
    with ab.device("cpu"):
        widest = lanes_of(doubling[work.size].compile(work.ravel()))
        if widest < 8:
            pytest.skip("with vectors of 128 bits, scalar code is thought to be faster")
        arguments = SCENE, *tracer.build_tree(SCENE), SAMPLES, SEED, picture, work
        assert lanes_of(tracer.trace[HEIGHT, WIDTH].compile(*arguments)) == widest


def test_it_reports_and_draws(tmp_path, capsys):
    tracer.main(["--balls", "3", "--width", "24", "--samples", "2", "--device", "cpu", "-o", str(tmp_path / "out.png")])
    assert "3 balls, 24 x 16 pixels" in capsys.readouterr().out
    with Image.open(tmp_path / "out.png") as picture:
        left, right = np.split(np.asarray(picture.convert("L")), 2, axis=1)
    assert min(left.std(), right.std()) > 10
