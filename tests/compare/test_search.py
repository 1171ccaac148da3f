import numpy as np
import pytest
from hypothesis import given
from skimage.draw import random_shapes

from tests.compare.spaces import random_pair, seeds, worm
from tomato_seg.compare import MetricSpace, gromov_wasserstein, search, similar_segments

ELL = np.zeros((30, 30), int)
ELL[3:25, 3:8] = ELL[20:25, 3:18] = 1
BAR = np.zeros((30, 30), int)
BAR[3:28, 3:9] = 1


def side_by_side(*masks):
    height = max(map(len, masks))
    return np.hstack([label * np.pad(mask, ((0, height - len(mask)), (0, 0))) for label, mask in enumerate(masks, 1)])


@pytest.fixture(scope="module")
def shapes():
    image = random_shapes((300, 300), 120, 120, min_size=4, max_size=35, rng=0)[0] @ [1, 256, 65536]
    return np.where(image == image.max(), 0, image)


@given(seeds)
def test_each_layer_is_a_lower_bound_on_the_next(seed):
    x, y = map(search.Decomposition, random_pair(seed))
    assert x.rough_bound(y) <= x.fine_bound(y, x.spectrum()) <= x.distance(y) + 1e-7


@pytest.mark.parametrize("scale_free", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "geodesic"])
def test_the_layers_give_the_top_ten_of_a_plain_loop(shapes, metric, scale_free):
    spaces = {k: MetricSpace.from_segment(shapes, k, samples=24, metric=metric) for k in np.unique(shapes)[1:].tolist()}
    spaces = {k: space.normalized() if scale_free else space for k, space in spaces.items()}
    label = list(spaces)[7]
    expected = sorted((gromov_wasserstein(spaces[label], space), k) for k, space in spaces.items() if k != label)[:10]
    for exhaustive in (False, True):
        found = similar_segments(shapes, label, samples=24, metric=metric, scale_free=scale_free, exhaustive=exhaustive)
        assert [(match.distance, match.label) for match in found] == expected


def test_most_segments_never_reach_the_costly_distance(shapes, monkeypatch):
    calls = []
    monkeypatch.setattr(search, "gromov_wasserstein", lambda x, y: calls.append(y) or gromov_wasserstein(x, y))
    similar_segments(shapes, np.unique(shapes)[8], count=3)
    assert 3 <= len(calls) < len(np.unique(shapes)) / 3


def test_the_matches_do_not_depend_on_the_threads(shapes):
    one, three = (similar_segments(shapes, np.unique(shapes)[8], samples=32, workers=count) for count in (1, 3))
    assert one == three


def test_pose_never_counts_and_size_only_if_asked():
    labels = side_by_side(ELL, BAR, np.kron(ELL, np.ones((2, 2), int)), np.rot90(ELL), ELL.T)
    matches = similar_segments(labels, 1)
    assert [match.label for match in matches] == [4, 5, 2, 3]
    assert matches[0].distance == matches[1].distance == 0
    assert [match.label for match in similar_segments(labels, 1, scale_free=True)] == [4, 5, 3, 2]


def test_geodesics_find_a_bent_copy():
    labels = side_by_side(worm(0), worm(5), worm(0, length=45))
    assert similar_segments(labels, 1)[0].label == 3
    assert similar_segments(labels, 1, metric="geodesic")[0].label == 2


def test_other_images_are_searched_and_only_the_query_itself_is_left_out():
    labels, other = side_by_side(ELL, BAR), side_by_side(ELL.T, BAR)
    found = similar_segments(labels, 1, among=[labels, np.zeros((4, 4), int), other])
    assert [(match.image, match.label) for match in found] == [(2, 1), (0, 2), (2, 2)]
    assert similar_segments(labels, 1, among=other)[0] == (1, 0, 0)
    assert similar_segments(labels, 1, among=np.stack([labels, other]))[0] == (1, 0, 1)
    assert similar_segments(ELL, 1) == []


def test_voxel_size_counts_in_a_stack():
    labels = np.zeros((9, 9, 20), np.uint64)
    labels[:4, 0, 0], labels[0, :4, 5], labels[0, 0, 10:17], labels[8, 8, 8] = 1, 2, 2**40, 4
    assert similar_segments(labels, 1)[0].label == 2
    assert similar_segments(labels, 1, spacing=(2, 1, 1))[0].label == 2**40


def test_progress_rises_and_can_abandon_the_search(shapes):
    shares = []
    similar_segments(shapes, np.unique(shapes)[1], samples=16, progress=shares.append)
    assert shares == sorted(shares)
    assert 0 == shares[0] < shares[-1] < 1
    with pytest.raises(ZeroDivisionError):
        similar_segments(shapes, np.unique(shapes)[1], progress=lambda done: 1 / done)


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        (0, {}, "not segmented"),
        (2, {}, "no segment 2"),
        (1, {"count": 0}, "count"),
        (1, {"metric": "bent"}, "geodesic"),
        (1, {"samples": 1001}, "at most 1000"),
        (1, {"among": [np.ones((2, 2, 2), int)]}, "2-D"),
    ],
)
def test_bad_requests_are_refused(label, options, message):
    with pytest.raises(ValueError, match=message):
        similar_segments(ELL, label, **options)
