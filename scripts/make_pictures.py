"""Draw the pictures of README.md and of the pages on parameters, methods, maps and picking.

Usage: python scripts/make_pictures.py
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import peers
import pyogrio
import shapely
from benchmark_peaks import nuclei
from farmland import farmland
from scipy.ndimage import binary_dilation

import tomato_seg as ts

ROOT = Path(__file__).parents[1]


def save(name: str, panels: dict[str, np.ndarray], columns: int) -> None:
    height, width = next(iter(panels.values())).shape[:2]
    rows, side = -(-len(panels) // columns), 12 / columns
    figure, axes = plt.subplots(rows, columns, figsize=(12, rows * (side * height / width + 0.3)), layout="constrained")
    for axis, (title, picture) in zip(axes.flat, panels.items(), strict=True):
        axis.imshow(picture if picture.ndim == 3 else ts.false_color(picture))
        axis.set_title(title, fontsize=11)
        axis.set_axis_off()
    figure.savefig(ROOT / "docs" / "pictures" / name, dpi=110, pil_kwargs={"quality": 85})


def headline(photo: np.ndarray) -> None:
    levels = {
        'method="modes", after the paper': ts.segment(photo),
        'method="regions"': ts.segment(photo, method="regions"),
        'with features="dinov2"': ts.segment(photo, method="regions", features="dinov2"),
    }
    save("headline.jpg", {"astronaut.jpg": photo, **levels}, 4)


def peaks() -> None:
    image = nuclei((240, 320), size=26, cover=0.45, dim=0.5, texture=0.2)[0] * np.linspace(0.5, 1.5, 320)
    tree, grey = ts.build_hierarchy(image, method="peaks"), plt.get_cmap("gray")
    panels = {
        "Generated nuclei under uneven light": grey(image / np.percentile(image, 99))[..., :3],
        "The network's heights": plt.get_cmap("magma")(np.nan_to_num(tree.density))[..., :3],
        "Labels": tree.cut(),
    }
    save("peaks.jpg", panels, 3)


def maps() -> None:
    image = farmland(260, seed=3)[0]
    figure, axes = plt.subplots(1, 3, figsize=(12, 4.3), layout="constrained")
    for axis, size in zip(axes, (None, 160, 640), strict=True):
        axis.imshow(np.clip(image[..., :3] / 2000, 0, 1) ** 0.8, extent=(0, 260, 260, 0))
        axis.set_title(f'object_size="{size}m", tolerance=1' if size else "Generated farmland at 10 m", fontsize=11)
        axis.set_axis_off()
        if size:
            with tempfile.TemporaryDirectory() as folder:
                labels = ts.segment(image, method="regions", object_size=size / 10)
                ts.write_outlines(path := Path(folder, "fields.gpkg"), labels, tolerance=1)
                for ring in shapely.get_rings(shapely.get_parts(shapely.from_wkb(pyogrio.raw.read(path)[2]))):
                    axis.plot(*ring.xy, color="yellow", linewidth=0.6)
    figure.savefig(ROOT / "docs" / "pictures" / "maps.jpg", dpi=110, pil_kwargs={"quality": 85})


def selection() -> None:
    """Draw the examples of docs/select.md."""
    photo = ts.read_image(ROOT / "images" / "coffee.jpg").data
    tree = ts.build_hierarchy(photo, method="regions")
    on, off, (top, left, bottom, right) = (
        [(130, 290), (80, 290), (300, 290)],
        [(360, 420), (310, 90)],
        (8, 66, 396, 490),
    )
    mask = tree.select(points=on, background=off, box=(top, left, bottom, right))
    prompts, scribbles = photo.copy(), np.zeros(mask.shape, np.uint8)
    prompts[top:bottom, np.r_[left : left + 3, right - 3 : right]] = (255, 255, 0)
    prompts[np.r_[top : top + 3, bottom - 3 : bottom], left:right] = (255, 255, 0)
    for points, color in ((on, (0, 255, 0)), (off, (0, 80, 255))):
        for y, x in points:
            prompts[y - 6 : y + 7, x - 6 : x + 7] = color
    scribbles[380, 20:130] = scribbles[30:380, 550] = scribbles[20:380, 30] = 1
    scribbles[60:170, 290] = 2
    scribbles[170:300, 120] = scribbles[355, 220:350] = scribbles[170:280, 450] = 7
    parts = photo // 2 + ts.false_color(tree.cut(markers=scribbles)) // 2
    parts[binary_dilation(scribbles, iterations=2)] = 255
    panels = {"A box, three points and two off the object": prompts, "cutout": ts.cutout(mask, photo), "markers": parts}
    save("select.jpg", panels, 3)


def main() -> None:
    selection()
    maps()
    peaks()
    astronaut, coffee = (ts.read_image(ROOT / "images" / name).data for name in ("astronaut.jpg", "coffee.jpg"))
    headline(astronaut)

    settings = [
        *({"tau": tau} for tau in (0.5, 1.5, 3)),
        *({"bandwidth": 0.7}, {"color_threshold": 1.5}, {"sigma": 0}),
        *({"min_size": 2000}, {"min_size": 2000, "small": "merge"}, {"n_segments": 6, "small": "merge"}),
        *({"method": "regions", "tau": tau} for tau in (0.15, 0.4, 0.7)),
    ]
    titles = [", ".join(f"{name}={value!r}" for name, value in options.items()) for options in settings]
    save(
        "parameters.jpg",
        {title: ts.segment(coffee, **options) for title, options in zip(titles, settings, strict=True)},
        3,
    )

    superpixels = ts.segment(coffee, method="regions", n_segments=300)
    panels = {
        "coffee.jpg": coffee,
        "tomato_seg modes": ts.segment(coffee),
        "tomato_seg regions": peers.regions(coffee),
        **{name: method(coffee).astype(np.int32) + 1 for name, method in peers.OBJECTS.items()},
        "tomato_seg regions, 300 superpixels": ts.overlay(superpixels, coffee),
        "scikit-image SLIC": ts.overlay(peers.SUPERPIXELS["scikit-image SLIC"](coffee), coffee),
    }
    save("peers.jpg", panels, 3)


if __name__ == "__main__":
    main()
