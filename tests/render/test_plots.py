import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import tomato_seg as ts
from tomato_seg.render.plots import plot_counts, plot_diagram, plot_prominences


@pytest.fixture
def axes():
    return Figure().add_subplot()


def test_the_diagram_parts_prominent_from_merged_peaks_along_tau(axes):
    line = plot_diagram(axes, np.array([[10, -np.inf], [8, 3], [5, 4]]), tau=2)
    drawn = {points.get_label(): points.get_xydata().tolist() for points in axes.lines}
    assert drawn["merged"] == [[5, 4]]
    assert drawn["prominent"] == [[10, pytest.approx(2.44)], [8, 3]]
    assert line.get_xdata() - line.get_ydata() == pytest.approx([2, 2])


def test_the_histogram_counts_every_prominence_and_marks_tau(axes):
    line = plot_prominences(axes, np.array([0.1, 0.1, 3.0]), tau=5)
    assert axes.patches[0].get_data().values.sum() == 3
    assert line.get_xdata()[0] == 5 < axes.get_xlim()[1]


def test_the_count_falls_by_one_at_each_level(axes):
    plot_counts(axes, np.array([1.0, 2.0, 7.0]))
    assert axes.lines[0].get_xydata().tolist() == [[1, 3], [2, 2], [7, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tau", [None, 0, 1.5, np.inf])
@pytest.mark.parametrize("image", [np.full((20, 20), np.nan), np.ones((20, 20)), np.indices((20, 20))[0] ** 2 % 7])
def test_any_hierarchy_can_be_plotted(image, tau):
    figure = ts.plot_hierarchy(ts.build_hierarchy(image), tau)
    figure.savefig(io.BytesIO(), dpi=20)
    assert [axes.get_title() for axes in figure.axes] == ["Persistence diagram", "Prominences"]
