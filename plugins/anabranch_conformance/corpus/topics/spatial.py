"""Spatial trees, rays and polygons."""

import math

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Array, Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, NIL, T, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _hierarchy(d: Draw, boxes: Array) -> Inputs:
    """A tree over boxes (x0, y0, x1, y1), in depth-first order.

    A node's links are left, right, and the node after its subtree. A leaf has no left child, and its box as right.
    """
    bounds: list[list[float]] = []
    links: list[list[int]] = []

    def build(chosen: Array, axis: int) -> int:
        node = len(links)
        bounds.append([*boxes[chosen, :2].min(axis=0), *boxes[chosen, 2:].max(axis=0)])
        links.append([-1, chosen[0]])
        if len(chosen) > 1:
            halves = np.array_split(chosen[np.argsort(boxes[chosen, axis], kind="stable")], 2)
            links[node] = [build(half, 1 - axis) for half in halves]
        links[node].append(len(links) if len(links) < 2 * len(boxes) - 1 else -1)
        return node

    build(np.arange(len(boxes)), 0)
    return {
        "bounds": np.array(bounds, boxes.dtype),
        "left": d.array(links)[:, 0],
        "right": d.array(links)[:, 1],
        "links": d.array(links),
    }


def _with_sizes(corners: Array, sizes: Array) -> Array:
    return np.hstack([corners, corners + sizes])


def _boxes(d: Draw) -> Inputs:
    count = d.number(1, 14)
    tree = _hierarchy(d, _with_sizes(d.ints(-20, 30, count, 2), d.ints(0, 12, count, 2)))
    return dict(tree, query=_with_sizes(d.ints(-25, 35, d.n, 2), d.ints(0, 15, d.n, 2)), out=d.out())


def overlaps(a, b):
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


@algorithm(_boxes)
def bvh_count_overlaps(bounds, left, right, query, out):
    i = ab.index()
    stack = ab.private(16, T)
    stack[0] = 0
    top = 1
    count = 0
    while top:
        top -= 1
        node = stack[top]
        if not overlaps(bounds[node], query[i]):
            continue
        if not exists(left[node]):
            count += 1
        else:
            stack[top] = right[node]
            stack[top + 1] = left[node]
            top += 2
    out[i] = count


def _rays_at_boxes(d: Draw) -> Inputs:
    """A ray is its origin, and the reciprocals of its direction."""
    count = d.number(1, 10)
    tree = _hierarchy(d, _with_sizes(d.quarters(-8, 6, count, 2), d.quarters(1, 4, count, 2)))
    inverse = d.random.choice([-4, -2, -1, -0.5, 0.5, 1, 2, 4], (d.n, 2)).astype(np.float32)
    return dict(tree, rays=np.hstack([d.quarters(-9, 9, d.n, 2), inverse]), hit=d.out(), depth=d.quarters(0, 0, d.n))


def enter_box(box, ray, far):
    near = 0.0
    for axis in range(2):
        t0 = (box[axis] - ray[axis]) * ray[axis + 2]
        t1 = (box[axis + 2] - ray[axis]) * ray[axis + 2]
        if t0 > t1:
            t0, t1 = t1, t0
        near = max(near, t0)
        far = min(far, t1)
    return near <= far, near


@algorithm(_rays_at_boxes, items=FEW_ITEMS)
def bvh_nearest_hit(bounds, links, rays, hit, depth):
    """With skip links, and no stack."""
    i = ab.index()
    nearest = 1000.0
    found = NIL
    node = 0
    while exists(node):
        left, right, skip = links[node]
        inside, t = enter_box(bounds[node], rays[i], nearest)
        if inside and exists(left):
            node = left
            continue
        if inside:
            nearest = t
            found = right
        node = skip
    hit[i] = found
    depth[i] = nearest


def _kd_tree(d: Draw) -> Inputs:
    """The middle point of each span splits it."""

    def arrange(points: Array, axis: int) -> Array:
        if len(points) < 2:
            return points
        points, middle = points[np.argsort(points[:, axis], kind="stable")], len(points) // 2
        return np.vstack([arrange(points[:middle], 1 - axis), points[middle], arrange(points[middle + 1 :], 1 - axis)])

    points = arrange(d.ints(-500, 500, d.number(1, 15), 2), 0)
    return {"points": points, "query": d.ints(-600, 600, d.n, 2), "out": d.out()}


@algorithm(_kd_tree, items=FEW_ITEMS)
def kd_tree_nearest(points, query, out):
    i = ab.index()
    stack = ab.private((8, 4), T)
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, len(points), 0, 0
    top = 0
    best = MOST
    while top >= 0:
        lo, hi, axis, gap = stack[top]
        top -= 1
        while lo < hi and gap < best:
            mid = (lo + hi) // 2
            dx = int(query[i, 0]) - int(points[mid, 0])
            dy = int(query[i, 1]) - int(points[mid, 1])
            best = min(best, dx * dx + dy * dy)
            across = dy if axis else dx
            axis = 1 - axis
            top += 1
            stack[top, 2] = axis
            stack[top, 3] = across * across
            if across < 0:
                stack[top, 0], stack[top, 1] = mid + 1, hi
                hi = mid
            else:
                stack[top, 0], stack[top, 1] = lo, mid
                lo = mid + 1
    out[i] = best


def _polygon(d: Draw) -> Inputs:
    return {"corners": d.ints(-30, 30, d.number(3, 8), 2), "points": d.ints(-32, 32, d.n, 2), "out": d.out()}


@algorithm(_polygon)
def point_in_polygon(corners, points, out):
    i = ab.index()
    x, y = int(points[i, 0]), int(points[i, 1])
    inside = False
    for k in range(len(corners)):
        x0, y0 = int(corners[k - 1, 0]), int(corners[k - 1, 1])
        x1, y1 = int(corners[k, 0]), int(corners[k, 1])
        if (y0 > y) != (y1 > y):
            side = (x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)
            if side > 0 if y1 > y0 else side < 0:
                inside = not inside
    out[i] = inside


def _maze(d: Draw) -> Inputs:
    walls = d.mix(d.ints(0, 0, 9, 11), d.ints(1, 9, 9, 11), 0.12)
    ends = np.stack([d.ints(0, most, d.n) for most in (10, 8, 10, 8)], axis=1)
    heading = d.random.choice([-7, -5, -3, -1, 0, 2, 4], (d.n, 2)).astype(np.int32)
    heading[~heading.any(axis=1), 0] = 1
    return {"walls": walls, "ends": ends, "heading": heading, "out": d.out()}


@algorithm(_maze)
def bresenham_walls(walls, ends, out):
    """The sum of the cells on a line."""
    i = ab.index()
    x, y, x1, y1 = int(ends[i, 0]), int(ends[i, 1]), int(ends[i, 2]), int(ends[i, 3])
    dx, dy = abs(x1 - x), abs(y1 - y)
    sx = 1 if x < x1 else -1
    sy = 1 if y < y1 else -1
    error = dx - dy
    total = walls[y, x]
    while x != x1 or y != y1:
        twice = 2 * error
        if twice >= -dy:
            error -= dy
            x += sx
        if twice <= dx:
            error += dx
            y += sy
        total += walls[y, x]
    out[i] = total


@algorithm(_maze)
def grid_ray_cast(walls, ends, heading, out):
    """The first wall that a ray from the middle of a cell meets, found cell by cell. An unsigned 0 wraps outside."""
    i = ab.index()
    height, width = walls.shape
    x, y = ends[i, 0], ends[i, 1]
    dx, dy = heading[i]
    next_x, next_y = abs(dy), abs(dx)
    out[i] = NIL
    while 0 <= x < width and 0 <= y < height:
        if walls[y, x] != 0:
            out[i] = y * width + x
            break
        if next_x < next_y:
            next_x += 2 * abs(dy)
            x = x + 1 if dx > 0 else x - 1
        else:
            next_y += 2 * abs(dx)
            y = y + 1 if dy > 0 else y - 1


def _discs(d: Draw) -> Inputs:
    angles = d.random.uniform(-0.8, 0.8, d.n)
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    discs = d.random.uniform([4, -4, 0.5], [9, 4, 2], (3, 3)).astype(np.float32)
    return {"discs": discs, "rays": rays, "hit": d.out(), "depth": d.quarters(0, 0, d.n)}


def nearest_disc(discs, x, y):
    nearest, which = 1e9, NIL
    for k in range(len(discs)):
        dx, dy = x - discs[k, 0], y - discs[k, 1]
        distance = math.sqrt(dx * dx + dy * dy) - discs[k, 2]
        if distance < nearest:
            nearest, which = distance, k
    return nearest, which


@algorithm(_discs, items=FEW_ITEMS, needs=("strict-math",))
def sphere_tracing(discs, rays, hit, depth):
    i = ab.index()
    t = 0.0
    hit[i] = NIL
    for _ in range(200):
        distance, which = nearest_disc(discs, t * rays[i, 0], t * rays[i, 1])
        if distance < 0.01:
            hit[i] = which
            break
        t += distance
        if t > 12:
            break
    depth[i] = t


def _complex_points(d: Draw) -> Inputs:
    re, im = d.random.uniform(-2, 0.7, d.n), d.random.uniform(-1.2, 1.2, d.n)
    return {"re": re.astype(np.float32), "im": im.astype(np.float32), "most": d.number(1, 16), "out": d.out()}


@algorithm(_complex_points, needs=("strict-math",))
def mandelbrot(re, im, most, out):
    i = ab.index()
    x = y = 0.0
    count = T(0)
    while count < most and x * x + y * y <= 4.0:
        x, y = x * x - y * y + re[i], 2.0 * x * y + im[i]
        count += 1
    out[i] = count
