"""Fields with no objects, and with things in them that are none."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import tomato_seg as ts
from scripts.benchmark_peaks import FIELDS, f1_score, nuclei
from tests.methods.peaks.fields import discs, grainy, noise, peaks

pytestmark = pytest.mark.filterwarnings("error")


SLOPE = np.linspace(0, 1, 256)
FAULTS = {
    "uneven light": lambda image: image * (0.4 + SLOPE) + 3 * SLOPE[:, None] ** 2,
    "hot pixels": lambda image: np.where(noise(256, 256) > 3, 1000, image),
    "bright debris": lambda image: image + np.pad(np.full((12, 12), 50), 122),
    "scattered gaps": lambda image: np.where(noise(256, 256) > 2, np.nan, image),
    "saturation": lambda image: image.clip(0.3, 0.7),
    "few photons": lambda image: np.random.default_rng(0).poisson(4 * image.clip(0)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_of_the_microscope_cost_little(field, fault):
    assert f1_score(peaks(FAULTS[fault](field[0])), field[1]) > 0.93


@pytest.mark.parametrize("deviation", [0, 1])
@pytest.mark.parametrize("shape", [(30, 30), (1260, 1260), (30, 60, 60)])
def test_an_empty_field_has_no_objects(shape, deviation):
    assert not peaks(deviation * noise(*shape), channel_axis=None).any()


def test_the_grain_of_enlarged_noise_is_not_taken_for_objects():
    assert not peaks(ndimage.zoom(noise(128, 128), 2, order=1)).any()


@pytest.mark.parametrize("sigma", [0.6, 1, 1.5, 2, 3])
@pytest.mark.parametrize("shape", [(512, 512), (40, 96, 96)])
def test_noise_of_any_grain_holds_no_objects(shape, sigma):
    assert not peaks(grainy(shape, sigma), channel_axis=None).any()


@pytest.mark.parametrize(("width", "level"), [(2, 5000), (3, 100), (5, 1000)])
@pytest.mark.parametrize("name", ["plain", "crowded", "70 pixels wide", "3-D"])
def test_a_hot_cluster_changes_neither_the_size_nor_the_other_objects(name, width, level):
    image, truth = nuclei(**{"shape": (384, 384)} | FIELDS[name])
    size = ts.build_hierarchy(image, method="peaks", channel_axis=None).object_size
    image[(slice(20, 20 + width),) * image.ndim] = level
    tree = ts.build_hierarchy(image, method="peaks", channel_axis=None)
    assert tree.object_size == pytest.approx(size, rel=0.1)
    assert f1_score(tree.cut(), truth) > 0.93


def test_a_gap_in_the_data_is_not_a_foreground(field):
    image, truth = field
    gap = np.broadcast_to(SLOPE > 0.7, image.shape)
    labels = peaks(np.where(gap, np.nan, image))
    assert not labels[gap].any()
    assert f1_score(labels, truth * ~gap) > 0.9
    assert np.array_equal(peaks(np.ma.array(np.where(gap, 1e9, image), mask=gap)), labels)


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("frame", ["padded", "strip", "rotated"])
def test_a_blank_border_is_not_the_background(frame, dark):
    y, x = np.ogrid[:300, :300]
    discs = np.hypot(y % 50 - 25, x % 50 - 25) < 10
    field = np.random.default_rng(0).normal(700 - 200 * discs if dark else 500 + 200 * discs, 15)
    if frame == "rotated":
        image = ndimage.rotate(field, 20, order=1)
    else:
        image = np.pad(field, 60 if frame == "padded" else ((0, 0), (12, 0)))
    labels = ts.segment(image, method="peaks")
    assert labels.max() == 36
    assert not labels[image == 0].any()


RANDOM = np.random.default_rng
VIGNETTE = np.exp(-(np.hypot(*np.ogrid[-1:1:400j, -1:1:400j]) ** 2))
EMPTY = {
    "few photons": lambda: RANDOM(0).poisson(0.2, (400, 400)),
    "very few photons": lambda: RANDOM(0).poisson(0.002, (400, 400)),
    "clipped at black": lambda: (2 * noise(400, 400) - 1).clip(0).round(),
    "a quiet camera": lambda: (10 + 0.2 * noise(400, 400)).round(),
    "two levels": lambda: (10.45 + 0.1 * noise(400, 400)).round(),
    "stripes": lambda: noise(400, 400) + noise(400, 1),
    "a vignette": lambda: RANDOM(0).poisson(500 * VIGNETTE),
    "a slope": lambda: noise(400, 400) + np.arange(400),
    "a seam": lambda: noise(400, 400) + 20 * (np.arange(400) > 170),
}


@pytest.mark.parametrize("kind", EMPTY)
def test_a_dark_or_unevenly_lit_field_holds_no_objects(kind):
    assert not peaks(EMPTY[kind]()).any()


@pytest.mark.parametrize("quality", [50, 75, 90])
@pytest.mark.parametrize("color", [243, (243, 241, 244), (120, 110, 100)])
def test_compressed_glass_holds_no_objects(color, quality):
    glass = np.uint8(color + 1.5 * noise(400, 400, *np.shape(color)))
    Image.fromarray(glass).save(file := io.BytesIO(), "JPEG", quality=quality)
    assert not peaks(Image.open(file)).any()


@pytest.mark.parametrize("ink", [-9999, 0, 3, 200])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("drawing", ["tile", "bar", "strip"])
def test_what_is_drawn_on_a_field_hides_only_what_it_covers(field, drawing, sign, ink):
    pen = ImageDraw.Draw(canvas := Image.new("L", (256, 256)))
    pen.rectangle({"tile": (70, 60, 190, 180), "bar": (130, 235, 240, 243), "strip": (100, 0, 130, 255)}[drawing], 255)
    pen.text((145, 205), "50 um" * (drawing == "bar"), 255, font_size=26)
    is_hidden = np.array(canvas) > 127
    labels = peaks(np.where(is_hidden, ink, 2 + sign * field[0]))
    assert np.mean(labels[is_hidden & (field[1] == 0)] > 0) < 0.25  # A nucleus may be completed under it.
    assert f1_score(labels, field[1] * ~is_hidden) > 0.85


@pytest.mark.parametrize("bench", [20, 240])
@pytest.mark.parametrize("contrast", [90, -60])
def test_colonies_are_counted_but_not_their_dish(bench, contrast):
    radius = np.hypot(*np.ogrid[-256:256, -256:256])
    truth = ndimage.label(discs(48, 5) & (radius < 225))[0]
    dish = np.where(radius < 235, 110.0, bench) + 60 * (abs(radius - 238) < 3) + contrast * (truth > 0)
    assert f1_score(peaks(ndimage.gaussian_filter(dish, 1) + 3 * noise(512, 512)), truth) > 0.93


@pytest.mark.parametrize("level", [1, 10])
def test_a_large_clump_of_debris_does_not_hide_the_nuclei_beside_it(field, level):
    radius = np.hypot(*np.ogrid[-200:56, -200:56])
    labels = peaks(field[0] + level * ndimage.gaussian_filter(1.0 * (radius < 50), 3))
    is_beside = (radius > 65) & ~np.isin(field[1], np.setdiff1d(field[1][radius < 50], 0))
    assert f1_score(labels * is_beside, field[1] * is_beside) > 0.93
