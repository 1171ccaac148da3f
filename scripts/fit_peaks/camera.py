"""What happens to a scene on its way into a file: uneven light, dirt, noise, compression, and things drawn on it."""

import cv2
import numpy as np

from scripts.fit_peaks.chance import Chance, blur, f32, step

LETTERS = list("0123456789005 umnABCDEFOPSo:.")


def region(rng: Chance, side: int) -> np.ndarray:
    """Return the signed distance to the edge of something large: a straight one, a corner, a strip or a dish."""
    y, x = (axis - f32(rng.uniform(0, side)) for axis in np.ogrid[:side, :side])
    turn = rng.pick(0, 1, 2, 3) * np.pi / 2 if rng.happens(0.6) else rng.uniform(0, 2 * np.pi)
    u, v = (x * np.cos(turn) + y * np.sin(turn)).astype(f32), (y * np.cos(turn) - x * np.sin(turn)).astype(f32)
    radius, width, height = rng.between(120, 600), rng.between(30, 200), rng.between(30, 200)
    return rng.pick(
        lambda: u,
        lambda: np.minimum(u, v) * rng.pick(1, 1, -1),
        lambda: np.minimum(width - abs(u), height - abs(v)),
        lambda: (np.hypot(u - radius, v) - radius) * rng.pick(1, 1, -1),
    )()


def lit_unevenly(rng: Chance, image: np.ndarray, contrast: float) -> np.ndarray:
    """Add slopes, vignettes and glows, the seams of a mosaic, the rim of a dish, and dirt."""
    side = len(image)
    if rng.happens(0.4):
        light = rng.grain(rng.between(70, 300), side)[..., None]
        image = image * np.exp(rng.maybe(0.7, 0.4) * light) + rng.maybe(0.6, 1) * contrast * (light - light.min())
    if rng.happens(0.1):
        beyond = step(region(rng, side), rng.pick(1, 1, rng.between(1, 30)))[..., None]
        image = image * (1 + rng.uniform(-0.4, 0.5) * beyond) + rng.maybe(0.7, 2.5) * contrast * beyond
    if rng.happens(0.07):  # A rim, a scratch or a hair.
        line = np.exp(-((region(rng, side) / rng.between(0.7, 6)) ** 2).clip(0, 30))[..., None]
        image = image + rng.pick(-1, 1) * rng.between(0.3, 3) * contrast * line
    if rng.happens(0.04):  # Debris that lets the objects shine through.
        dirt = step(rng.grain(rng.between(25, 60), side) + 0.15 * rng.grain(4, side) - 0.7, rng.between(0.05, 1))
        image = image + rng.between(0.5, 4) * contrast * dirt[..., None]
    return image.clip(0)


def with_noise(rng: Chance, image: np.ndarray, deviation: float, grain: float) -> np.ndarray:
    """Add photon noise, or white, grainy or striped noise whose grain is at most this coarse."""
    side, channels = image.shape[1:]
    if rng.happens(0.3):
        light = (image - rng.pick(0, 0.8, 1) * image.min()).clip(0) + deviation / 20
        photon = deviation**2 / (light.mean() + deviation)
        noisy = (rng.poisson(light / photon) * photon).astype(f32)
        return blur(noisy, rng.uniform(0.4, 0.8)) if rng.happens(0.2) else noisy
    sigma = rng.between(0.5, max(grain, 0.6)) if rng.happens(0.45) else 0
    noise = np.dstack([rng.grain(sigma, side) for _ in range(rng.pick(1, channels))])
    if rng.happens(0.08):
        noise = noise + rng.standard_normal((side, 1, 1), f32) * rng.uniform(0.2, 1)
    return image + f32(deviation / (1 + sigma) ** 1.1) * noise


def stretched(rng: Chance, image: np.ndarray, by: float) -> np.ndarray:
    """Return the image as if one axis had been sampled coarsely, as the depth of a volume is."""
    side = len(image)
    small = cv2.resize(
        image, rng.pick((side, round(side / by)), (round(side / by), side)), interpolation=cv2.INTER_LINEAR
    )
    return cv2.resize(small, (side, side)).reshape(image.shape)


def stored(rng: Chance, image: np.ndarray, contrast: float, noise: float) -> np.ndarray:
    """Clip, round and compress, and add hot pixels."""
    if rng.happens(0.12):
        image = np.maximum(image, np.percentile(image[::4, ::4], rng.uniform(5, 50)) + rng.maybe(0.3, 1) * noise)
    if rng.happens(0.1):
        image = np.minimum(image, np.median(image[::4, ::4]) + contrast * rng.uniform(0.6, 2))
    if rng.happens(0.25):
        level = min(max(noise * rng.between(0.3, 5), contrast / 150), contrast / 4)
        image = np.rint(image / level) * f32(level)
    if rng.happens(0.15):
        white = max(float(image.max()), 1e-3) * rng.uniform(1, 1.3)
        codes = (image * (255 / white)).clip(0, 255).round().astype(np.uint8)[..., ::-1]
        file = cv2.imencode(".jpg", codes, [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(40, 95))])[1]
        image = cv2.imdecode(file, cv2.IMREAD_UNCHANGED).reshape(image.shape)[..., ::-1] * f32(white / 255)
    if rng.happens(0.07):
        hot = (rng.random(image.shape[:2], f32) < rng.between(1e-4, 4e-3)).view(np.uint8)
        hot = cv2.dilate(hot, np.ones((rng.pick(2, 3),) * 2, np.uint8)) if hot.sum() < 8 else hot
        image = image + hot[..., None] * f32(contrast * rng.between(3, 1000))
    return image


def drawn_on(rng: Chance, image: np.ndarray, contrast: float, is_faint: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the image with a blank fill, or a scale bar and text, and the pixels that these hide."""
    side = len(image)
    if rng.happens(0.5):
        cover = step(region(rng, side), rng.pick(0.01, 0.01, 1.2))
    else:
        canvas, (x, y) = np.zeros((side, side), np.uint8), rng.integers(-20, side - 20, 2).tolist()
        thickness, scale = round(rng.between(2, 16)), rng.between(0.35, 1.8)
        if rng.happens(0.8):
            cv2.rectangle(canvas, (x, y), (x + int(thickness * rng.uniform(5, 25)), y + thickness), 255, -1)
        text, font = "".join(rng.choice(LETTERS, rng.integers(3, 9))), rng.pick(0, 2, 3)
        place = (x, y + rng.pick(-6, thickness + int(30 * scale)))
        cv2.putText(canvas, text, place, font, scale, 255, max(round(scale * rng.uniform(1, 3)), 1), cv2.LINE_AA)
        cover = canvas / f32(255) if rng.happens(0.5) else (canvas > 127).astype(f32)
    top = float(image.max())
    ink = rng.pick(0, 0, top, top + contrast * rng.between(0.3, 300), np.median(image[::4, ::4]))
    if is_faint:
        ink = np.median(image[::4, ::4]) + np.sign(image.mean() - np.median(image)) * contrast * rng.uniform(0.5, 2)
    return image * (1 - cover[..., None]) + f32(ink) * cover[..., None], cover > 0.5
