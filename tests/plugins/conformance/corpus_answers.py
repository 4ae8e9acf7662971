"""What each algorithm of the corpus must give, found another way.

Each function takes the arguments that it names, as lists, and gives the arrays that change. One that takes `after`,
the arrays as the kernel left them, asserts what it needs instead. `dtype`, `nil`, `most`, `bits` and `wrap` tell of
the data's type.
"""

import bisect
import datetime
import fnmatch
import functools
import heapq
import itertools
import math
import operator
import re
import zlib
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import interpolate, linalg, ndimage, sparse, spatial, special, stats
from scipy.sparse import csgraph


def chain(node, links, nil):
    return [] if node == nil else [node, *chain(links[node], links, nil)]


def in_order(child, node, nil):
    return [] if node == nil else [*in_order(child, child[node][0], nil), node, *in_order(child, child[node][1], nil)]


def rows(starts, data):
    return [data[start:end] for start, end in itertools.pairwise(starts)]


def subsets(items):
    return (chosen for size in range(len(items) + 1) for chosen in itertools.combinations(items, size))


def place(items, item, nil):
    return items.index(item) if item in items else nil


# Lists and trees


def list_length(head, nxt, nil):
    return {"out": [len(chain(node, nxt, nil)) for node in head]}


def _relinked(after, nil):
    return [chain(node, after["nxt"], nil) for node in after["head"]]


def list_reverse(head, nxt, nil, after):
    assert _relinked(after, nil) == [chain(node, nxt, nil)[::-1] for node in head]


def list_remove_odd(head, nxt, value, nil, after):
    assert _relinked(after, nil) == [[k for k in chain(node, nxt, nil) if value[k] % 2 == 0] for node in head]


def list_merge(head, other, nxt, value, nil, after):
    both = [chain(a, nxt, nil) + chain(b, nxt, nil) for a, b in zip(head, other, strict=True)]
    assert _relinked(after, nil) == [sorted(nodes, key=value.__getitem__) for nodes in both]


def cycle_entry(nxt, nil):
    def first_repeat(node, seen=()):
        return node if node == nil or node in seen else first_repeat(nxt[node], (*seen, node))

    return {"out": [first_repeat(node) for node in range(len(nxt))]}


def bst_floor(keys, query, nil):
    return {"out": [place(keys, max((key for key in keys if key <= q), default=None), nil) for q in query]}


def bst_kth_smallest(left, right, rank, nil):
    order = in_order(list(zip(left, right, strict=True)), 0, nil)
    return {"out": [order[k] if k < len(order) else nil for k in rank]}


def bst_build(keys, nil, after):
    assert [in_order(child, 0, nil) for child in after["child"]] == [
        sorted(range(len(row)), key=row.__getitem__) for row in keys
    ]


def common_ancestor(parent, pairs, nil):
    return {"out": [next((k for k in chain(a, parent, nil) if k in chain(b, parent, nil)), nil) for a, b in pairs]}


def trie_longest_prefix(child, ends, words, nil):
    def spelled(node, word):
        yield from [word] * ends[node]
        for letter, below in zip("abc", child[node], strict=True):
            yield from spelled(below, word + letter) if below != nil else ()

    known = [word.encode() for word in spelled(0, "")]
    return {"out": [max((len(each) for each in known if bytes(word).startswith(each)), default=0) for word in words]}


def fenwick_sums(where, amount, after):
    for places, amounts, sums in zip(where, amount, after["out"], strict=True):
        assert sums == [sum(amounts[j] for j in range(k + 1) if places[j] <= places[k]) for k in range(4)]


def segment_tree_minimum(tree, spans, most):
    return {"out": [min(tree[len(tree) // 2 :][lo:hi], default=most) for lo, hi in spans]}


# Space


def bvh_count_overlaps(bounds, left, query, nil):
    boxes, query = np.array(bounds)[np.equal(left, nil)], np.array(query)[:, None]
    return {"out": ((boxes[:, :2] <= query[..., 2:]) & (query[..., :2] <= boxes[:, 2:])).all(axis=2).sum(axis=1)}


def bvh_nearest_hit(bounds, links, rays, nil, after):
    leaves = {right: box for box, (left, right, _) in zip(bounds, links, strict=True) if left == nil}
    for ray, hit, depth in zip(rays, after["hit"], after["depth"], strict=True):
        times = {k: np.sort((np.reshape(box, (2, 2)) - ray[:2]) * ray[2:], axis=0) for k, box in leaves.items()}
        met = {k: max(*near, 0) for k, (near, far) in times.items() if max(*near, 0) <= min(far)} or {nil: 1000}
        assert depth == met[hit] == min(met.values())


def kd_tree_nearest(points, query):
    return {"out": np.rint(spatial.KDTree(points).query(query)[0] ** 2)}


def point_in_polygon(corners, points):
    """By the parity of the turns round a point, which is nudged off the edges as the kernel's ties are."""
    offsets = (np.array(corners) - np.add(points, [1e-4, 1e-7])[:, None]) @ [1, 1j]
    return {"out": np.rint(np.angle(offsets / np.roll(offsets, 1, axis=1)).sum(axis=1) / (2 * np.pi)) % 2}


def bresenham_walls(walls, ends):
    def line(x0, y0, x1, y1):
        steps = max(abs(x1 - x0), abs(y1 - y0), 1)

        def along(a, b, k):
            return a + np.sign(b - a) * math.floor(Fraction(abs(b - a) * k, steps) + Fraction(1, 2))

        return {(along(x0, x1, k), along(y0, y1, k)) for k in range(steps + 1)}

    return {"out": [sum(walls[y][x] for x, y in line(*each)) for each in ends]}


def grid_ray_cast(walls, ends, heading, nil):
    """By short steps. The ray starts a little ahead in y, which settles its way through a corner."""

    def cast(x, y, dx, dy):
        crossings = [(k + 0.5) / abs(speed) for speed in (dx, dy) if speed for k in range(12)]
        for t in sorted([0, *(t + nudge for t in crossings for nudge in (-1e-9, 1e-9))]):
            column, row = math.floor(x + 0.5 + t * dx), math.floor(y + 0.5 + (t + 1e-6) * dy)
            if not (0 <= column < 11 and 0 <= row < 9):
                return nil
            if walls[row][column]:
                return row * 11 + column
        raise AssertionError("the ray never left")

    return {"out": [cast(*start[:2], *way) for start, way in zip(ends, heading, strict=True)]}


def sphere_tracing(discs, rays, nil, after):
    """A hit is within 0.01 of its disc, and no ray goes past the first place where it enters one."""
    centres, radii = np.array(discs)[:, :2], np.array(discs)[:, 2]
    for ray, hit, depth in zip(np.array(rays), after["hit"], after["depth"], strict=True):
        along = centres @ ray
        inside = radii**2 - (centres**2).sum(axis=1) + along**2
        entry = (along - np.sqrt(np.abs(inside)))[inside > 0].min(initial=np.inf)
        assert depth <= entry + 1e-4
        if hit == nil:
            assert depth > 12
        else:
            assert math.dist(depth * ray, centres[hit]) == pytest.approx(radii[hit] + 0.005, abs=0.0051)


def mandelbrot(re, im, most):
    def iterations(c):
        orbit = itertools.accumulate(range(most - 1), lambda z, _: z * z + c, initial=0)
        return len(list(itertools.takewhile(lambda z: abs(z) <= 2, orbit)))

    return {"out": [iterations(complex(*c)) for c in zip(re, im, strict=True)]}


# Sets, hashes and heaps


def find_roots(parent):
    return {"out": functools.reduce(lambda links, _: links[links], range(10), np.array(parent))}


def _matrix_of(edges):
    matrix = np.zeros((7, 7))
    for a, b, weight in reversed(edges):
        matrix[min(a, b), max(a, b)] = weight * (a != b)
    return matrix


def count_components(edges, after):
    assert after["out"] == [csgraph.connected_components(_matrix_of(each), directed=False)[0] for each in edges]


def kruskal(edges):
    return {"out": [csgraph.minimum_spanning_tree(_matrix_of(each)).sum() for each in edges]}


def linear_probing_lookup(slots, values, query, nil):
    table = {key: value for key, value in zip(slots, values, strict=True) if key != nil}
    return {"out": [table.get(key, 0) for key in query]}


def quadratic_probing_count(keys, nil, after):
    tables = [dict(zip(*pair, strict=True)) for pair in zip(after["slots"], after["counts"], strict=True)]
    assert [{nil: 0, **table} for table in tables] == [{nil: 0, **Counter(row)} for row in keys]


def robin_hood_insert(keys, nil, after):
    """No key is further from its home than one more than the key before it."""
    for row, table in zip(keys, after["slots"], strict=True):
        assert sorted(key for key in table if key != nil) == sorted(set(row))
        distances = [-1 if key == nil else (slot - key) % 8 for slot, key in enumerate(table)]
        assert all(distances[slot] <= distances[slot - 1] + 1 for slot in range(8))


def chained_lookup(keys, query, nil):
    return {"out": [place(keys, key, nil) for key in query]}


def crc32(starts, data):
    return {"out": [zlib.crc32(bytes(row)) for row in rows(starts, data)]}


def heap_push_all(a):
    heaps = [[] for _ in a]
    for heap, row in zip(heaps, a, strict=True):
        for item in row:
            heapq.heappush(heap, item)
    return {"a": heaps}


def three_smallest(a, most):
    return {"out": [heapq.nsmallest(3, [*row, most, most]) for row in a]}


# Sorts and searches


def heap_sort(a):
    return {"a": [sorted(row) for row in a]}


insertion_sort = quicksort = heap_sort


def merge_sort(a, after):
    assert after["a"] == [sorted(row) for row in a]


def quickselect(a, rank, after):
    assert after["out"] == [sorted(row)[k] for row, k in zip(a, rank, strict=True)]


def counting_sort_by_digit(a):
    return {"scratch": [sorted(row, key=lambda item: item % 4) for row in a]}


def next_permutation(a):
    def following(row):
        """The least of the rows that agree up to some place, are larger there, and ascend after it."""
        pairs = itertools.combinations(range(len(row)), 2)
        later = [[*row[:k], row[j], *sorted(row[k:j] + row[j + 1 :])] for k, j in pairs if row[j] > row[k]]
        return min(later, default=sorted(row))

    return {"a": [following(row) for row in a]}


binary_search = chained_lookup


def galloping_search(keys, query):
    return {"out": [bisect.bisect_right(keys, key) for key in query]}


def sentinel_search(a, query, nil):
    return {"out": [place(row, key, nil) for row, key in zip(a, query, strict=True)]}


def reduce_and_look_up(x, table, out):
    return {"out": [dict(enumerate(table)).get(*each) for each in zip(x, out, strict=True)]}


def remap_twice(x, table, first, nil):
    codes = dict(enumerate(table, first))
    return {"out": [codes.get(codes.get(code), nil) for code in x]}


def clamped_and_wrapped_lookup(x, table, wrap):
    clamped = np.take(table, x, mode="clip").tolist()
    halved = [dict(enumerate(table)).get(v // 2 % 2**32, 0) for v in x]
    return {
        "out": [wrap(100 * a + table[v % len(table)] + 10000 * b) for a, v, b in zip(clamped, x, halved, strict=True)]
    }


# Dynamic programming


def _words(a, b, lengths):
    return [(bytes(x[:m]), bytes(y[:n])) for x, y, (m, n) in zip(a, b, lengths, strict=True)]


def edit_distance(a, b, lengths):
    @functools.cache
    def distance(x, y):
        if not (x and y):
            return len(x + y)
        return min(distance(x[1:], y) + 1, distance(x, y[1:]) + 1, distance(x[1:], y[1:]) + (x[0] != y[0]))

    return {"out": [distance(*pair) for pair in _words(a, b, lengths)]}


def longest_common_subsequence(a, b, lengths):
    return {"out": [max(map(len, {*subsets(x)} & {*subsets(y)})) for x, y in _words(a, b, lengths)]}


def knapsack(weight, worth, room, after):
    for weights, worths, limit, found in zip(weight, worth, room, after["out"], strict=True):
        fitting = [chosen for chosen in subsets(range(4)) if sum(weights[k] for k in chosen) <= limit]
        assert found == max(sum(worths[k] for k in chosen) for chosen in fitting)


def fewest_coins(weight, room, nil):
    def fewest(coins, amount):
        handfuls = (each for size in range(12) for each in itertools.combinations_with_replacement(coins, size))
        return next((len(each) for each in handfuls if sum(each) == amount), nil)

    return {"out": list(map(fewest, weight, room))}


def longest_increasing_subsequence(a):
    return {"out": [max(len(each) for each in subsets(row) if list(each) == sorted(set(each))) for row in a]}


def largest_sum_of_nonadjacent(prices):
    apart = [each for each in subsets(range(len(prices[0]))) if 1 not in np.diff(each)]
    return {"out": [max(sum(row[k] for k in each) for each in apart) for row in prices]}


# Strings


def knuth_morris_pratt(starts, text, pattern):
    return {"out": [len(re.findall(b"(?=%s)" % bytes(pattern), bytes(row))) for row in rows(starts, text)]}


def horspool(starts, text, pattern, wrap):
    return {"out": [wrap(bytes(row).find(bytes(pattern))) for row in rows(starts, text)]}


rabin_karp, bitap = knuth_morris_pratt, horspool


def glob_match(names, globs):
    pairs = zip(names, globs, strict=True)
    return {"out": [fnmatch.fnmatchcase(*(bytes(row).rstrip(b"\0") for row in pair)) for pair in pairs]}


def utf8_decode(starts, data):
    return {"out": [list(map(ord, bytes(row).decode().ljust(4, "\0"))) for row in rows(starts, data)]}


def varint_round_trip(x):
    return {"out": x, "code": [[v // 128**k % 128 + 128 * (v >= 128 ** (k + 1)) for k in range(10)] for v in x]}


def run_length_encode(a, runs):
    codes = [[x for item, run in itertools.groupby(row) for x in (item, len(list(run)))] for row in a]
    return {"runs": [code + runs[0][len(code) :] for code in codes], "out": [len(code) // 2 for code in codes]}


def parse_integer(text, most):
    return {"out": [number * (number <= most) for number in (int(bytes(row).strip(b",")) for row in text)]}


# Graphs


def _sparse(starts, columns, weights=None):
    return sparse.csr_array((weights or [1] * len(columns), columns, starts), (len(starts) - 1,) * 2)


def sparse_product(starts, columns, weights, x):
    return {"out": _sparse(starts, columns, weights) @ x}


def count_triangles(starts, columns):
    linked = _sparse(starts, columns).toarray()
    return {"out": np.diagonal(np.linalg.matrix_power(linked, 3)) // 2}


def first_free_colour(starts, columns, colour):
    return {"out": [min({*range(9)} - {colour[v] for v in row}) for row in rows(starts, columns)]}


def _distances(graph, source, unreached):
    return {
        "distance": [
            [unreached if d == math.inf else d for d in row] for row in csgraph.floyd_warshall(graph)[source].tolist()
        ]
    }


def breadth_first_search(starts, columns, source, nil):
    return _distances(_sparse(starts, columns), source, nil)


def dijkstra(starts, columns, weights, source, most):
    return _distances(_sparse(starts, columns, weights), source, most)


# Integers


def binary_gcd(a, b):
    return {"out": np.gcd(a, b)}


def modular_inverse(a, modulus):
    return {"out": [pow(x, -1, m) if math.gcd(x, m) == 1 else 0 for x, m in zip(a, modulus, strict=True)]}


def modular_power(a, exponent, modulus):
    return {"out": list(map(pow, a, exponent, modulus))}


def integer_square_root(size):
    return {"out": list(map(math.isqrt, size))}


def totient(small):
    return {"out": [sum(math.gcd(k, n) == 1 for k in range(n)) for n in small]}


def count_set_bits(x, bits):
    return {"out": [(v % 2**bits).bit_count() for v in x]}


def morton_code(x, small, wrap):
    pairs = [zip(f"{b:016b}", f"{a % 2**16:016b}", strict=True) for a, b in zip(x, small, strict=True)]
    return {"out": [wrap(int("".join(map("".join, digits)), 2)) for digits in pairs]}


def calendar_date(days):
    return {"out": [list((datetime.date(1999, 1, 1) + datetime.timedelta(day)).timetuple()[:3]) for day in days]}


# Records


def stamp_and_count(pairs, t, wrap):
    return {"pairs": [[stamp, wrap(count + 1)] for stamp, (_, count) in zip(t, pairs, strict=True)], "out": t}


def running_statistics(stats, t):
    count, total, largest = np.transpose(stats)
    count, total, largest = count + 1, total + t, np.maximum(largest, t)
    return {"stats": np.c_[count, total, largest], "out": largest + total // count}


def sort_triples(flat):
    ordered = np.sort(np.reshape(flat, (-1, 3)))
    return {"flat": ordered.ravel(), "out": ordered[:, 1]}


def decorrelate_colours(flat, dtype):
    red, green, blue = np.array(flat, dtype).reshape(-1, 3).T
    return {"flat": np.c_[blue - green, green ^ 1, red - green].ravel(), "out": (blue - green) | (red - green)}


def xorshift128(state, dtype):
    x, y, z, w = np.array(state, dtype).T
    t, last = x.astype(np.uint32) ^ x.astype(np.uint32) << 11, w.astype(np.uint32)
    new = (last ^ last >> 19 ^ t ^ t >> 8).astype(dtype)
    return {"state": np.c_[y, z, w, new], "out": new % 6}


def bounce_particles(p, dt, bounces):
    speed = np.array(p)[:, 2:] - [0, 2 * dt]
    free = np.array(p)[:, :2] + speed * dt
    folded = 10 - np.abs(10 - np.abs(free))
    return {"p": np.c_[folded, np.where(folded == free, speed, -speed)], "bounces": bounces + (folded != free).sum(1)}


# Images


def box_blur(image, radius):
    return {"out": np.rint(ndimage.uniform_filter1d(np.array(image, float), 2 * radius + 1, mode="nearest"))}


def game_of_life(cells):
    block = ndimage.correlate(cells, np.ones((3, 3)), mode="wrap")
    return {"out": (block == 3) | ((block == 4) & np.equal(cells, 1))}


def sobel(image):
    return {"out": np.abs(ndimage.sobel(image, mode="constant")).clip(max=255)}


def median_of_three(image):
    return {"out": ndimage.median_filter(image, footprint=[[1, 0, 1, 0, 1]], mode="mirror")}


def alpha_blend(top, canvas):
    alpha = np.array(top)[:, 3:] / 255
    return {"canvas": np.rint(np.array(top)[:, :3] * alpha + canvas * (1 - alpha))}


def resample_linear(line, step, out):
    return {"out": np.floor(np.interp(np.arange(len(out)) * step / 256, range(len(line)), line))}


# Totals and groups


def histogram(x, low, bins, outliers):
    counts = [sum(v in range(low + 3 * k, low + 3 * k + 3) for v in x) for k in range(len(bins))]
    return {"bins": np.add(bins, counts), "outliers": [outliers[0] + len(x) - sum(counts)]}


def bounding_boxes(labels, nil, most):
    boxes = ndimage.find_objects(np.where(np.equal(labels, nil), 0, np.add(labels, 1)), 7)
    return {
        "low": [[axis.start for axis in box] if box else [most] * 2 for box in boxes],
        "high": [[axis.stop - 1 for axis in box] if box else [0] * 2 for box in boxes],
    }


def sieve_into_bits(composite, bits, wrap):
    marks = sum(1 << n for n in range(bits * len(composite)) if any(n % k == 0 for k in range(2, n)))
    return {"composite": [wrap(marks >> bits * word) for word in range(len(composite))]}


def _blocks(items):
    return [items[start : start + 32] for start in range(0, len(items), 32)]


def block_scan(small):
    return {"out": np.concatenate([np.cumsum(block) for block in _blocks(small)])}


def bitonic_sort(x):
    return {"x": np.concatenate([sorted(block) for block in _blocks(x)])}


def block_compaction(small, out):
    odd = [[v for v in block if v % 2] for block in _blocks(small)]
    filled = [kept + rest[len(kept) :] for kept, rest in zip(odd, _blocks(out), strict=True)]
    return {"out": functools.reduce(operator.add, filled), "best": list(map(len, odd))}


def tiled_product(matrix, vector):
    return {"out": np.array(matrix) @ vector}


# Vectors and signals


def bouncing_particles(x, v, cell, momentum, dt):
    x, v, momentum = (np.array(each) for each in (x, v, momentum))
    for p, axis in np.ndindex(x.shape):
        speed = v[p, axis] - 10 * dt * (axis == 2)
        reached = x[p, axis] + dt * speed
        x[p, axis] = sorted((0, reached, 8))[1]
        v[p, axis] = speed if x[p, axis] == reached else -speed
        momentum[cell[p], axis] += v[p, axis]
    return {"x": x, "v": v, "momentum": momentum}


def compose_quaternions(turns, counts):
    def composed(quaternions):
        matrices = (np.array([[w + x * 1j, y + z * 1j], [-y + z * 1j, w - x * 1j]]) for w, x, y, z in quaternions)
        return functools.reduce(np.matmul, matrices, np.eye(2, dtype=complex))[0].view(float).tolist()

    return {"out": [composed(each[:count]) for each, count in zip(turns, counts, strict=True)]}


def skyline_product(starts, first, values, x):
    columns = [start + k for start, row in zip(first, rows(starts, values), strict=True) for k in range(len(row))]
    return {"out": sparse.csr_array((values, columns, starts), (len(first), len(x))) @ np.array(x)}


def nearest_centre(points, centres, inertia):
    distances = spatial.distance.cdist(points, centres, "sqeuclidean")
    return {"labels": distances.argmin(axis=1), "inertia": inertia + distances.min(axis=1).sum(keepdims=True)}


def matrix_power(edges, steps):
    return {"out": np.array([np.linalg.matrix_power(m, k) % 1009 for m, k in zip(edges, steps, strict=True)])}


def bezier_points(control, ts):
    return {"out": interpolate.BPoly(np.array(control, float)[:, None], [0, 1])(ts)}


def life_by_windows(board):
    neighbours = ndimage.convolve(board, [[1, 1, 1], [1, 0, 1], [1, 1, 1]], mode="constant")
    return {"out": ((neighbours == 3) | (neighbours == 2) & np.equal(board, 1)).astype(int)}


def luhn_check_digit(digits):
    def is_valid(number):
        return (sum(number[::-2]) + sum(int("0246813579"[digit]) for digit in number[-2::-2])) % 10 == 0

    return {"out": [next(last for last in range(10) if is_valid([*row, last])) for row in digits]}


def kalman_update(state, spread, seen, noise, after):
    """The same update in information form."""
    before = np.linalg.inv(spread)
    expected = np.linalg.inv(before + np.diag([1, 1, 0, 0]) / noise)
    information = np.matvec(before, state) + np.pad(seen, ((0, 0), (0, 2))) / noise
    np.testing.assert_allclose(after["spread"], expected, atol=1e-5)
    np.testing.assert_allclose(after["state"], np.matvec(expected, information), atol=1e-4)


def principal_variances(clouds, after):
    expected = [linalg.svdvals(np.cov(cloud, rowvar=False, bias=True)) for cloud in clouds]
    np.testing.assert_allclose(after["out"], expected, atol=1e-5)


def swinging_springs(state, stiffness, steps, after):
    flows = [linalg.expm(np.array([[0, 1], [-k, 0]]) * n / 16) for k, n in zip(stiffness, steps, strict=True)]
    np.testing.assert_allclose(after["state"], np.matvec(flows, state), atol=1e-5)


def softmax_of_rows(scores, scale, after):
    np.testing.assert_allclose(after["out"], special.softmax(scale * np.array(scores), axis=1), rtol=1e-5)


def half_layer_norm(tokens, table, gain, after):
    np.testing.assert_allclose(after["out"], gain * stats.zscore(table, axis=1)[tokens], rtol=1e-3, atol=1e-6)


def fft_butterflies(samples, after):
    np.testing.assert_allclose(after["out"], np.fft.fft(samples), atol=1e-5)
