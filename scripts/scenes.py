"""Generated scenes with their labels, from which fit_regions.py teaches what photographs do not show."""

import io

import bsds
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, label


def flat_shapes(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return generated flat shapes, sharp or soft, clean or noisy, and their labels: photographs have none."""
    size, count = rng.integers(64, 420, 2), int(25 ** rng.random())
    block = rng.choice([1, 1, 3])  # In the working copy of a large image, the pixels on an edge are mixed.
    size *= block
    canvas = Image.new("L", tuple(size.tolist()))
    pen = ImageDraw.Draw(canvas)
    sides = size.min() * 0.4 ** np.sort(rng.uniform(rng.uniform(0.8, 4), 4.5, count))
    for number, side in enumerate(sides, 1):
        center, radii = rng.random(2) * size, 3 * block + side * rng.uniform(0.5, 1.8, 2)
        draw, box = pen.ellipse if rng.random() < 0.6 else pen.rectangle, [*(center - radii), *(center + radii)]
        draw(box, fill=number) if rng.random() < 0.85 else draw(
            box, outline=number, width=int(rng.integers(3, 9) * block)
        )
    fine, noise = np.asarray(canvas), rng.choice([0, 0, 0, 3, 10, 20])
    truth, palette = fine[block // 2 :: block, block // 2 :: block], rng.integers(0, 256, (count + 1, 3))
    if not noise:  # Without noise, even a faint shape is plain to see.
        palette = palette[0] + (palette - palette[0]) * rng.choice([0.1, 0.2, 1], (count + 1, 1))
    elif rng.random() < 0.3:  # These differ mostly by their grain.
        palette = 128 + (palette - 128) * rng.choice([0, 0.1])
        noise = rng.permutation(np.resize([2, 40, 10], count + 1))[truth][..., None]
    softness = rng.choice([0, 0, 0.7, rng.uniform(1, 5)]) if sides[0] > 15 and block == 1 else 0
    painted = Image.fromarray(palette.astype(np.uint8).take(fine, axis=0)).reduce(block)
    image = bsds.with_noise(gaussian_filter(np.float32(painted), (softness, softness, 0)), noise, rng)
    return image if rng.random() < 0.6 else image[..., 0], [truth]


def scatter(shape: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Return labels from 1 to 15 for a few or hundreds of round, boxy, long or lumpy things, in rows or at random."""
    ndim, truth = len(shape), np.zeros(shape, np.uint8)
    count = int(np.clip(0.45 * 0.01 ** rng.random() ** 1.7 * shape.prod() / (1.7 * radius) ** ndim, 1, 800))
    centers = rng.random((count, ndim)) * shape
    if rng.random() < 0.2:
        step = max((shape.prod() / count) ** (1 / ndim), 2.6 * radius)
        centers = (centers // step + 0.5) * step % shape
    length, power, variety = rng.choice([1, 1.3, 1.6, 4]), rng.choice([2, 2, 2, 8]), rng.uniform(0, 0.35)
    lumps, keeps_apart = rng.choice([0, 0, 0.15]) * waves(shape, radius, rng), rng.random() < 0.6
    for number, center in enumerate(centers):
        radii = np.maximum(radius * rng.lognormal(0, variety) * length ** np.linspace(0.6, -0.4, ndim), 1.6)
        box = tuple(
            slice(max(int(at - 1.6 * radii[0]), 0), min(int(at + 1.6 * radii[0]) + 1, end))
            for at, end in zip(center, shape, strict=True)
        )
        offsets = np.moveaxis(np.mgrid[box], 0, -1) - center
        turn = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0]
        distance = np.linalg.norm(offsets @ (turn / radii), power, axis=-1) + lumps[box]
        if not (keeps_apart and truth[box][distance < 1.3].any()):
            truth[box][distance < 1] = number % 15 + 1
    return truth


def lettering(shape: np.ndarray, stroke: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of lines of text whose strokes are about this wide."""
    canvas, font = Image.new("L", tuple(shape[::-1].tolist())), ImageFont.load_default(9 * stroke)
    lines = (
        "".join(map(chr, rng.integers(48, 140, 50))).translate(dict.fromkeys(range(123, 140), " "))
        for _ in range(rng.integers(1, 20))
    )
    ImageDraw.Draw(canvas).text((5, 5), "\n".join(lines), 255, font, spacing=rng.uniform(1, 8) * stroke)
    return (np.asarray(canvas) > 110).astype(np.uint8)


def waves(shape: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of unit deviation that is smooth over about this length."""
    field = rng.standard_normal((shape / max(length / 2, 1)).astype(int) + 2, np.float32)
    field = gaussian_filter(field, min(length / 2, 1))
    for axis, size in enumerate(shape):
        at = np.linspace(0, field.shape[axis] - 1.001, size, dtype=np.float32)
        share = np.expand_dims(at % 1, [other for other in range(len(shape)) if other != axis])
        field = field.take(at.astype(int), axis) * (1 - share) + field.take(at.astype(int) + 1, axis) * share
    return (field - field.mean()) / field.std()


def things(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a generated scene like coins, cells or print, and its labels. In photographs, such things are texture."""

    def maybe(chance: float, most: float) -> float:
        return rng.uniform(0, most) * (rng.random() < chance)

    def texture() -> np.ndarray:
        if len(shape) == 3 or rng.random() < 0.6:
            return waves(shape, rng.uniform(1, 3 + radius / 2), rng)
        photo = np.asarray(Image.fromarray(photos[rng.integers(len(photos))][..., 1]).resize(shape[::-1].tolist()))
        return np.clip((photo - gaussian_filter(photo, 4, output="f")) / 16, -2.5, 2.5)

    shape = (
        540 - (440 * rng.random(2) ** 1.5).astype(int)
        if rng.random() < 0.85
        else rng.integers([16, 40, 40], [56, 90, 90])
    )
    radius, channels = 2.3 * (shape[-2:].min() / 10) ** rng.random(), rng.choice([1, 1, 1, 3, 3, 7])
    if len(shape) == 2 and rng.random() < 0.15:
        radius = 2 * 4 ** rng.random()
        truth = lettering(shape, radius, rng)
    else:
        truth = scatter(shape, radius, rng) * (rng.random() < 0.96)
    palette = rng.normal(size=(16, channels))
    if channels == 1 or rng.random() < 0.6:  # Things of one kind, which are one where they touch.
        pieces = label(truth)[0]
        truth, palette = np.where(pieces, pieces % 15 + 1, 0), palette[:1] + maybe(0.5, 0.3) * palette * (channels > 1)
    palette *= rng.lognormal(0, maybe(0.7, 0.6), (16, 1)).clip(0.5) / np.linalg.norm(palette, axis=1, keepdims=True)
    inside = np.float32(truth > 0)
    dome = 1 + rng.choice([1, 1, -0.5]) * maybe(0.5, 1.2) * (gaussian_filter(inside, radius / 2, truncate=2) - 0.8)
    image = palette.astype("f")[truth] * (inside * (dome + maybe(0.6, 0.22) * texture()))[..., None]
    ground = maybe(0.6, 0.22) * texture() * (1 - inside) + maybe(0.5, 0.4) * waves(
        shape, max(shape.max() * rng.uniform(0.3, 1), 5 * radius), rng
    )
    image += ground[..., None] * np.float32(rng.normal(1, 0.3, channels) / channels**0.5)
    softness = min(radius * maybe(0.85, 1) ** 0.7 * 0.3, 14) * rng.uniform(0.6, 1.2, len(shape))
    image += (
        maybe(0.25, 0.2) * np.linspace(-1, 1, shape[-1], dtype="f")[:, None] * (image + rng.choice([-3, 2]))
    )  # Shade.
    if rng.random() < 0.3:  # Glow or shadow around things.
        image += rng.uniform(-0.25, 0.4) * gaussian_filter(image, [radius] * len(shape) + [0], truncate=2)
    image = gaussian_filter(image, [*softness, 0], truncate=3)
    noise = 0.25 * 0.03 ** rng.random() * (rng.random() < 0.85) / channels**0.25
    grain = rng.standard_normal(image.shape, np.float32) if rng.random() < 0.7 else waves(shape, 1.5, rng)[..., None]
    image += noise * (1 + maybe(0.3, 1.5) * np.minimum(abs(image), 1)) * grain
    image = (image - image.min(axis=tuple(range(len(shape))))) * rng.uniform(50, 255) / max(np.ptp(image), 1)
    image = (image + rng.random(channels) * (255 - image.max())).round().astype(np.uint8)
    image = image[..., 0] if channels == 1 else image
    if len(shape) == 2 and channels <= 3 and rng.random() < 0.25:
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 95)))
        image = np.asarray(Image.open(file))
    return image, [truth]


def blurs(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a few large things far out of focus, whose wide rims are no things, or else only noise."""
    shape = rng.integers(120, 540, 2)
    radius = shape.min() / rng.uniform(6, 16)
    truth = label(scatter(shape, radius, rng) * (rng.random() < 0.8))[0]
    soft = gaussian_filter(np.float32(truth > 0), radius * rng.uniform(0.05, 0.25), truncate=3)
    ground, step = rng.uniform(5, 80), rng.uniform(80, 170)
    image = bsds.with_noise(ground + step * (soft if rng.random() < 0.7 else 1 - soft), rng.uniform(1, 22), rng)
    return image, [truth]
