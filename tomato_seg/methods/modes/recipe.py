"""The values that `method="modes"` runs on: those given, and the rest from the spread of the image's colours.

With fixed values, dull images would collapse into a few blobs. The factors were chosen on the BSDS500 train split.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.lattice import FENCES, MOST_CELLS, Lattice
from tomato_seg.density.spread import Spread
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.outlines import outline_reach
from tomato_seg.image.per_channel import per_channel
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import Edges, axis_sigmas, smoothing_reach


class Factors(NamedTuple):
    """Defaults; the first three are shares of the spread."""

    bandwidth: float
    threshold: float
    edge: float
    log_tau: float
    linear_tau: float


COLOR = Factors(bandwidth=0.05, threshold=0.125, edge=2.3, log_tau=1.5, linear_tau=0.35)
BANDS = Factors(bandwidth=0.08, threshold=0.3, edge=1.5, log_tau=1.0, linear_tau=0.35)  # More bands, more noise.
GREY = Factors(bandwidth=0.05, threshold=0.05, edge=2.0, log_tau=0.6, linear_tau=0.35)
COLORFUL = 0.3  # The share of the spread off the first axis from which an image is fully in colour.
LATTICE_SHARE = 0.9  # The lattice serves where three principal axes hold this much.
NOISE_GATE, NOISE_EDGE = 0.4, 3.0  # Spreads, in pure noise.
TEXTURE_GATE = 0.3  # Spreads, in pure texture, which smoothing removes less well.
STEEP, STEEP_OVER_NOISE = 0.05, 8.0  # Of the edge distance, and of the noise: the change across a soft outline.
DRAWN = 0.15  # In a drawing, fewer than this share of the pixels differ from the next.
STEPPED = 0.3  # An image of plateaus has changes at under this share of its pixels.
# Steps of up to this are those of a smooth ramp: in Luv; in other data; and there if they are one stored level.
RGB_LEVEL, RAW_LEVEL, STORED_LEVEL = 1.0, 0.6, 2.0
TYPICAL, FAINT = 30.0, 4.0  # Spreads in Luv units.
SIGMA, VOLUME_SIGMA = 2.0, 1.0  # A third axis averages as much noise with less reach.
MIN_SIZE = 100


class Neighborhood(NamedTuple):
    """How far the smoothing and the graph look."""

    window: int
    sigma: float
    sigmas: list[float]  # per axis
    is_volume: bool

    @classmethod
    def of(cls, options: Options, shape: Sequence[int], spacing: Sequence[float]) -> "Neighborhood":
        is_volume = len(shape) == 3 and min(shape) > 1
        sigma = (VOLUME_SIGMA if is_volume else SIGMA) if options.sigma is None else float(options.sigma)
        return cls(int(options.window or (3 if is_volume else 5)), sigma, axis_sigmas(sigma, spacing), is_volume)

    @property
    def reach(self) -> list[int]:
        """How far the smoothing looks along each axis."""
        return [smoothing_reach(sigma) for sigma in self.sigmas]

    @property
    def outline_reach(self) -> list[int]:
        """How far the search for soft outlines looks along each axis."""
        return [outline_reach(sigma, self.is_volume) for sigma in self.sigmas]

    def grid(self, shape: Sequence[int]) -> Grid:
        return Grid.around(shape, [max(self.window // 2, far) for far in self.reach])


class Recipe(NamedTuple):
    """Distances here are in units of the loaded colours."""

    bandwidth: float
    threshold: float
    edges: Edges
    steep: float
    tau: float
    density: str  # "lattice", "anchors", "ann", "exact", or "given"
    lattice: Lattice | None = None

    @classmethod
    def choose(cls, options: Options, spread: Spread, scale: Scale) -> "Recipe":
        """Return the recipe, but for the lattice, which depends on the smoothed colours."""
        # Grey stored as RGB, sepia and bands that are near copies all lie along one axis, and collapse as grey would.
        colorful = round(min(math.sqrt(max(1 - spread.share(1), 0)) / COLORFUL, 1), 2)
        pairs = zip(GREY, COLOR if len(spread.mean) <= 3 else BANDS, strict=True)
        factors = Factors(*(round(grey + (full - grey) * colorful, 4) for grey, full in pairs))
        size = contrast = max(spread.total, 1e-3)
        if scale.is_rgb:
            # Luv is perceptual, so lean towards a typical photograph; and one 8-bit step is never an edge.
            leaning = math.sqrt(TYPICAL * size)
            size, contrast = max(min(size, leaning), FAINT / 4), max(min(1.3 * size, leaning), FAINT)
        density = options.density if isinstance(options.density, str) else "given"
        if density == "auto":
            density = "lattice" if spread.share(3) >= LATTICE_SHARE else "anchors"
        elif density == "lattice" and spread.share(3) < LATTICE_SHARE:
            raise ValueError(
                f'density="lattice" has three axes, which hold only {spread.share(3):.0%} of the variance of these '
                f'{len(spread.mean)} channels; use "anchors"'
            )
        # Where most of the spread is noise, as in a nearly empty field, the gate would cut the image to crumbs.
        noise = spread.roughness * spread.total
        widened = max(NOISE_GATE * spread.roughness**2, TEXTURE_GATE * spread.texture)
        threshold = max(factors.threshold * contrast, widened * spread.total)
        edge = max(factors.edge * contrast, NOISE_EDGE * noise)
        bandwidth = factors.bandwidth * size if options.bandwidth is None else _in_colors(options.bandwidth, scale)
        return cls(
            min(max(bandwidth, 1e-6), 1e6),  # Beyond these, float32 colours are all apart or all alike.
            threshold if options.color_threshold is None else _in_colors(options.color_threshold, scale),
            Edges(float(edge), keep_flats=bool(spread.changes < DRAWN)),
            max(STEEP * edge, STEEP_OVER_NOISE * noise * spread.counted**2),
            factors.log_tau if options.log_density else factors.linear_tau,
            density,
        )

    def small_steps(self, scale: Scale, layout: Pixels) -> tuple[float, float]:
        """Return the largest step of a smooth ramp, and the largest that the defaults would take for noise."""
        stored = 1.01 / scale.units.min() if layout.data.dtype.kind in "iu" else 0
        level = RGB_LEVEL if scale.is_rgb else np.clip(stored, RAW_LEVEL, STORED_LEVEL)
        return float(level), 1.5 * self.edges.noise * self.edges.distance

    def with_border(self, options: Options, finest: float) -> "Recipe":
        """Return the recipe under which a step of `finest` between flat shapes is a border."""
        if finest == math.inf:
            return self
        below = 0.75 * finest
        edges = self.edges._replace(keep_flats=True, noise=min(self.edges.noise, below / self.edges.distance))
        threshold = min(self.threshold, below) if options.color_threshold is None else self.threshold
        return self._replace(edges=edges, threshold=threshold)

    def with_lattice(
        self, options: Options, spread: Spread, scale: Scale, measure: Callable[[Lattice], np.ndarray]
    ) -> "Recipe":
        """Return the recipe with a lattice that fits, if it uses one; `measure` makes one pass for the bounds."""
        if self.density != "lattice":
            return self
        centered = Lattice.along(spread, self.bandwidth)
        if scale.bands.has_outliers:
            centered = centered.within(FENCES[0])
        bounds = measure(centered)
        if (whole := centered.covering(bounds)).cells <= MOST_CELLS:
            return self._replace(lattice=whole)
        if (fenced := centered.fenced(bounds)) is not None:
            return self._replace(lattice=fenced.covering(measure(fenced)))
        if options.density == "lattice":
            raise ValueError('the bandwidth is too small for a lattice; raise it, or use density="anchors"')
        return self._replace(density="anchors")

    def describe(self, options: Options, near: Neighborhood, scale: Scale) -> dict[str, Any]:
        """Return the values used, as the options that would give them."""
        used = {
            "bandwidth": options.bandwidth or per_channel(self.bandwidth * scale.units),
            "color_threshold": (
                per_channel(self.threshold * scale.units)
                if options.color_threshold is None
                else options.color_threshold
            ),
            "window": near.window,
            "sigma": near.sigma,
            "density": self.density,
            "log_density": options.log_density,
        }
        if self.density == "given":
            del used["bandwidth"], used["density"]
        return used


def given_units(options: Options, layout: Pixels) -> np.ndarray | None:
    """Return a step in each channel that the user's bandwidth or threshold makes equally long; None if neither does."""
    given = {name: getattr(options, name) for name in ("bandwidth", "color_threshold")}
    given = {name: value for name, value in given.items() if value not in (None, 0, math.inf)}
    for name, value in given.items():
        if np.ndim(value) and layout.color_space != "raw":
            raise ValueError(f'for RGB, {name} is one number in Luv units; or give color_space="raw"')
        if np.ndim(value) and len(value) != layout.channels:
            raise ValueError(f"{name} must be one number, or one for each of the {layout.channels} channels")
    units = [np.broadcast_to(value, layout.channels) / np.max(value) for value in given.values()]
    if len(units) == 2 and not np.allclose(units[0], units[1], rtol=0.02, atol=0):  # The command prints three digits.
        raise ValueError("bandwidth and color_threshold must have the same ratio in every channel; give only one")
    return units[0] if units else None


def _in_colors(distance: Any, scale: Scale) -> float:
    return float(np.divide(distance, scale.units).max())
