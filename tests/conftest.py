import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

IMAGES = Path(__file__).parents[1] / "images"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """No test can leave a file in the checkout by a relative path."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def use_leak_safe_log_records():
    """Displaces napari's fixture of this name, under which logging a dict raises, as dask does for a lost worker."""


@pytest.fixture(scope="session", params=["astronaut", "coffee", "chelsea"])
def any_photo(request):
    return np.asarray(Image.open(IMAGES / f"{request.param}.jpg"))


@pytest.fixture(scope="session")
def photo():
    """A small, read-only RGB photograph."""
    return np.asarray(Image.open(IMAGES / "coffee.jpg").reduce(3))


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    """A folder with a random DINOv2 of two layers, as wide as the real one."""
    from safetensors.numpy import save_file

    width, hidden, side = 384, 16, 4
    config = {"model_type": "dinov2", "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": side}
    linear = {f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")}
    linear |= {"attention.output.dense": (width, width), "mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
    parts = {"embeddings.patch_embeddings.projection": (width, 3, side, side), "layernorm": (width,)}
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 26, width)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        parts |= {f"{layer}.{name}": shape for name, shape in (linear | {"norm1": (width,), "norm2": (width,)}).items()}
        shapes |= {f"{layer}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("dinov2")
    weights = {name: rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-6}))
    return folder


@pytest.fixture
def tiny_hub(tiny_dinov2, monkeypatch):
    """Let "dinov2" stand for the tiny network, so that nothing is downloaded."""
    monkeypatch.setattr("tomato_seg.methods.regions.features.download._from_hub", lambda: tiny_dinov2)


@pytest.fixture(scope="session")
def ome_zarr():
    """A function that writes an OME-Zarr image of two levels, as version 0.4 or 0.5 of its specification has it."""
    import zarr

    def write(path, array, axes, zarr_format=2, scale=None, origin=None, **notes):
        group, levels = zarr.open_group(path, mode="w", zarr_format=zarr_format), []
        for level in range(2):
            steps = [2**level if axis in "yx" else 1 for axis in axes]
            data = array[tuple(slice(None, None, step) for step in steps)]
            group.create_array(f"s{level}", data=data, chunks=tuple(32 if axis in "yx" else 1 for axis in axes))
            moves = [{"type": "scale", "scale": np.multiply(scale or 1.0, steps).tolist()}]
            moves += [{"type": "translation", "translation": origin}] * bool(origin)
            levels.append({"path": f"s{level}", "coordinateTransformations": moves})
        space = {"type": "space"} | ({"unit": "micrometer"} if scale else {})
        named = [{"name": axis} | {"t": {"type": "time"}, "c": {"type": "channel"}}.get(axis, space) for axis in axes]
        version = {"version": "0.4"} if zarr_format == 2 else {}
        notes["multiscales"] = [{"axes": named, "datasets": levels} | version]
        group.attrs.update(notes if zarr_format == 2 else {"ome": notes | {"version": "0.5"}})
        return path

    return write
