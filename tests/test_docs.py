"""The manual's examples run as a reader would run them: page by page, from the top, in one folder."""

import ast
import csv
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pyogrio
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy import ndimage

import tomato_seg as ts
from tomato_seg.cli.command import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "images/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:# |.*&& )?(?:\.venv/bin/)?segment-image (.*)", re.MULTILINE)
RESULT_FLAGS = {"-o", "--labels", "--overlay", "--mean-color", "--table", "--outlines", "--diagram", "--confidence"}
ON_THE_MAP = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
NUCLEI = 6


def examples(page):
    """Each Python block and command line of a page, in order."""
    for language, code in FENCE.findall(page.read_text("utf-8").replace("/data/", "images/")):
        if "Client(" in code or "--scheduler" in code:  # It names a cluster; the tests of tiles start their own.
            continue
        if language == "python":
            yield "python", code
        yield from (("command", line) for line in COMMAND.findall(code.replace("\\\n", "")))


def nuclei(depths):
    """Six bright balls, cut at these depths."""
    z, y, x = np.meshgrid(depths, np.arange(64), np.arange(96), indexing="ij")
    inside = np.sqrt(z**2 + (y % 32 - 16) ** 2 + (x % 32 - 16) ** 2) < 9
    return (200 + 1000 * inside + np.random.default_rng(0).normal(0, 20, inside.shape)).astype(np.uint16)


def write_geotiff(path, bands):
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **ON_THE_MAP) as file:
        file.write(bands)


@pytest.fixture
def inputs(tmp_path, monkeypatch, photo, ome_zarr, tiny_hub):
    """Make the files that the examples name in the current folder, and return the arrays that they name."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")  # pyplot would open windows.
    shutil.copytree(ROOT / "images", "images")
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/a.jpg", "photos/b.png", "scan.tif"):
        Image.fromarray(photo).save(name)

    dapi, stack = nuclei([0])[0], nuclei(np.arange(-16, 17, 4))
    tags = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("stack.tif", np.stack([stack, stack // 2], 1), imagej=True, resolution=(2, 2), metadata=tags)
    lapse = np.stack([np.roll(dapi, 2 * time, axis=1) for time in range(3)])
    tifffile.imwrite("lapse.tif", lapse, imagej=True, metadata={"axes": "TYX"})
    ts.write_picture("clip.mp4", np.stack([photo[:64, time : time + 96] for time in range(3)]))
    Path("plate").mkdir()
    for well, field in {"A01": dapi, "A02": np.full_like(dapi, 200)}.items():
        for channel in (1, 2, 3):
            tifffile.imwrite(f"plate/{well}_s1_w{channel}.tif", field // channel)
    tifffile.imwrite("slide.svs", photo, tile=(64, 64), compression="jpeg", metadata=None)
    ome_zarr(Path("scan.ome.zarr"), np.stack([dapi, dapi // 2]), "cyx")

    rng = np.random.default_rng(0)
    four_fields = np.kron(rng.uniform(500, 4000, (8, 2, 2)), np.ones((32, 32)))
    write_geotiff("scene.tif", rng.normal(four_fields, 10).astype(np.uint16))
    shutil.copy("scene.tif", "mosaic.tif")
    write_geotiff("clear.tif", np.uint8(np.indices((1, 64, 64))[1] >= 8))

    stained = np.where(dapi[..., None] > 700, (70, 40, 130), (235, 210, 225)).astype(np.uint8)
    binary = dapi > 700
    walls = 200 * (np.indices(dapi.shape) % 32 == 0).any(axis=0).astype(np.uint8)
    stains = {"cytoplasm": ndimage.grey_dilation(dapi, 7), "walls": walls}
    return stains | {
        "dapi": dapi,
        "stack": stack,
        "stained_tissue": stained,
        "my_foreground": binary,
        "binary_image": binary,
    }


def run_python(code, names, page):
    """Run a block statement by statement, and collect each value that `labels` takes."""
    for statement in ast.parse(code).body:
        before = names.get("labels")
        exec(compile(ast.Module([statement], []), page.name, "exec"), names)
        if names.get("labels") is not before:
            names["every_labels"].append(np.asarray(names["labels"]))


def run_command(line):
    words = shlex.split(line, comments=True)
    assert run(words) == 0, line
    for at, word in enumerate(words):
        if word in RESULT_FLAGS:
            assert Path(words[at + 1]).exists(), line


def read(path):
    return ts.read_image(path).data


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def check_readme(labels, **_):
    assert labels.dtype == np.int32
    assert labels.min() == 1
    assert read("coffee.segments.png").shape == (*labels.shape, 3)


def check_api(every_labels, coarse, twelve, rgb, **_):
    from_file, from_opencv = every_labels
    assert np.array_equal(from_file, from_opencv)
    assert coarse.max() < from_file.max()
    assert twelve.max() == 12
    assert rgb.shape == (*twelve.shape, 3)


def check_cli(**_):
    assert read("photo.segments.png").shape[:2] == read("out.tif").shape
    assert sorted(path.name for path in Path("results").iterdir()) == ["a.segments.png", "b.segments.png"]
    assert len(np.unique(read("results/a.segments.png").reshape(-1, 3), axis=0)) == 12


def check_compare(labels, matches, kept, moved, **_):
    from skimage.measure import regionprops

    shapes = {region.label: region.moments_hu[:2] for region in regionprops(labels)}
    assert len(matches) == 6
    for match in matches:
        assert shapes[match.label] == pytest.approx(shapes[8], rel=0.25, abs=1e-3)
    assert 0 < kept < 1
    assert moved > 0
    assert read("similar.png").shape[:2] == labels.shape


def check_labels_are_saved(labels, **_):
    assert np.array_equal(read("labels.tif"), labels)


def check_features(things, parted):
    assert things.min() == 1
    assert read("objects.jpg").ndim == 3
    box = np.zeros((120, 160), bool)
    box[32:88, 40:120] = True
    assert parted.max() == 2
    assert np.mean((parted == parted[60, 80]) == box) > 0.98


def check_large_images(corner, **_):
    assert np.array_equal(corner, ts.segment(ts.read_image("slide.svs"), small="merge"))
    assert np.array_equal(read("slide.merged.zarr"), corner)
    assert read("slide.labels.zarr").max() == len(rows("segments.csv"))
    assert read("fields.tif").max() == 4
    assert read("scan.ome.zarr/labels/segments").max() == NUCLEI


def check_maps(labels, inside, **_):
    assert sorted(int(row["area"]) for row in rows("fields.csv")) == [24 * 32, 24 * 32, 32 * 32, 32 * 32]
    assert pyogrio.read_info("objects.gpkg")["features"] == labels.max() == 4
    assert pyogrio.read_info("fields.gpkg")["total_bounds"] == (500_000, 3_999_360, 500_640, 3_999_920)
    assert np.array_equal(inside, read("clear.tif") > 0)
    assert np.array_equal(inside, read("parts.tif") > 0)
    assert Path("rois/stack.outlines.zip").exists()


def check_regions(objects, superpixels, contours, things, parted, **_):
    check_features(things, parted)
    assert 1 < objects.max() < superpixels.max() == 300
    assert contours.shape == objects.shape


def check_methods(**_):
    assert read("diagram.png").std() > 0


def check_peaks(every_labels, scores, cells, rings, compartments, **_):
    assert {labels.max() for labels in (*every_labels, cells, rings, compartments)} == {len(scores)} == {NUCLEI}
    assert np.bincount(cells.ravel()) == pytest.approx([0] + [32 * 32] * NUCLEI, abs=70)
    assert read("cells.tif").max() == len(rows("cells.csv")) == NUCLEI
    assert read("nuclei.tif").max() == len(rows("nuclei.csv")) == NUCLEI


def check_points(model, labels, tree, **_):
    assert np.bincount(model.labels_) == pytest.approx([1000] * 3, abs=30)
    assert set(labels) == {0, 1}
    assert tree.diagram.tolist() == [[5, -np.inf], [4, 1], [3.5, 3]]
    assert tree.cut(tau=1).tolist() == [1, 1, 2, 2, 2]


def check_recipes(every_labels, table, gfp, counts, superpixels, photo, nodes, edge_index, edge_attr, **_):
    assert (counts.to_dict(), gfp.to_dict()) == ({"A01": NUCLEI, "A02": 0}, {"A01": pytest.approx(400, rel=0.1)})
    assert np.unique(superpixels(photo / 255)).tolist() == np.unique(edge_index).tolist() == [*range(len(nodes))]
    assert np.isfinite(nodes).all()
    assert edge_attr.shape == edge_index.T.shape
    assert [labels.max() for labels in every_labels] == [40, NUCLEI]
    assert read("objects.png").max() == 8
    assert len(np.unique(read("coffee-4.png").reshape(-1, 3), axis=0)) == 4
    assert np.array_equal(read("nuclei.tif"), every_labels[1])
    assert table["label"].tolist() == [*range(1, NUCLEI + 1)]
    for row in rows("stack.table.csv"):
        assert float(row["physical_area"]) == pytest.approx(int(row["area"]) * 2 * 0.5 * 0.5)
        assert float(row["mean_1"]) == pytest.approx(float(row["mean_0"]) / 2, abs=1)


def check_results(labels, pairs, **_):
    check_labels_are_saved(labels)
    assert [int(row["area"]) for row in rows("segments.csv")] == np.bincount(labels.ravel())[1:].tolist()
    assert set(pairs.ravel()) == set(labels.ravel())
    assert {read(f"{name}.png").shape for name in ("segments", "overlay", "means")} == {(*labels.shape, 3)}


def check_time(ids, tracks, **_):
    assert np.array_equal(read("ids.tif"), ids)
    assert np.array_equal(tracks.labels, ids)
    assert [int(row["track"]) for row in rows("cells.csv")] == [*range(1, NUCLEI + 1)] * 3
    assert read("lines.mp4").shape == read("clip.mp4").shape


def check_select(mask, parts, **_):
    assert 0.35 < mask.mean() < 0.55
    assert np.array_equal(read("cup.tif"), mask)
    assert np.mean((np.asarray(Image.open("cup.png"))[..., 3] > 127) == mask) > 0.98
    assert [parts[point] for point in ((30, 500), (100, 230), (230, 100))] == [1, 2, 7]


CHECKS = {
    "README.md": check_readme,
    "api.md": check_api,
    "cli.md": check_cli,
    "compare.md": check_compare,
    "files.md": check_labels_are_saved,
    "large-images.md": check_large_images,
    "maps.md": check_maps,
    "methods.md": check_methods,
    "napari.md": check_labels_are_saved,
    "peaks.md": check_peaks,
    "points.md": check_points,
    "recipes.md": check_recipes,
    "regions.md": check_regions,
    "results.md": check_results,
    "select.md": check_select,
    "time.md": check_time,
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_the_examples_do_what_the_page_says(page, inputs):
    names = inputs | {"every_labels": [], "__name__": "__main__"}
    for kind, code in examples(page):
        if kind == "python":
            run_python(code, names, page)
        else:
            run_command(code)
    for labels in names["every_labels"]:
        assert np.array_equal(np.unique(labels[labels > 0]), np.arange(1, max(labels.max(), 1) + 1))
    if page.name in CHECKS:
        CHECKS[page.name](**names)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link or picture that stays in the project."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_pictures_and_scripts_exist(page):
    scripts = re.findall(r"\bscripts/\w+(?:\.py)?", page.read_text("utf-8"))
    for target, anchor in [*links(page), *((ROOT / script, "") for script in scripts)]:
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_and_picture_is_linked():
    linked = {target for page in PAGES for target, _ in links(page)}
    assert {*ROOT.glob("docs/*.md"), *ROOT.glob("docs/pictures/*")} <= linked
