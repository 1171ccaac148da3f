"""Running DINOv2 on a picture: a vector for each patch of it."""

import json
import math
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.methods.regions.features.download import CONFIG, FILES, REPOSITORY, WEIGHTS, model_folder
from tomato_seg.methods.regions.features.transformer import FIRST_INPUTS, LAYER_INPUTS, build_stages
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.onnx import gpu_providers, open_network
from tomato_seg.runtime.threads import Team

with needs_extra("deep"):
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

PATCHES = 730  # Whatever the size of the picture.
DEPTHS = (4, 8, 10, 12)  # The layers whose tokens are used.
PARTS = 4  # Each part of the tokens is rounded to 8 bits on its own, so their count must not depend on the threads.
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f")  # Of the colours it was trained on.
_LOADING = Lock()


class Network(NamedTuple):
    stages: list[Any]  # sessions of onnxruntime
    parts: int  # of the tokens
    side: int  # of a patch, in pixels
    first: np.ndarray  # the class token, with its position
    positions: np.ndarray  # (rows, columns, width), with the bias of the patches' embedding

    @classmethod
    def read(cls, folder: Path) -> "Network":
        config = json.loads((folder / CONFIG).read_bytes())
        if config["model_type"] != "dinov2":
            raise ValueError(f"its type is {config['model_type']}")
        weights = {name: array.astype(np.float32, copy=False) for name, array in load_file(folder / WEIGHTS).items()}
        gpus = gpu_providers()
        stages = [open_network(model, gpus) for model in build_stages(weights, config, False)] if gpus else []
        if not (is_on_gpu := bool(stages) and stages[0].get_providers()[0] in gpus):  # A build for GPUs may find none.
            stages = [open_network(model) for model in build_stages(weights, config, True)]
        positions = weights["embeddings.position_embeddings"][0]
        count = math.isqrt(len(positions) - 1)
        return cls(
            stages,
            1 if is_on_gpu else PARTS,
            config["patch_size"],
            positions[0] + weights["embeddings.cls_token"][0, 0],
            positions[1:].reshape(count, count, -1) + weights["embeddings.patch_embeddings.projection.bias"],
        )

    def tokens(self, picture: np.ndarray, team: Team) -> np.ndarray:
        """Return (rows, columns, values) for (height, width, 3) sRGB from 0 to 1, whose sides are whole patches."""
        rows, columns = (size // self.side for size in picture.shape[:2])
        patches = ((picture - MEAN) / DEVIATION).reshape(rows, self.side, columns, self.side, 3)
        patches = patches.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
        down, across = (_bicubic(len(self.positions), count) for count in (rows, columns))
        offsets = (across @ np.tensordot(down, self.positions, 1)).reshape(rows * columns, -1)
        inputs = np.insert(patches, 0, 0, axis=0)[None], np.vstack([self.first, offsets])[None]
        parts = zip(*(np.array_split(own, min(self.parts, own.shape[1]), axis=1) for own in inputs), strict=True)
        feeds, states = [dict(zip(FIRST_INPUTS, part, strict=True)) for part in parts], []
        for stage in self.stages:
            normed, *onward = zip(*team.map(partial(stage.run, None), feeds), strict=True)
            states.append(normed)
            shared = [np.concatenate(own, axis=2) for own in onward[2:]]
            feeds = [dict(zip(LAYER_INPUTS, (*own, *shared), strict=True)) for own in zip(*onward[:2], strict=True)]
        used = (states[math.ceil(depth * (len(states) - 1) / DEPTHS[-1])] for depth in DEPTHS)
        return np.concatenate([np.concatenate(own, axis=1) for own in used], axis=2)[0, 1:].reshape(rows, columns, -1)


def load_network(source: str) -> Network:
    """Return the network that the word "dinov2" or a folder names. The last one stays in memory."""
    with _LOADING:
        folder = model_folder(source).absolute()
        return _read(folder, tuple((folder / name).stat().st_mtime_ns for name in FILES))


@lru_cache(maxsize=1)
def _read(folder: Path, _version: tuple[int, ...]) -> Network:
    try:
        return Network.read(folder)
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise ValueError(
            f"features: {folder} holds no DINOv2 that can be read ({type(error).__name__}: {error}); "
            f"replace its files with those of {REPOSITORY}"
        ) from error


def patch_counts(height: float, width: float) -> tuple[int, int]:
    """Return the rows and columns of about `PATCHES` patches, as square as may be."""
    few = max(round(math.sqrt(PATCHES * min(height, width) / max(height, width))), 1)
    return (few, PATCHES // few) if height <= width else (PATCHES // few, few)


def _bicubic(old: int, new: int) -> np.ndarray:
    """Return the (new, old) matrix that resamples an axis as PyTorch's bicubic mode does, which DINOv2 expects."""
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    far = np.abs(taps - centers)
    shares = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), shares)
    return matrix
