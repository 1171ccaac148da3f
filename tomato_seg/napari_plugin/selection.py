"""Which pixels of the viewer's layers to segment, and how they become a `Picture`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tomato_seg.files.axes import arrange
from tomato_seg.files.memory import available_bytes
from tomato_seg.files.picture import Picture
from tomato_seg.napari_plugin.layers import MOST_AXES, Level, is_lazy, levels_of, names_all, shapes_of
from tomato_seg.napari_plugin.reader import file_facts
from tomato_seg.runtime.lengths import METRES, spelled

HUGE = 1 << 26  # More values than this are fetched from a lazy layer only when the user says so.
_BYTES_PER_PIXEL, _BYTES_PER_CHANNEL = 40, 4  # A hierarchy and its labels, beside the image itself.


@dataclass(frozen=True)
class Selection:
    """Image layers, of which the first places the result, and the part of them to use."""

    layers: tuple[Any, ...]
    axes: str
    level: int = 0
    frame: int | None = None  # None for all time points
    mask: Any = None
    measured: tuple[Any, ...] = ()  # further layers for the table alone

    def __post_init__(self) -> None:
        first = self.layers[0]
        if first.ndim > MOST_AXES:
            raise ValueError(f"{first.name} has {first.ndim} axes; at most time, Z, Y, X and channels can be segmented")
        if not names_all(self.axes, first.ndim):
            raise ValueError(
                f"Axes needs one of the letters T, Z, Y, X, C for each of the {first.ndim} axes of {first.name}, "
                f"with Y and X among them, not {self.axes!r}"
            )
        if not 0 <= self.level < len(levels_of(first)):
            raise ValueError(f"{first.name} has no level {self.level}")
        if self.frame is not None and not ("T" in self.axes and 0 <= self.frame < self._stored_frames):
            raise ValueError(f"{first.name} has no time point {self.frame}")
        for other in (*self.layers[1:], *self.measured):
            if shapes_of(other)[self.level : self.level + 1] != shapes_of(first)[self.level : self.level + 1]:
                raise ValueError(f"{other.name} cannot be a channel: it does not have the shape of {first.name}")

    @property
    def spatial(self) -> list[int]:
        """The layer's axes that are Z, Y and X, in that order."""
        return [self.axes.index(axis) for axis in "ZYX" if axis in self.axes]

    @property
    def resolution(self) -> Level:
        return levels_of(self.layers[0])[self.level]

    @property
    def _stored_frames(self) -> int:
        return self.resolution.array.shape[self.axes.index("T")]

    @cached_property
    def steps(self) -> np.ndarray:
        """How many stored pixels make one that is used, along each of the layer's axes."""
        return np.array([self.resolution.step if axis in "YX" else 1 for axis in self.axes])

    @cached_property
    def shrink(self) -> np.ndarray:
        """How many full-size pixels make one stored pixel, along each of the layer's axes."""
        full = levels_of(self.layers[0])[0].array
        return np.divide(full.shape, self.resolution.array.shape)[: len(self.axes)]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of what is used, along each of the layer's axes."""
        sizes = zip(self.resolution.array.shape, self._index(self.axes, self.resolution.step), strict=False)
        return tuple(len(range(size)[part]) for size, part in sizes)

    @property
    def values_fetched(self) -> int:
        """How many values are read. Skipping rows and columns saves nothing, as files are read in whole chunks."""
        frames = 1 if self.frame is None else self._stored_frames
        layers = (*self.layers, *self.measured)
        return sum(math.prod(levels_of(layer)[self.level].array.shape) for layer in layers) // frames

    @property
    def is_huge(self) -> bool:
        return any(map(is_lazy, (*self.layers, *self.measured))) and self.values_fetched > HUGE

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The size of a used pixel along Z, Y and X, in the unit of X."""
        first = self.layers[0]
        sizes = np.abs(first.scale * first.affine.scale) * self.shrink * self.steps
        units, unit = first.units, first.units[self.spatial[-1]]
        ratios = [(1.0 * own).to(unit).magnitude if _are_lengths(own, unit) else 1 for own in units]
        spacing = tuple(float(f"{sizes[axis] * ratios[axis]:.12g}") for axis in self.spatial)
        return None if set(spacing) == {1} and self.unit is None else spacing

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`, if it is one of length."""
        unit = spelled(self.layers[0].units[self.spatial[-1]])
        return unit if unit in METRES else None

    def reader(self) -> Callable[[], Picture]:
        """Return a function that loads the pixels without touching any layer, so that it may run on a thread."""
        index = self._index(self.axes, self.resolution.step)
        arrays = [levels_of(layer)[self.level].array for layer in self.layers]
        read_mask = None if self.mask is None else self._mask_reader()
        is_rgb, spacing = len(arrays) == 1 and self.layers[0].rgb, self.spacing
        is_series, unit = "T" in self.axes and self.frame is None, self.unit
        facts = file_facts(self.layers[0]) if self.level == 0 else {}

        def read() -> Picture:
            parts = [arrange(np.asarray(array[index]), (self.axes + "S")[: len(array.shape)]) for array in arrays]
            data = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
            mask = None if read_mask is None else np.broadcast_to(read_mask(), data.shape[:-1])
            if self.frame is not None:
                data, mask = data[0], None if mask is None else mask[0]
            has_channels = data.shape[-1] > 1
            return Picture(
                data if has_channels else data[..., 0],
                mask=mask,
                spacing=spacing,
                channel_axis=-1 if has_channels else None,
                color_space="rgb" if is_rgb else "raw",
                is_series=is_series,
                unit=unit,
                **facts,
            )

        return read

    def measured_readers(self) -> dict[str, Callable[[], Picture]]:
        """Return a `reader` for each of the `measured` layers, by its name."""
        return {layer.name: replace(self, layers=(layer,), measured=()).reader() for layer in self.measured}

    def _index(self, axes: str, step: int) -> tuple[slice, ...]:
        time = slice(None) if self.frame is None else slice(self.frame, self.frame + 1)
        return tuple(time if axis == "T" else slice(None, None, step if axis in "YX" else 1) for axis in axes)

    def check_memory(self) -> None:
        """Raise MemoryError if the pixels and their hierarchies would not fit."""
        values = self.values_fetched // self.resolution.step**2
        pixels = math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis != "C")
        need = pixels * _BYTES_PER_PIXEL + values * (_BYTES_PER_CHANNEL + np.dtype(self.layers[0].dtype).itemsize)
        if need > (available := available_bytes()):
            raise MemoryError(
                f"{self.layers[0].name} needs about {need / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is "
                "available; choose a coarser level or a single frame, or use tomato_seg.segment_tiled"
            )

    def _mask_reader(self) -> Callable[[], np.ndarray]:
        """A mask may lack the channel axis, then time, then depth; and may have the size of this level or the full."""
        mask, first = self.mask, self.layers[0]
        fewer = ("".join(axis for axis in self.axes if axis not in gone) for gone in ("", "C", "CT", "CTZ"))
        axes = next((axes for axes in fewer if len(axes) == mask.ndim), "")
        own = [self.axes.index(axis) for axis in axes]
        stored, full = (np.take(array.shape, own) for array in (self.resolution.array, levels_of(first)[0].array))
        fitting = [
            level.array
            for size in (stored, full)
            for level in levels_of(mask)
            if axes and np.array_equal(level.array.shape[: mask.ndim], size)
        ]
        if not fitting:
            shapes = f"{shapes_of(mask)[0]}, and {first.name} has {shapes_of(first)[0]}"
            raise ValueError(f"the mask {mask.name} has the shape {shapes}")
        array, index = fitting[0], self._index(axes, self.resolution.step)
        if is_lazy(mask) and math.prod(array.shape) > max(HUGE, self.values_fetched) and array.shape[-1] != stored[-1]:
            raise ValueError(f"the mask {mask.name} is too large to load; give it the shape {tuple(stored.tolist())}")

        def read() -> np.ndarray:
            part = array
            for axis, (size, kept) in enumerate(zip(stored, index, strict=True)):
                if array.shape[axis] != size:
                    kept = ((np.arange(size)[kept] + 0.5) * array.shape[axis] / size).astype(int)
                part = part[(slice(None),) * axis + (kept,)]
            values: Any = np.asarray(part)
            if values.ndim > len(axes):  # Red, green and blue, and perhaps alpha.
                values = values[..., :3].any(axis=-1) & values[..., 3:].all(axis=-1)
            return arrange(np.abs(values) > 0, axes).max(axis=-1)

        return read


def _are_lengths(*units: Any) -> bool:
    return all(unit.is_compatible_with("meter") for unit in units)


def read_layers(
    viewer: Any, names: Sequence[str], *, axes: str, level: int = 0, frame: int | None = None, mask: str | None = None
) -> Picture:
    """Return the pixels of napari layers as the widget reads them, ready for `tomato_seg.segment`.

    Parameters
    ----------
    viewer : napari.Viewer
    names : sequence of str
        An image layer, or several of one shape as channels.
    axes : str
        A letter from T, Z, Y, X and C for each axis, apart from red, green and blue.
    level : int
        Of a multiscale layer. Each level of any other lazy layer halves the rows and columns.
    frame : int, optional
        One time point; by default all.
    mask : str, optional
        A layer that is 0 where pixels are to be left out.
    """
    layers = tuple(viewer.layers[name] for name in names)
    selection = Selection(layers, axes, level, frame, None if mask is None else viewer.layers[mask])
    selection.check_memory()
    return selection.reader()()
