"""Labels, ROIs and masks that other programs made."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts

VALUES = np.arange(30 * 40, dtype=np.uint16).reshape(30, 40)
LABELS = np.zeros((30, 40), np.uint16)
LABELS[2:8, 3:12], LABELS[15:25, 20:30], LABELS[18:20, 22:24] = 3, 7, 0
MEASURE = "--table t.csv --no-picture --from-labels"


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def test_fijis_rois_are_measured_in_their_order_at_every_time_point(command):
    tifffile.imwrite("a.tif", np.array([VALUES, 2 * VALUES]), imagej=True, metadata={"axes": "TYX"})
    rois = [roifile.ImagejRoi.frompoints(box(*corners), t=1) for corners in ((20, 15, 30, 25), (3, 2, 12, 8))]
    roifile.roiwrite("RoiSet.zip", rois, name=["0020-0025", "0005-0007"])
    assert not command(f"a.tif {MEASURE} RoiSet.zip").errors
    table, means = pd.read_csv("t.csv"), [VALUES[15:25, 20:30].mean(), VALUES[2:8, 3:12].mean()]
    assert table[["frame", "label", "area"]].to_numpy().tolist() == [[0, 1, 100], [0, 2, 54], [1, 1, 100], [1, 2, 54]]
    assert table.mean_0.tolist() == [*means, *np.multiply(means, 2)]


def test_an_annotation_does_not_hide_the_detections_in_it(command):
    shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in (box(3, 2, 12, 8), box(0, 0, 20, 20))]
    Path("q.geojson").write_text(json.dumps([{"type": "Feature", "geometry": shape} for shape in shapes]))
    (warning,) = command(f"a.png {MEASURE} q.geojson").errors
    assert "overlap" in warning
    assert pd.read_csv("t.csv").area.tolist() == [54, 400 - 54]


@pytest.mark.parametrize("name", ["a.zip", "a.geojson", "a.gpkg"])
@pytest.mark.parametrize("axes", ["YX", "ZYX", "TYX", "TZYX"])
def test_outlines_read_back_as_their_labels(name, axes):
    labels = LABELS
    for axis in axes[-3::-1]:
        labels = np.array([0 * labels, labels] if axis == "Z" else [labels, 2 * labels])
    picture = ts.Picture(labels, channel_axis=None, is_series="T" in axes)
    ts.write_outlines(name, labels, like=picture)
    assert_array_equal(ts.read_labels(name, like=picture), labels)


def test_the_labels_of_one_time_point_give_a_time_course():
    table = ts.region_table(LABELS, np.array([VALUES, VALUES + 5]), axes="TYX")
    assert table["mean_0"].tolist() == pytest.approx([VALUES[id == LABELS].mean() + t for t in (0, 5) for id in (3, 7)])


@pytest.mark.parametrize("folder", ["in", "masks"])
def test_cellposes_masks_are_found_also_beside_their_images(command, folder):
    for each in {"in", folder}:
        Path(each).mkdir()
    for number, name in enumerate(("a", "a_2"), 1):
        tifffile.imwrite(f"in/{name}.tif", VALUES)
        tifffile.imwrite(f"{folder}/{name}_cp_masks.tif", number * LABELS)
        np.save(f"{folder}/{name}_seg.npy", {"masks": LABELS})
    assert command(f"in {MEASURE} {folder}").status == 0
    assert pd.read_csv("t.csv").label.tolist() == [3, 7, 6, 14]


def test_each_image_takes_its_own_mask(command):
    Path("masks").mkdir()
    for name, label in (("b", 3), ("c", 7)):
        tifffile.imwrite(f"{name}.tif", np.ones_like(VALUES))
        tifffile.imwrite(f"masks/{name}.tif", np.uint8(label == LABELS))
    outcome = command("a.png b.tif c.tif --mask masks --min-size 1 --table t.csv --no-picture")
    assert outcome.errors[0] == "error: a.png: masks has no mask for it, such as a.mask.tif"
    assert pd.read_csv("t.csv").area.tolist() == [54, 96]
    assert "would replace the input" in command("b.tif --mask masks --labels masks/b.tif --overwrite").errors[0]


def test_the_fields_of_the_pattern_lead_to_labels_in_another_order_of_voxels(command):
    for number in (1, 2):
        Path(f"cases/p{number}").mkdir(parents=True)
        nibabel.save(nibabel.Nifti1Image(np.dstack([VALUES] * 2), np.eye(4)), f"cases/p{number}/ct.nii.gz")
        labels = nibabel.Nifti1Image(np.dstack([number * LABELS] * 2), np.eye(4))
        nibabel.save(labels.as_reoriented([[0, 1], [1, -1], [2, 1]]), f"cases/p{number}/seg.nii.gz")
    assert command(f"cases --pattern {{case}}/ct.nii.gz {MEASURE} cases/{{case}}/seg.nii.gz").status == 0
    table = pd.read_csv("t.csv")
    assert table.label.tolist() == [3, 7, 6, 14]
    assert table.mean_0[:2].tolist() == pytest.approx([VALUES[label == LABELS].mean() for label in (3, 7)])
    assert command(f"cases --pattern {{case}}/ct.nii.gz {MEASURE} cases/{{id}}/seg.nii.gz").status == 2


@pytest.mark.parametrize("place", ["m", "m/b_mask.png", "b.roi"])
def test_a_foreground_is_read_as_a_mask_is(command, place):
    Path("m").mkdir()
    tifffile.imwrite("b.tif", VALUES)
    drawn = Image.fromarray(np.uint8(LABELS == 3))
    drawn.putpalette([255, 255, 255, 200, 0, 0])
    drawn.save("m/b_mask.png")
    roifile.ImagejRoi.frompoints(box(3, 2, 12, 8)).tofile("b.roi")
    assert command(f"b.tif --method peaks --foreground {place} --labels l.tif").status == 0
    assert_array_equal(ts.read_labels("l.tif") > 0, LABELS == 3)


def test_mirrored_markers_meet_their_image(command):
    volume = np.dstack([VALUES] * 2)
    markers = np.dstack([LABELS] * 2)
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), "ct.nii")
    nibabel.save(nibabel.Nifti1Image(markers, np.eye(4)).as_reoriented([[0, -1], [1, -1], [2, 1]]), "m.nii")
    assert command("ct.nii --markers m.nii --labels l.nii --no-picture").status == 0
    assert_array_equal(np.asarray(nibabel.load("l.nii").dataobj)[markers > 0], markers[markers > 0])
