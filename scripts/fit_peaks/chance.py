"""Random numbers and textures, from which the scenes are made."""

import cv2
import numpy as np

f32 = np.float32
SIDE = 320  # Of a generated scene.


def blur(values: np.ndarray, sigma: float, across: float | None = None) -> np.ndarray:
    """Return a Gaussian blur; `across` is another sigma for the second axis."""
    across = sigma if across is None else across
    if min(sigma, across) > 6:
        small = cv2.resize(values, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return cv2.resize(blur(small, sigma / 4, across / 4), values.shape[1::-1]).reshape(values.shape)
    return cv2.GaussianBlur(values, (0, 0), sigmaX=max(across, 0.01), sigmaY=max(sigma, 0.01)).reshape(values.shape)


def step(values: np.ndarray, width: float = 1) -> np.ndarray:
    """Return 0 below zero and 1 above, with a ramp this wide between."""
    return np.clip(values / f32(width) + f32(0.5), 0, 1)


class Chance(np.random.Generator):
    """A seeded generator with the draws that scenes need."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, chance: float) -> bool:
        return self.random() < chance

    def pick(self, *choices):
        return choices[self.integers(len(choices))]

    def between(self, low: float, high: float) -> float:
        """Return a value whose logarithm is uniform."""
        return float(low * (high / low) ** self.random())

    def maybe(self, chance: float, most: float) -> float:
        """Return a value up to `most` with this chance, and otherwise 0."""
        return self.uniform(0, most) * self.happens(chance)

    def spread(self, deviation: float, shape) -> np.ndarray:
        """Return log-normal factors."""
        return np.exp(f32(deviation) * self.standard_normal(shape, f32).clip(-2.3, 2.3))

    def grain(self, sigma: float, side: int = SIDE) -> np.ndarray:
        """Return noise of unit deviation that is smooth over `sigma`."""
        zoom = max(sigma / 1.5, 1)
        field = blur(self.standard_normal((int(side / zoom) + 9,) * 2, f32), sigma / zoom)
        field = field / field.std()
        if zoom == 1:
            return field[4 : 4 + side, 4 : 4 + side]
        coarse = int(side / max(zoom / 6, 1))  # A cubic spline is slow, and needed only up to here.
        matrix = np.array([[1, 0, -4], [0, 1, -4]]) * zoom * coarse / side
        field = cv2.warpAffine(field, matrix, (coarse, coarse), flags=cv2.INTER_CUBIC)
        return cv2.resize(field, (side, side))

    def clouds(self, finest: float, coarsest: float) -> np.ndarray:
        """Return noise of about unit deviation with grain at every scale between two."""
        sigmas = np.geomspace(finest, coarsest, 4)
        weights = sigmas ** self.uniform(-0.2, 0.6)
        return sum(
            f32(weight) * self.grain(sigma)
            for sigma, weight in zip(sigmas, weights / np.hypot.reduce(weights), strict=True)
        )

    def fibres(self, width: float, angle: float) -> np.ndarray:
        """Return wavy streaks of unit deviation."""
        length, (y, x) = width * self.between(3, 14), np.mgrid[:SIDE, :SIDE].astype(f32)
        wave = self.between(8, 50)
        y, x = (axis + self.uniform(0.1, 0.6) * wave * self.grain(wave) for axis in (y, x))
        cos, sin = f32(np.cos(angle)), f32(np.sin(angle))
        noise = blur(self.standard_normal((256, 256), f32), 1)
        along, across = (x * cos + y * sin) / length, (y * cos - x * sin) / width
        return cv2.remap(noise / noise.std(), along, across, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    def spots(self, sigma: float, share: float) -> np.ndarray:
        """Return round spots of height up to about 1 that cover roughly this share."""
        seeds = self.random((SIDE, SIDE), f32) < share / (7 * sigma**2)
        return np.minimum(blur(seeds * self.uniform(0.7, 2, seeds.shape).astype(f32), sigma) * f32(6.3 * sigma**2), 1)
