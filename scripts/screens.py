"""Generated screenshots and scanned pages. Their true segments are the panels, to which small text belongs."""

import io
from functools import cache

import bsds
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIZES = ((640, 400), (800, 600), (1280, 720), (1366, 768), (1920, 1080), (900, 1200))


class Canvas:
    """A picture and its labels, drawn together."""

    def __init__(self, size: tuple[int, int], text_height: int, photos: list[np.ndarray], rng: np.random.Generator):
        self.image, self.truth = Image.new("RGB", size), Image.new("L", size)
        self.pen, self.text_height, self.photos, self.rng = ImageDraw.Draw(self.image), text_height, photos, rng
        self.count = 0

    def panel(self, box, color, outline=None, radius=0) -> None:
        self.count += 1
        self.pen.rounded_rectangle(box, radius, tuple(color), outline)
        ImageDraw.Draw(self.truth).rounded_rectangle(box, radius, self.count % 255)

    def photo(self, box) -> None:
        self.panel(box, (0, 0, 0))
        photo = Image.fromarray(self.photos[self.rng.integers(len(self.photos))])
        self.image.paste(photo.resize((box[2] - box[0] + 1, box[3] - box[1] + 1)), box[:2])

    def text(self, box, ink, *, is_dense: bool) -> None:
        """Write a paragraph, or else a list of short entries, some with an icon."""
        rng, height = self.rng, self.text_height
        left, top, right, bottom = np.add(box, np.array([1, 1, -1, -1]) * int(height * rng.uniform(0.3, 1.5)))
        step, has_icons = int(height * rng.uniform(1.2, 1.6 if is_dense else 2.6)), not is_dense and rng.random() < 0.4
        for y in range(top, int(top + (bottom - top) * min(rng.uniform(0.2, 1.6), 1)) - height, step):
            x, end = left, right if is_dense else left + (right - left) * rng.uniform(0.1, 1)
            if has_icons and x + height < right:
                self.pen.ellipse((x, y, x + height, y + height), tuple(rng.integers(60, 220, 3)))
                x += 2 * height
            while x + (word := words(height)[rng.integers(60)]).width < end:
                self.pen.bitmap((x, y), word, ink)
                x += word.width + height // 3


@cache
def words(height: int) -> list[Image.Image]:
    font, rng, masks = ImageFont.load_default(height), np.random.default_rng(height), []
    for _ in range(60):
        word = "".join(map(chr, rng.integers(97, 123, rng.integers(2, 10))))
        masks.append(Image.new("L", (int(font.getlength(word)) + 2, 2 * height)))
        ImageDraw.Draw(masks[-1]).text((0, 0), word.title() if rng.random() < 0.3 else word, 255, font)
    return masks


def split(box: list[int], least: int, depth: int, rng: np.random.Generator) -> list[list[int]]:
    """Return boxes that tile `box`, with bars and side panels among them."""
    axis = rng.integers(2)
    side = box[axis + 2] - box[axis]
    if not depth or side < 4 * least:
        return [box]
    width = int(
        rng.uniform(least, 2 * least) if axis and rng.random() < 0.5 else max(side * rng.uniform(0.15, 0.5), least)
    )
    first, second = box.copy(), box.copy()
    second[axis] = box[axis] + width if rng.random() < 0.6 else box[axis + 2] - width
    first[axis + 2] = second[axis] - 1
    return [part for half in (first, second) for part in split(half, least, rng.integers(depth // 2, depth), rng)]


def screenshot(canvas: Canvas, rng: np.random.Generator) -> None:
    is_dark, height = rng.random() < 0.4, canvas.text_height
    ground, step = (25, 1) if is_dark else (255, -1)
    tint, accent, contrast = rng.normal(1, 0.15, 3), rng.integers(20, 230, 3), rng.uniform(6, 18)
    rule = tuple([ground + 55 * step] * 3) if rng.random() < 0.4 else None
    boxes = split([0, 0, canvas.image.width - 1, canvas.image.height - 1], 2 * height, 5, rng)
    for box, shade in zip(boxes, np.resize(rng.permutation(6), len(boxes)), strict=True):
        color = accent if rng.random() < 0.1 else (ground + step * contrast * shade * tint).clip(0, 255).astype(int)
        canvas.panel(box, color, rule)
        inner = np.add(box, np.array([1, 1, -1, -1]) * int(height * rng.uniform(1, 5))).tolist()
        if min(inner[2] - inner[0], inner[3] - inner[1]) > 6 * height and rng.random() < 0.35:
            box = split(inner, 2 * height, 1, rng)[0]
            if rng.random() < 0.3:
                canvas.photo(box)
                continue
            color = rng.integers(0, 256, 3) if rng.random() < 0.4 else abs(color - 2 * int(contrast))
            canvas.panel(box, color, rule, int(rng.choice([0, height // 2])))
        ink = rng.integers(160, 256) if color.mean() < 128 else rng.integers(0, 100)
        canvas.text(box, (ink, ink, ink), is_dense=rng.random() < 0.4)


def page(canvas: Canvas, rng: np.random.Generator) -> None:
    width, height = canvas.image.size
    paper, ink, margin = rng.integers(215, 250) - np.arange(3) * rng.integers(8), rng.integers(70), width // 14
    canvas.panel((0, 0, width, height), paper)
    for box in split([margin, margin, width - margin, height - margin], 5 * canvas.text_height, 3, rng):
        box, kind = np.add(box, np.array([1, 1, -1, -1]) * canvas.text_height // 2).tolist(), rng.random()
        if kind < 0.15:
            canvas.photo(box)
            continue
        if kind < 0.35:
            canvas.panel(box, paper - rng.integers(20, 70))
        canvas.text(box, (ink, ink, ink), is_dense=True)
    angle = rng.normal(0, 0.5)
    turned = canvas.image.rotate(angle, Image.Resampling.BILINEAR, fillcolor=tuple(paper))
    soft = np.asarray(turned.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8))))
    canvas.image = Image.fromarray(bsds.with_noise(soft, rng.uniform(0, 5), rng))
    canvas.truth = canvas.truth.rotate(angle, fillcolor=1)


def screen(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a screenshot or, one time in four, a scanned page, and its labels."""
    size = SIZES[rng.integers(len(SIZES))]
    canvas = Canvas(size, int(rng.integers(10, 17 + 8 * (size[0] > 1400))), photos, rng)
    (page if rng.random() < 0.25 else screenshot)(canvas, rng)
    image = canvas.image.convert("L") if rng.random() < 0.15 else canvas.image
    if rng.random() < 0.25:
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(70, 95)))
        image = Image.open(file)
    return np.asarray(image), [np.asarray(canvas.truth)]
