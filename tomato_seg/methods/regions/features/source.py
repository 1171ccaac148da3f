"""What the option `features` names, checked against the image, and its maps for a working copy."""

from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.files.decode import masked_data
from tomato_seg.files.picture import Picture
from tomato_seg.image.pixels import Pixels
from tomato_seg.methods.regions.features import FEATURES
from tomato_seg.methods.regions.features.given import channels_last, sample, summarize
from tomato_seg.methods.regions.features.maps import Maps
from tomato_seg.methods.regions.features.voting import WEIGHTS
from tomato_seg.methods.regions.scorer import fitted
from tomato_seg.runtime.threads import Team


class GivenArray(NamedTuple):
    array: Any
    shape: tuple[int, ...]  # of the image

    def maps(self, colors: np.ndarray, block: Sequence[int], team: Team) -> Maps | None:
        sides = zip(colors.shape[1:], block, self.shape, strict=True)
        places = [(np.arange(count) + 0.5) * side / size for count, side, size in sides]
        return summarize(*sample(self.array, places, colors[0] < VOID), colors)


class Pretrained(NamedTuple):
    network: Any
    spacing: tuple[float, ...]

    def maps(self, colors: np.ndarray, block: Sequence[int], team: Team) -> Maps | None:
        from tomato_seg.methods.regions.features.pretrained import find_tokens, read_tokens

        valid, head = colors[0] < VOID, fitted("head", WEIGHTS)
        if not valid.any():
            return None
        tokens, places = find_tokens(self.network, colors, valid, np.multiply(self.spacing, block).tolist(), team)
        if tokens[0, 0].size != len(head) - 1:  # Nothing was fitted to a DINOv2 of another width.
            return summarize(tokens[:, :, -1], places, colors)
        return read_tokens(tokens, places, head)


Source = GivenArray | Pretrained


def open_features(features: Any, layout: Pixels, shape: tuple[int, ...]) -> Source:
    """Return the source of the maps, or raise an error if it does not suit the image."""
    if isinstance(features, PathLike):
        features = FEATURES.checked(fspath(features))
    if isinstance(features, Picture):
        array, axis = masked_data(features), features.channel_axis
        features = np.moveaxis(array, axis, -1) if isinstance(axis, int) else array
    if not isinstance(features, str):
        return GivenArray(channels_last(features, shape), shape)
    if len(shape) != 2:
        raise ValueError(
            f"DINOv2 needs a picture with two axes, not the shape {shape}; leave out features, or give an array"
        )
    if layout.color_space == "raw" and layout.channels > 1:
        raise ValueError(
            f"DINOv2 needs RGB or grey, not {layout.channels} bands; "
            'choose one, or three with color_space="rgb", or give features as an array'
        )
    from tomato_seg.methods.regions.features.dinov2 import load_network

    return Pretrained(load_network(features), layout.spacing)
