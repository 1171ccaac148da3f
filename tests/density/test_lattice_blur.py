import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from tomato_seg.density.lattice_blur import TAPS, Blocks, add_up, blur_near_counts, padded
from tomato_seg.runtime.threads import Team


@given(
    st.tuples(st.integers(1, 14), st.integers(1, 14), st.integers(1, 100)),
    st.sampled_from([0.001, 0.03, 1.0]),
    st.sampled_from([np.int32, np.float32]),
    st.integers(0, 99),
)
def test_the_blur_equals_a_dense_one_next_to_every_count(inner, filled_share, dtype, seed):
    rng = np.random.default_rng(seed)
    counts = np.pad(rng.integers(1, 500, inner) * (rng.random(inner) < filled_share), 1)
    expected = counts.astype(float)
    for axis in range(3):
        expected = ndimage.convolve1d(expected, np.append(TAPS[:0:-1], TAPS), axis, mode="constant")

    lattice, box = np.zeros(padded(*counts.shape), dtype), tuple(map(slice, counts.shape))
    lattice[box] = counts
    nodes = np.flatnonzero(lattice)
    halves = lattice.ravel()[nodes] // 2
    parts = [Blocks.of(nodes, own, lattice.size) for own in (halves, lattice.ravel()[nodes] - halves)]
    total = add_up([part._replace(cells=part.cells.astype(dtype)) for part in parts], Team(1))
    assert_allclose(total.nonzero(), (nodes, lattice.ravel()[nodes]))
    field = blur_near_counts(total, lattice.shape, Team(1)).reshape(lattice.shape)
    near = ndimage.maximum_filter(counts, 3) > 0
    assert_allclose(field[box][near], expected[near], rtol=1e-5)
