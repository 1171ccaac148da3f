"""Measure `object_size` and the outlines on generated farmland, beside scikit-image and rasterio; print Markdown.

    python scripts/benchmark_maps.py                    # quality, and speed at 4 and 40 megapixels
    python scripts/benchmark_maps.py --scene s2.tif     # also a real scene with red as band 0 and near infrared as 3
    python scripts/benchmark_maps.py --only tile        # a whole Sentinel-2 tile, from disk to disk; needs 3 GB of disk

`--cpu` times one thread on the CPU's clock, which other programs disturb less.
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from benchmark_tiled import run_command
from farmland import covering, farmland
from rasterio.features import shapes
from rasterio.warp import transform_geom
from skimage.segmentation import felzenszwalb, slic

import tomato_seg as ts
from tomato_seg.files.georeference import Georeference

PLACE = Georeference(rasterio.Affine(10, 0, 300_000, 0, -10, 5_400_000), rasterio.CRS.from_epsg(32633))
TILE = 10_980
segment = partial(ts.segment, method="regions", object_size=16)


def mirrored(image, side):
    return np.pad(image, [(0, side - size) for size in image.shape[:2]] + [(0, 0)], "symmetric")


def mixed_share(labels, image):
    """Return the share of the area in segments that are over 15% bare soil and over 15% crop, by NDVI."""
    red, infrared = image[..., 0].astype(float), image[..., 3].astype(float)
    ndvi, sizes = (infrared - red) / np.maximum(infrared + red, 1), np.bincount(labels.ravel())
    bare, crop = (np.bincount(labels.ravel(), kind.ravel()) / sizes.clip(1) for kind in (ndvi < 0.3, ndvi > 0.6))
    return sizes[np.minimum(bare, crop) > 0.15].sum() / labels.size


def with_count(method, count, low, high):
    """Return the labels of the parameter, found by bisection, that gives about `count` segments."""
    for _ in range(8):
        labels = method(middle := (low * high) ** 0.5)
        low, high = (middle, high) if labels.max() > count else (low, middle)
    return labels


def quality(name, image, fields=None):
    ours, (height, width) = segment(image), image.shape[:2]
    unit, count = image / image.max(), ours.max()
    results = {
        "object_size=16": ours,
        "felzenszwalb": with_count(lambda scale: felzenszwalb(unit, scale, sigma=0.5, min_size=20), count, 5, 2000),
        "SLIC": slic(unit, count, compactness=0.1, convert2lab=False),
    }
    print(f"\n| {name} | Segments | Mixed share | Covering of the fields |\n|---|---|---|---|")
    for method, labels in results.items():
        covered = "" if fields is None else f"{covering(fields, labels):.2f}"
        print(f"| {method} | {len(np.unique(labels)):,} | {mixed_share(labels, image):.1%} | {covered} |")
    mosaic = segment(np.pad(image, [(height, height), (width, width), (0, 0)], "symmetric"))
    print(f"\nCovering by the middle of a 3x3 mosaic: {covering(ours, mosaic[height:-height, width:-width]):.2f}")


def seconds(clock, *calls, repeats=3):
    """Return the median time of each call; they take turns."""
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, own in zip(calls, times, strict=True):
            start = clock()
            call()
            own.append(clock() - start)
    return list(map(statistics.median, times))


def speed(image, clock, workers):
    segment(image[:600, :600])
    large, unit = mirrored(image, 6325), image / image.max()
    ours, peer, tenfold = seconds(
        clock,
        lambda: segment(image, workers=workers),
        lambda: felzenszwalb(unit, 100, sigma=0.5, min_size=20),
        lambda: segment(large, workers=workers),
    )
    print(f"\n4 MP, {image.shape[2]} bands: {ours:.2f} s; felzenszwalb {peer:.1f} s, {peer / ours:.0f} times as long.")
    print(f"40 MP: {tenfold:.1f} s, {tenfold / ours:.1f} times as long as 4 MP.")


def rasterio_geopackage(path, labels):
    outlines, values = zip(*shapes(labels, transform=PLACE.transform), strict=True)
    polygons = shapely.to_wkb(list(map(shapely.geometry.shape, outlines)))
    path.unlink(missing_ok=True)
    pyogrio.raw.write(path, polygons, [np.array(values)], ["label"], geometry_type="Polygon", crs=PLACE.crs.to_wkt())


def rasterio_geojson(path, labels, in_degrees):
    outlines, values = zip(*shapes(labels, **{"transform": PLACE.transform} if in_degrees else {}), strict=True)
    outlines = transform_geom(PLACE.crs, "EPSG:4326", outlines) if in_degrees else outlines
    features = [
        {"type": "Feature", "geometry": outline, "properties": {"label": value}}
        for outline, value in zip(outlines, values, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def rasterio_rois(path, labels):
    from roifile import ImagejRoi, roiwrite

    rois = (ImagejRoi.frompoints(outline["coordinates"][0], name=f"{value:.0f}") for outline, value in shapes(labels))
    roiwrite(path, rois, mode="w")


def outlines(image, folder, clock, workers):
    labels, on_map = segment(image), ts.Picture(image, channel_axis=-1, georeference=PLACE)
    cases = {
        "GeoPackage": (".gpkg", on_map, rasterio_geopackage),
        "GeoJSON in WGS 84": (".geojson", on_map, partial(rasterio_geojson, in_degrees=True)),
        "GeoJSON in pixels": (".geojson", None, partial(rasterio_geojson, in_degrees=False)),
        "COCO, against GeoJSON": (".json", None, partial(rasterio_geojson, in_degrees=False)),
        "ImageJ ROIs": (".zip", None, rasterio_rois),
    }
    print(f"\n| {labels.max():,} outlines | Exact | `tolerance=1` | `rasterio.features.shapes` and writing |")
    print("|---|---|---|---|")
    for name, (suffix, like, peer) in cases.items():
        write = partial(ts.write_outlines, folder / f"ours{suffix}", labels, like=like, overwrite=True, workers=workers)
        write(tolerance=1)
        times = seconds(clock, write, partial(write, tolerance=1), partial(peer, folder / f"peer{suffix}", labels))
        print(f"| {name} | {' | '.join(f'{own:.2f} s' for own in times)} |")


def whole_tile(image, folder):
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "zstd", "zstd_level": 1, "bigtiff": True}
    path, bands = folder / "tile.tif", np.moveaxis(image, -1, 0)
    with rasterio.open(
        path, "w", "GTiff", TILE, TILE, len(bands), PLACE.crs, PLACE.transform, "uint16", **layout
    ) as file:
        for _, window in file.block_windows():
            rows, columns = (np.arange(*span) % (2 * len(image)) for span in window.toranges())
            rows, columns = (np.minimum(at, 2 * len(image) - 1 - at) for at in (rows, columns))
            file.write(bands[:, rows[:, None], columns], window=window)
    results = [
        "--labels",
        folder / "l.tif",
        "--table",
        folder / "t.csv",
        "--outlines",
        folder / "o.gpkg",
        "--no-picture",
    ]
    report, wall, cpu, peak = run_command(path, "--method", "regions", "--object-size", "160m", *results)
    assert pyogrio.read_info(folder / "o.gpkg")["features"] == report["segments"]
    print(f"\n{TILE} x {TILE} x {len(bands)} to labels, table and {report['segments']:,} polygons:", end=" ")
    print(f"{wall:.0f} s ({cpu:.0f} s of CPU), {peak / 1e9:.1f} GB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = ["quality", "speed", "outlines", "tile"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[:-1])
    parser.add_argument("--scene", type=Path)
    parser.add_argument("--cpu", action="store_true")
    given = parser.parse_args()
    timing = (time.process_time, 1) if given.cpu else (time.perf_counter, None)
    warnings.filterwarnings("ignore", "Got image with third dimension")
    if "quality" in given.only:
        quality("Generated farmland", *farmland(500, seed=1))
        if given.scene:
            quality(given.scene.name, ts.read_image(given.scene).data)
    image = farmland(2000, bands=10)[0]
    with tempfile.TemporaryDirectory() as folder:
        if "speed" in given.only:
            speed(image, *timing)
        if "outlines" in given.only:
            outlines(image, Path(folder), *timing)
        if "tile" in given.only:
            whole_tile(image, Path(folder))


if __name__ == "__main__":
    main()
