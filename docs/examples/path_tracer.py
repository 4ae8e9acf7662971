"""Trace paths of light through a field of matt, metal and glowing balls, with a bounding volume hierarchy.

    python path_tracer.py [--balls N] [--width PIXELS] [--samples N] [--output FILE] [--device SPEC]

The host sorts the balls into a tree of boxes, so a ray tests only those near it. A random number depends only on the
seed, the path and the bounce, so every device follows the same paths.
"""

import math
from typing import NamedTuple

import numpy as np
from common import Parser

import anabranch as ab

MATT, METAL, LAMP = range(3)
BOUNCES = 5
NEAR, FAR = 1e-3, 1e3
"""A ray sees only what lies between these. Rounding would otherwise let it hit the surface that it leaves."""
EYE = np.array([0.0, 3.0, 10.0])
AHEAD, RIGHT, UP = np.array([[0.0, -0.28, -0.96], [1.0, 0.0, 0.0], [0.0, 0.96, -0.28]])
GROUND, HORIZON, ZENITH = np.array([[0.55, 0.55, 0.5], [0.8, 0.55, 0.4], [0.1, 0.2, 0.45]])


class Scene(NamedTuple):
    """Balls on the plane y = 0. Each has a row of every array."""

    centres: np.ndarray
    radii: np.ndarray
    colours: np.ndarray
    materials: np.ndarray


def scatter_balls(count, seed=0):
    """Three large balls, and a spiral of small ones round them."""
    random, turns = np.random.default_rng(seed), np.arange(count - 3)
    spiral = np.sqrt(11 + 0.2 * turns) * np.exp(1j * turns * math.pi * (3 - math.sqrt(5)))
    radii = np.r_[1, 1, 1, random.uniform(0.12, 0.3, count - 3)]
    centres = np.c_[np.r_[-2.05, 0, 2.05, spiral.real], radii, np.r_[0, 0, 0, spiral.imag]]
    materials = np.r_[MATT, METAL, LAMP, random.choice([MATT, METAL, LAMP], count - 3, p=[0.65, 0.25, 0.1])]
    colours = np.r_[[[0.8, 0.2, 0.15], [0.9, 0.9, 0.9], [1, 0.85, 0.6]], random.uniform(0.1, 0.95, (count - 3, 3))]
    colours[materials == LAMP] *= 4
    centres, radii, colours = (array.astype(np.float32) for array in (centres, radii, colours))
    return Scene(centres, radii, colours, materials.astype(np.int32))


def build_tree(scene):
    """The nodes' boxes, as two corners, and their links. Node 0 is the root.

    The links are the first child, or -1 in a leaf; the node to visit when this one is done with, or -1; and a leaf's
    ball. So a walk needs no stack.
    """
    low, high = scene.centres - scene.radii[:, None], scene.centres + scene.radii[:, None]
    boxes, links = np.empty((2 * len(low) - 1, 2, 3), np.float32), np.full((2 * len(low) - 1, 3), -1, np.int32)

    def add(node, balls, after):
        boxes[node], links[node, 1] = (low[balls].min(axis=0), high[balls].max(axis=0)), after
        if len(balls) == 1:
            links[node, 2] = balls[0]
            return
        longest = np.argmax(boxes[node, 1] - boxes[node, 0])
        left, right = np.array_split(balls[np.argsort(scene.centres[balls, longest])], 2)
        links[node, 0] = node + 1
        add(node + 1, left, node + 2 * len(left))
        add(node + 2 * len(left), right, after)

    add(0, np.arange(len(low)), -1)
    return boxes, links


def unit(vector):
    return vector * (1 / np.linalg.norm(vector))


def meets_box(box, origin, inverse, far):
    """Whether a ray passes through the box before `far`. `inverse` has the reciprocals of its direction."""
    crossings = (box - origin) * inverse
    return max(*crossings.min(axis=0), NEAR) <= min(*crossings.max(axis=0), far)


def distance_to_ball(centre, radius, origin, direction):
    along = (centre - origin) @ direction
    miss = origin + direction * along - centre
    square = radius**2 - miss @ miss
    return along - math.sqrt(square) if square > 0 else FAR


def first_hit(scene, boxes, links, origin, direction):
    """How far the ray goes, the ball that stops it or else -1, and how many boxes it was tested against."""
    nearest = min(-origin[1] / direction[1], FAR) if direction[1] < 0 else FAR
    inverse = 1 / direction
    hit, node, tests = -1, 0, 0
    while node >= 0:
        child, after, ball = links[node]
        tests += 1
        if not meets_box(boxes[node], origin, inverse, nearest):
            node = after
        elif child >= 0:
            node = child
        else:
            distance = distance_to_ball(scene.centres[ball], scene.radii[ball], origin, direction)
            if NEAR < distance < nearest:
                nearest, hit = distance, ball
            node = after
    return nearest, hit, tests


def on_sphere(u, v):
    y, angle = 1 - 2 * u, 2 * math.pi * v
    ring = math.sqrt(1 - y * y)
    return np.array([ring * math.cos(angle), y, ring * math.sin(angle)])


def surface(scene, ball, point):
    """The normal, the colour and the material of a ball, or for -1 of the ground."""
    if ball < 0:
        return np.array([0.0, 1.0, 0.0]), GROUND, MATT
    return unit(point - scene.centres[ball]), scene.colours[ball], scene.materials[ball]


def follow(scene, boxes, links, direction, seed, path):
    """The light that reaches the eye along one path, and the box tests that it took."""
    origin, tint, work, is_lit = EYE.copy(), np.ones(3), 0, False
    for bounce in range(1, BOUNCES + 1):
        if is_lit:  # With no `break`, all items make the same passes, and `cpu` then runs them in vectors.
            continue
        distance, ball, tests = first_hit(scene, boxes, links, origin, direction)
        work += tests
        origin += direction * distance
        normal, colour, material = surface(scene, ball, origin)
        if distance >= FAR:
            colour, material = HORIZON + (ZENITH - HORIZON) * abs(direction[1]), LAMP
        tint, is_lit = tint * colour, material == LAMP
        if material == METAL:
            direction -= normal * (2 * direction @ normal)
        elif material == MATT:  # This gives Lambert's cosine law, and never a direction of no length.
            u, v = ab.random.uniform(seed, path, 2 * bounce), ab.random.uniform(seed, path, 2 * bounce + 1)
            direction = unit(normal + on_sphere(u, v) * 0.999)
    return tint * is_lit, work


@ab.kernel(float_type=ab.float32)
def trace(scene, boxes, links, samples, seed, picture, work):
    row, column = ab.index()
    height, width = work.shape
    total, tests = np.zeros(3), 0
    for sample in range(samples):
        path = (row * width + column) * samples + sample
        across = (column + ab.random.uniform(seed, path, 0) - width / 2) / width
        down = (row + ab.random.uniform(seed, path, 1) - height / 2) / width
        light, cost = follow(scene, boxes, links, unit(AHEAD + RIGHT * across - UP * down), seed, path)
        total += light
        tests += cost
    picture[row, column] = total / samples
    work[row, column] = tests / samples


def render(scene, height, width, samples, seed=0):
    """The light at each pixel, and the mean number of box tests for its paths."""
    picture, work = np.empty((height, width, 3), np.float32), np.empty((height, width), np.float32)
    trace[height, width](scene, *build_tree(scene), samples, seed, picture, work)
    return picture, work


def main(arguments=None):
    parser = Parser("path_tracer", __doc__)
    parser.add_number("--balls", 500, 3, 100_000, "in the scene")
    parser.add_number("--width", 480, 8, 4096, "of the picture, in pixels")
    parser.add_number("--samples", 32, 1, 100_000, "paths for each pixel")
    parser.add_number("--seed", 0, 0, 2**31 - 1, "of the scene and the paths")
    options = parser.parse_args(arguments)
    height, width = options.width * 2 // 3, options.width
    with parser.running(options) as (left, right):
        picture, work = render(scatter_balls(options.balls, options.seed), height, width, options.samples, options.seed)
        print(f"{options.balls} balls, {width} x {height} pixels: {work.mean():.0f} box tests for each path.")
        left.imshow(picture.clip(0, 1) ** (1 / 2.2))
        left.set(title=f"{options.samples} paths for each pixel", xticks=[], yticks=[])
        right.figure.colorbar(right.imshow(work), shrink=0.7)
        right.set(title="Box tests for each path", xticks=[], yticks=[])


if __name__ == "__main__":
    main()
