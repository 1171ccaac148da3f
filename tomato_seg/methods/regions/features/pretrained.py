"""From a working copy to DINOv2's tokens, and from those to maps."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from tomato_seg.image.luv import to_srgb
from tomato_seg.image.scale import RAW_SPAN
from tomato_seg.methods.regions.features.dinov2 import DEPTHS, Network, patch_counts
from tomato_seg.methods.regions.features.maps import Maps, Places, unit
from tomato_seg.runtime.threads import Team

EMBEDDING = 64  # The first columns of the head give a patch's vector,
PARTS = 3  # and the others the edges in this many parts of each of its sides.


def find_tokens(
    network: Network, colors: np.ndarray, valid: np.ndarray, spacing: Sequence[float], team: Team
) -> tuple[np.ndarray, Places]:
    """Return (rows, columns, layers, width) tokens of length 1 for the box around the valid Luv or grey `colors`."""
    rows, columns = (np.flatnonzero(valid.any(axis=axis)) for axis in (1, 0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    inside = valid[box]
    height, width = (count * network.side for count in patch_counts(*np.multiply(inside.shape, spacing)))
    planes = (np.where(inside, plane[box], plane[box].mean(where=inside)) for plane in colors)
    resized = np.array([Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC) for plane in planes])
    picture = to_srgb(resized) if len(resized) == 3 else (resized / RAW_SPAN).clip(0, 1).repeat(3, axis=0)
    tokens = network.tokens(np.moveaxis(picture, 0, -1), team)
    sides = zip(valid.shape, box, strict=True)
    places = [(np.arange(count) + 0.5 - part.start) / (part.stop - part.start) for count, part in sides]
    return unit(tokens.reshape(*tokens.shape[:2], len(DEPTHS), -1)), places


def read_tokens(tokens: np.ndarray, places: Places, head: np.ndarray) -> Maps:
    """Return the maps that a linear `head`, whose last row is its bias, makes of the tokens."""
    rows, columns = tokens.shape[:2]
    outputs = (tokens.reshape(rows * columns, -1) @ head[:-1] + head[-1]).reshape(rows, columns, -1)
    edges = outputs[..., EMBEDDING:].reshape(rows, columns, PARTS, PARTS).swapaxes(1, 2).reshape(rows * PARTS, -1)
    return Maps("dinov2", outputs[..., :EMBEDDING], [edges], places)
