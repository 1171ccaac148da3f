import operator

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal

from tomato_seg.runtime.lanes import (
    LANES,
    any_lane,
    as_float,
    filled,
    lane_sum,
    list_lanes,
    load,
    scratch,
    store,
    where,
)

rng = np.random.default_rng(0)
FLOATS = rng.choice(np.float32([np.nan, -np.inf, -1.5, 0, 0.1, 3, 1e15]), (2, LANES))
INTEGERS = rng.integers(0, 32, (2, LANES)).astype(np.uint32)
INTEGERS[0, ::2] += 1 << 31  # Negative, if taken as signed.
COMPARISONS = ["lt", "le", "eq", "ne", "ge", "gt"]


@pytest.mark.parametrize(
    ("values", "name"),
    [(FLOATS, name) for name in ["add", "sub", "mul", "truediv", *COMPARISONS]]
    + [(INTEGERS, name) for name in ["add", "sub", "mul", "and_", "or_", "lshift", "rshift", "lt"]]
    + [(INTEGERS.view(np.int32), name) for name in ["sub", "lt", "rshift"]],
)
def test_an_operator_gives_the_bits_that_numpy_does(values, name):
    operation, is_comparison = getattr(operator, name), name in COMPARISONS

    @numba.njit
    def apply(values, out):
        a, b = load(values, 0), load(values, LANES)
        for row, result in enumerate((operation(a, b), operation(a, 3), operation(3, b))):
            if is_comparison:
                store(out, row * LANES, where(result, filled(out.dtype.type(1)), 0))
            else:
                store(out, row * LANES, result)

    (a, b), out = values, np.empty((3, LANES), values.dtype)
    apply(values, out)
    with np.errstate(all="ignore"):
        assert_array_equal(out, [operation(a, b), operation(a, 3), operation(3, b)])


def test_any_lane_sees_each_lane_of_converted_integers():
    has_a_count = numba.njit(lambda counts: any_lane(as_float(load(counts, 0)) > 0.5))
    assert all(map(has_a_count, np.eye(LANES, dtype=np.int32)))
    assert not has_a_count(np.zeros(LANES, np.int32))


def test_a_sum_takes_each_lane_once():
    assert numba.njit(lambda values: lane_sum(load(values, 0)))(2.0 ** np.arange(LANES)) == 2**LANES - 1


def test_scratch_starts_on_a_cache_line():
    rooms = [make(count) for make in [numba.njit(lambda count: scratch(count))] for count in range(1, 9)]
    assert all(room.ctypes.data % 64 == 0 and len(room) >= count * LANES for count, room in enumerate(rooms, 1))


def test_the_bounds_check_covers_the_last_lane():
    read = numba.njit(lambda values, at: any_lane(load(values, at) > 0), boundscheck=True)
    assert read(np.ones(LANES + 1), 1)
    for at in (-1, 2):
        with pytest.raises(IndexError):
            read(np.ones(LANES + 1), at)


def test_a_strided_array_or_mixed_lanes_do_not_compile():
    add = numba.njit(lambda a, b: any_lane(load(a, 0) + load(b, 0) > 0))
    for other in (np.ones(2 * LANES)[::2], np.ones(LANES, np.float32)):
        with pytest.raises(TypingError):
            add(np.ones(LANES), other)


def test_listing_lanes_appends_their_places():
    @numba.njit
    def places(flags, out):
        count = 0
        for at in range(0, len(flags), LANES):
            count = list_lanes(load(flags, at) != 0, at, out, count)
        return out[:count]

    flags = np.unpackbits(np.arange(256, dtype=np.uint8)).astype(np.int32)
    assert_array_equal(places(flags, np.empty(len(flags), np.uint32)), np.flatnonzero(flags))
