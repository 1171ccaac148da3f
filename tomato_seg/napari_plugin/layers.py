"""What a napari layer has to offer: its resolutions, and what its axes may mean."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.pixels import MOST_AUTO_CHANNELS

_SHORTEST_SIDE = 256  # A lazy layer is offered at halved sizes down to this.
_USUAL_AXES = {
    2: ["YX"],
    3: ["ZYX", "TYX", "CYX", "YXC"],
    4: ["TZYX", "CZYX", "ZCYX", "TCYX", "ZYXC", "TYXC"],
    5: ["TCZYX", "TZCYX", "CTZYX", "TZYXC"],
}
MOST_AXES = max(_USUAL_AXES)
_AXIS_NAMES = {"time": "T", "frame": "T", "channel": "C", "channels": "C", "band": "C", "depth": "Z", "plane": "Z"}


class Level(NamedTuple):
    """One resolution of a layer: a stored array, of which every `step`-th row and column is used."""

    array: Any
    step: int = 1


def is_lazy(layer: Any) -> bool:
    """Return whether the layer's pixels may lie on a disk or a server."""
    return isinstance(layer.data, np.memmap) or not isinstance(layer.data, np.ndarray)


def levels_of(layer: Any) -> list[Level]:
    """Return the resolutions on offer, finest first."""
    if layer.multiscale:
        return [Level(array) for array in layer.data]
    halvings = (max(layer.data.shape) // _SHORTEST_SIDE).bit_length() if is_lazy(layer) else 1
    return [Level(layer.data, 1 << power) for power in range(max(halvings, 1))]


def axes_choices(layer: Any) -> list[str]:
    """Return what the layer's axes, apart from red, green and blue, may mean; the likeliest comes first."""
    is_rgb = getattr(layer, "rgb", False)
    usual = [axes for axes in _USUAL_AXES.get(layer.ndim, []) if not (is_rgb and "C" in axes)]
    last_is_short = layer.data.shape[-1] <= MOST_AUTO_CHANNELS < layer.data.shape[-2]
    named = [_AXIS_NAMES.get(name, name.upper()) for name in map(str.lower, map(str, layer.axis_labels))]
    if names_all("".join(named), layer.ndim):
        usual.insert(0, "".join(named))
    usual.sort(key=lambda axes: (-sum(map(str.__eq__, axes, named)), axes.endswith("C") != last_is_short))
    return list(dict.fromkeys(usual))


def names_all(axes: str, ndim: int) -> bool:
    return len(set(axes)) == len(axes) == ndim and set("YX") <= set(axes) <= set("TZYXC")


def shapes_of(layer: Any) -> list[tuple[int, ...]]:
    return [tuple(level.array.shape[: layer.ndim]) for level in levels_of(layer)]


def extent_of(layer: Any) -> Any:
    """Return what layers must share to serve as channels of one image."""
    return None if layer is None else (shapes_of(layer)[0], len(levels_of(layer)))
