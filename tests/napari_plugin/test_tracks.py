import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtWidgets import QApplication

import tomato_seg as ts


@pytest.fixture
def lapse():
    """One disc moves down, and another divides at time 3."""
    y, x = np.indices((90, 120))
    frames = [[(15 + 8 * t, 20, 8), *([(45, 80, 11)] if t < 3 else [(33, 80, 8), (57, 80, 8)])] for t in range(6)]
    return np.uint8([200 * sum(np.hypot(y - cy, x - cx) < r for cy, cx, r in discs) for discs in frames])


def track(app, lapse, method):
    app.viewer.add_image(lapse, name="cells", scale=(1, 2, 2), axis_labels=("t", "y", "x"))
    app.widget.source.track.click()
    app.segment(method=method)


@pytest.mark.parametrize("method", ["peaks", "regions"])
def test_the_box_gives_the_labels_of_the_api_and_of_the_copied_code(app, lapse, method):
    track(app, lapse, method)
    expected, colors = ts.segment(lapse, axes="TYX", method=method, track=True), []
    assert_array_equal(app.layer.data, expected)
    for time in (0, 5):
        app.viewer.dims.set_current_step(0, time)
        colors.append(app.colors()[time, 15 + 8 * time, 20])
    assert_array_equal(*colors)
    app.press("Copy code")
    exec(code := QApplication.clipboard().text(), names := {"viewer": app.viewer})
    assert_array_equal(names["labels"], expected)
    assert "--track" in code


def test_the_tracks_layer_has_the_paths_and_the_division_and_follows_edits(app, lapse):
    track(app, lapse, "peaks")
    tracks, labels = app.viewer.layers["cells tracks"], app.layer.data.copy()
    assert_allclose(tracks.data[tracks.data[:, 0] == labels[0, 15, 20], 1:], [(t, 15 + 8 * t, 20) for t in range(6)])
    assert tracks.graph == {labels[5, y, 80]: [labels[0, 45, 80]] for y in (33, 57)}
    assert list(tracks.scale) == [1, 2, 2]

    app.viewer.dims.set_current_step(0, 0)
    app.widget.bench.output.line_drawn.emit([(45, 60), (45, 100)])
    app.wait()
    assert np.setdiff1d(app.layer.data, labels).tolist() == [5]
    assert 5 in tracks.data[:, 0]

    app.widget.source.track.click()
    app.segment()
    assert tracks not in app.viewer.layers
