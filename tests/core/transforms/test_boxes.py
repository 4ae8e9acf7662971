"""Boxes and addresses, against the sets that they stand for."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch.transforms import boxes
from anabranch.transforms.addresses import Address, Term, items_may_meet, splits, unravelled

many = settings(max_examples=300)
axes = st.lists(st.tuples(st.sampled_from([1, 2, 3, 4, 8, 12, 24]), st.integers(1, 4)), max_size=3)
some_boxes = st.builds(boxes.box, st.integers(0, 12), axes)
factors = st.sampled_from([-12, -4, -1, 0, 1, 2, 3, 4, 12])
terms = st.builds(
    lambda factor, low, more: Term(factor, low, low + more), factors, st.integers(0, 2), st.integers(0, 3)
)
addresses = st.builds(Address, st.integers(-6, 6), st.tuples(terms, terms), st.lists(terms, max_size=2).map(tuple))


def members(start, axes):
    return {start + sum(steps) for steps in itertools.product(*(range(0, by * count, by) for by, count in axes))}


def elements(address):
    """Each element that the address may be, with the item and the other values that give it."""
    every = (*address.axes, *address.others)
    for values in itertools.product(*(range(term.low, term.high + 1) for term in every)):
        yield address.start + sum(term.factor * value for term, value in zip(every, values, strict=True)), values


@many
@given(st.integers(0, 12), axes)
def test_a_box_has_the_bytes_of_its_axes(start, axes):
    box, expected = boxes.box(start, axes), members(start, axes)
    assert members(box.start, box.axes) == expected
    assert box.stop == max(expected) + 1


@many
@given(some_boxes, some_boxes)
def test_a_box_covers_only_its_subsets(outer, inner):
    assert outer.covers(outer) or len(members(outer.start, outer.axes)) < math.prod(n for _, n in outer.axes)
    if outer.covers(inner):
        assert members(inner.start, inner.axes) <= members(outer.start, outer.axes)


def test_the_interior_of_an_image_covers_what_a_window_reads_of_it_and_no_more():
    def part(row, column, rows, columns):
        return boxes.box(100 * row + column, [(1, columns), (100, rows)])

    interior = part(1, 1, 48, 98)
    assert all(interior.covers(part(row, column, 46, 96)) for row in (1, 2, 3) for column in (1, 2, 3))
    assert not any(interior.covers(part(2, column, 46, 96)) for column in (0, 4))


@many
@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), axes)
def test_joining_boxes_keeps_their_bytes(starts, axes):
    joined = boxes.joined(boxes.box(start, axes) for start in starts)
    assert set().union(*(members(box.start, box.axes) for box in joined)) == set().union(
        *(members(start, axes) for start in starts)
    )


def test_channels_join_into_an_image():
    assert boxes.joined(boxes.box(4 * channel, [(1, 4), (12, 50)]) for channel in range(3)) == [boxes.interval(0, 600)]


@many
@given(addresses)
def test_the_box_of_an_address_has_its_elements(address):
    box = address.box(2)
    assert members(box.start, box.axes) == {2 * element + byte for element, _ in elements(address) for byte in (0, 1)}


@settings(max_examples=500)
@given(addresses, addresses, st.booleans())
def test_items_that_meet_are_never_said_not_to(one, other, is_alike):
    other = other._replace(axes=one.axes) if is_alike else other
    users = {}
    for element, values in elements(one):
        users.setdefault(element, set()).add(values[:2])
    if any(users.get(element, set()) - {values[:2]} for element, values in elements(other)):
        assert items_may_meet(one, other)


def test_items_are_told_apart_in_the_usual_layouts():
    def address(start, row, column, *others):
        return Address(start, (Term(row, 0, 99), Term(column, 0, 49)), others)

    assert not items_may_meet(address(0, 50, 1), address(0, 50, 1))
    assert not items_may_meet(address(0, 150, 3, Term(1, 0, 2)), address(2, 150, 3))  # channels
    assert not items_may_meet(address(0, 50, 1, Term(5000, 0, 2)), address(5000, 50, 1))  # planes
    assert not items_may_meet(address(0, 100, 2), address(1, 2, 200))  # even and odd elements
    assert not items_may_meet(address(0, 100, 1), address(50, 100, 1))  # the two halves of each row
    assert items_may_meet(address(0, 50, 1), address(1, 50, 1))
    assert items_may_meet(address(0, 1, 0), address(0, 1, 0))


@many
@given(addresses)
def test_unravelled_coordinates_are_numpys(address):
    numbers = list(elements(address))
    found = unravelled(address, (20, 3, 4))
    if found is not None and all(0 <= number < 240 for number, _ in numbers):
        coordinates = zip(*([value for value, _ in elements(each)] for each in found), strict=True)
        assert list(coordinates) == [np.unravel_index(number, (20, 3, 4)) for number, _ in numbers]


def test_a_row_and_a_place_in_it_unravel():
    row, place = Term(50, 0, 9), Term(1, 0, 47)
    assert unravelled(Address(52, (row,), (place,)), (11, 50)) == [
        Address(1, (Term(1, 0, 9),), (Term(0, 0, 47),)),
        Address(2, (Term(0, 0, 9),), (place,)),
    ]
    assert unravelled(Address(53, (row,), (place,)), (11, 50)) is None


def test_a_finer_grid_splits_each_axis():
    assert splits((6, 20), (2, 3, 4, 5)) == ((2, 3), (4, 5))
    assert splits((4, 30), (2, 3, 4, 5)) is None
    assert splits((6,), (2, 3, 4)) is None
    assert Address(0, (Term(2, 0, 5),)).over((6,), (2, 3)).axes == (Term(6, 0, 1), Term(2, 0, 2))
