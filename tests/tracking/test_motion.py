import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from tomato_seg.tracking.layers import keeps_pace
from tomato_seg.tracking.motion import Lattice, find_motion
from tomato_seg.tracking.votes import majority


def test_two_parts_find_their_own_steps_though_the_exposure_changes():
    before = data.astronaut()[None, 100:260, 150:390].copy()
    now = np.concatenate([np.roll(before, (3, 9), (1, 2))[:, :80], np.roll(before, -12, 2)[:, 80:]], axis=1)
    lattice = Lattice.of(before.shape[:-1], 10_000)
    _, y, x = lattice.points.T
    motion = find_motion(np.uint8(0.8 * now), before, lattice, y >= 80, 0 * lattice.points)
    expected = np.where((y < 80)[:, None], (0, -3, -9), (0, 0, 12))
    inner = (x >= 40) & (x < 200) & (y > 3)  # The outer cells hold what was rolled in from the other side.
    assert (motion.steps == expected).all(axis=1)[inner].mean() > 0.8
    assert motion.matches[inner].mean() > 0.95


def test_the_still_part_of_a_turning_id_does_not_keep_pace():
    lattice = Lattice.of((1, 100, 200), 5000)
    _, y, x = lattice.points.T
    moves, owners = (x < 130) & (y < 80), 1 + (y >= 80)
    steps = np.int32(np.rint(np.column_stack([0 * x, 0.04 * (x - 60), 8 - 0.04 * (y - 40)]) * moves[:, None]))
    assert np.array_equal(
        keeps_pace(lattice, np.ascontiguousarray(steps), np.arange(len(x)), owners), moves | (owners == 2)
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 5)), min_size=1))
def test_the_majority_has_the_most_votes(votes):
    groups, values, weights = np.transpose(votes)
    table = np.zeros((4, 5))
    np.add.at(table, (groups, values), weights * (values > 0))
    found = majority(groups, values, weights, 4)
    assert found.votes.tolist() == table.max(axis=1).tolist() == table[range(4), found.value].tolist()
