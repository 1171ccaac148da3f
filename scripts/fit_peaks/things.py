"""Round things that are not stained nuclei: colonies, coins, beads, droplets, and cells in transmitted light."""

import numpy as np

from scripts.fit_peaks.chance import SIDE, Chance, blur, f32, step
from scripts.fit_peaks.labelled import Scene, as_scene
from scripts.fit_peaks.shapes import depth, scatter


def ground_texture(rng: Chance, size: float) -> np.ndarray:
    """Return a surface of unit deviation."""
    return rng.pick(
        lambda: rng.clouds(0.6, 3 * size),
        lambda: rng.grain(rng.between(0.6, max(size / 6, 0.7))),
        lambda: rng.fibres(rng.between(0.7, 4), rng.uniform(0, np.pi)),
    )()


def things(rng: Chance, size: float) -> Scene:
    """Return solid or transparent things of any colour on a ground of any other."""
    cover = rng.pick(rng.between(0.01, 0.2), rng.uniform(0.1, 0.6))
    shape = {"stretch": rng.pick(0, 0, 0.2, 0.5, 1.1), "lumps": rng.maybe(0.45, 0.12)}
    layout = scatter(rng, size, cover, squeeze=rng.pick(0, 0.02, 0.08, 0.18), **shape)
    inside, labels, channels = layout.inside, layout.labels, rng.pick(1, 1, 3)
    turn, sign = rng.uniform(0, 2 * np.pi), rng.pick(-1, 1)

    def lit(relief: np.ndarray) -> np.ndarray:
        slope = np.gradient(relief)
        return slope[0] * f32(np.cos(turn)) + slope[1] * f32(np.sin(turn))

    dome = np.sqrt((1 - layout.radius**2).clip(0))
    rim = np.exp(-((depth(labels) / max(size * rng.uniform(0.03, 0.1), 0.8)) ** 2))
    inner = rng.maybe(0.65, 0.35) * ground_texture(rng, size / 2) * inside
    halo = blur(inside, size * rng.uniform(0.06, 0.2)) * (1 - inside)
    is_clear = size > 11 and rng.happens(0.22)
    if is_clear:  # Only an outline, or a relief as in interference contrast.
        relief = lit(blur(dome, size / 25)) * f32(size / 5)
        shade = rng.pick(rim, rim * inside - rng.uniform(0.5, 2) * halo, relief) + rng.normal(0, 0.2) * dome + inner / 2
    else:
        shade = inside * (1 + rng.maybe(0.5, 0.7) * (dome - 0.7) * rng.pick(1, 1, -1)) + inner
        shade += rng.maybe(0.25, 0.6) * rng.pick(1, -1) * rim * inside - rng.maybe(0.25, 1.2) * halo
        shade += rng.maybe(0.25, 0.15) * size * lit(blur(dome, size / 15)) * inside
        if rng.happens(0.15):  # A glint on each.
            shade += (
                sign * rng.uniform(0.4, 1.5) * step(lit(blur(dome, 1)) * size / 2 - 0.3, 0.3) * (layout.radius < 0.45)
            )
        if rng.happens(0.2):
            shadow = np.roll(inside, np.rint(size * 0.12 * np.array([np.cos(turn), np.sin(turn)])).astype(int), (0, 1))
            shade -= sign * rng.uniform(0.1, 0.5) * blur(shadow, size / 12) * (1 - inside)

    color = np.abs(1 + rng.pick(0.2, 0.6, 1) * rng.normal(size=(1, channels)))
    color = color / color.mean() * rng.spread(rng.maybe(0.7, 0.45), (layout.count, 1))
    if channels == 3:
        hues = rng.normal(size=(layout.count if rng.happens(0.3) else 1, 3))
        color = color + rng.maybe(0.6, 1.2) * (hues - hues.mean(axis=1, keepdims=True))
    color[0] = color.mean(axis=0)
    image = sign * shade[..., None] * color.astype(f32)[labels]
    surface = rng.maybe(0.6, 0.1 if is_clear else 0.2) * ground_texture(rng, size) * (1 - inside)
    image += (surface + rng.maybe(0.5, 0.4) * rng.grain(max(3 * size, 50)))[..., None]
    image = blur(image, rng.pick(0, 0.5, 0.8, 1.2, size * rng.uniform(0.02, 0.06 if is_clear else 0.13)))
    image -= np.percentile(image[::4, ::4], 0.5, axis=(0, 1)).astype(f32) - rng.between(0.1, 4) * rng.spread(
        0.3, channels
    )
    gain = 0.9 / np.percentile(image[::4, ::4], 99.5)
    return as_scene(
        (image * gain).clip(0), labels, "clear" if is_clear else "things", sign * gain * (1 - 0.5 * is_clear)
    )


def empty(rng: Chance) -> Scene:
    """Return glass or a bare surface, to which the camera adds its noise."""
    channels = rng.pick(1, 1, 3)
    image = 1 + rng.maybe(0.2, 0.05) * ground_texture(rng, 20)[..., None] * np.ones(channels, f32)
    image = image * rng.uniform(0.1, 0.95) * rng.spread(rng.pick(0.01, 0.1), channels)
    return as_scene(image, np.zeros((SIDE, SIDE), np.uint16), "empty", rng.pick(-1, 1) * rng.between(0.01, 0.1))
