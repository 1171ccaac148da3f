import hashlib
import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from skimage.color import rgb2luv

import tomato_seg as ts
from tomato_seg.image.luv import to_srgb
from tomato_seg.methods.regions.features import dinov2
from tomato_seg.methods.regions.features.download import REPOSITORY, WEIGHTS
from tomato_seg.runtime.threads import Team

needs_real_network = pytest.mark.skipif(
    not os.environ.get("CI") and not try_to_load_from_cache(REPOSITORY, WEIGHTS),
    reason="DINOv2 has not been downloaded; CI=true allows that",
)


def segment(image, features, **options):
    return ts.segment(image, method="regions", features=features, **options)


def plain_tokens(folder, picture):
    """The tiny network, written out. The picture has as many patches as there are positions."""
    weights = {name: array.astype(float) for name, array in load_file(folder / WEIGHTS).items()}

    def linear(values, name):
        return values @ weights[f"{name}.weight"].reshape(-1, values.shape[1]).T + weights[f"{name}.bias"]

    def norm(values, name):
        values = (values - values.mean(1, keepdims=True)) / np.sqrt(values.var(1, keepdims=True) + 1e-6)
        return values * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    pixels = np.moveaxis((picture - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225), -1, 0)
    patches = np.array([pixels[:, y : y + 4, x : x + 4].ravel() for y in range(0, 20, 4) for x in range(0, 20, 4)])
    tokens = np.vstack([weights["embeddings.cls_token"][0], linear(patches, "embeddings.patch_embeddings.projection")])
    tokens += weights["embeddings.position_embeddings"][0]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        seen, kinds = norm(tokens, f"{layer}.norm1"), ("query", "key", "value")
        heads = zip(*(np.hsplit(linear(seen, f"{layer}.attention.attention.{kind}"), 2) for kind in kinds), strict=True)
        mixed = np.hstack([softmax(query @ key.T / 192**0.5, axis=1) @ value for query, key, value in heads])
        tokens += linear(mixed, f"{layer}.attention.output.dense") * weights[f"{layer}.layer_scale1.lambda1"]
        hidden = linear(norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        hidden *= (1 + erf(hidden / 2**0.5)) / 2
        tokens += linear(hidden, f"{layer}.mlp.fc2") * weights[f"{layer}.layer_scale2.lambda1"]
    return norm(tokens, "layernorm")[1:].reshape(5, 5, -1)


@pytest.mark.parametrize(
    ("gpus", "error"), [([], 0.03), (["CPUExecutionProvider"], 1e-5)], ids=["8 bits", "as on a GPU"]
)
@pytest.mark.filterwarnings("ignore:Duplicate provider")
def test_the_graph_is_the_transformer(tiny_dinov2, monkeypatch, gpus, error):
    monkeypatch.setattr(dinov2, "gpu_providers", lambda: gpus)
    picture = np.random.default_rng(0).random((20, 20, 3), np.float32)
    ours, expected = (
        dinov2.Network.read(tiny_dinov2).tokens(picture, Team(1))[..., -384:],
        plain_tokens(tiny_dinov2, picture),
    )
    assert np.linalg.norm(ours - expected) < error * np.linalg.norm(expected)


def test_the_tokens_do_not_depend_on_the_thread_count(tiny_dinov2):
    network, picture = dinov2.Network.read(tiny_dinov2), np.random.default_rng(0).random((60, 44, 3), np.float32)
    with Team(3) as team:
        assert np.array_equal(network.tokens(picture, team), network.tokens(picture, Team(1)))


@needs_real_network
def test_the_real_network_gives_what_transformers_does(monkeypatch):
    monkeypatch.setattr(dinov2, "gpu_providers", lambda: ["CPUExecutionProvider"])
    y, x = np.mgrid[:42, :70]
    picture = np.stack([y / 42, x / 70, (y // 9 + x // 11) % 2], -1).astype(np.float32)
    with pytest.warns(UserWarning, match="Duplicate provider"):
        tokens = dinov2.Network.read(dinov2.model_folder("dinov2")).tokens(picture, Team(1))[..., -384:]
    from_transformers = [
        [0.6944, 0.7219, 1.5056, -3.8244],
        [-2.8216, 3.705, -0.2655, -4.7084],
        [-0.72, 2.5558, 1.1205, -3.8801],
    ]
    assert tokens[[0, 1, 2], [0, 3, 4], :4] == pytest.approx(np.array(from_transformers), abs=2e-3)


def test_the_network_sees_the_colours_of_the_picture():
    rgb = np.vstack([np.random.default_rng(0).random((500, 3)), np.indices((2, 2, 2)).reshape(3, -1).T])
    assert np.abs(to_srgb(rgb2luv(rgb).T.astype(np.float32)).T - rgb).max() < 2e-3


def test_a_folder_changes_the_objects_and_not_the_superpixels(photo, tiny_dinov2):
    plain, tree = (ts.build_hierarchy(photo, method="regions", features=each) for each in (None, tiny_dinov2))
    assert np.array_equal(tree.cut(n_segments=400), plain.cut(n_segments=400))
    assert not np.array_equal(tree.cut(n_segments=20), plain.cut(n_segments=20))
    assert tree.parameters["features"] == str(tiny_dinov2)
    assert np.array_equal(ts.segment(photo, **tree.parameters, workers=1), tree.cut())
    assert tree.atom_features.shape == (tree.most_segments, 32)
    assert plain.atom_features is None


def test_masked_pixels_are_not_seen_and_bgr_and_tiles_change_nothing(photo, tiny_dinov2):
    mask = np.hypot(*(np.indices(photo.shape[:2]) - 60)) < 50
    labels = segment(photo, tiny_dinov2, mask=mask)
    assert np.array_equal(labels > 0, mask)
    other = np.where(mask[..., None], photo, 255 - photo)[..., ::-1]
    assert np.array_equal(segment(other, tiny_dinov2, mask=mask, color_space="bgr"), labels)
    assert not segment(photo, tiny_dinov2, mask=np.zeros_like(mask)).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2, 3), (5, 7, 3), (40, 50)])
def test_grey_and_extreme_shapes_are_labelled(tiny_dinov2, shape):
    labels = segment(np.random.default_rng(0).integers(0, 255, shape, np.uint8), tiny_dinov2)
    assert (labels.shape, labels.min()) == (shape[:2], 1)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9, 20, 20), {"channel_axis": None}, "two axes"),
        ((20, 20, 5), {}, "RGB or grey, not 5 bands"),
        ((20, 20, 3), {"color_space": "raw"}, "RGB or grey, not 3 bands"),
        ((20, 20), {"object_size": 5}, "object_size or features"),
        ((20, 20), {"method": "modes"}, "features does not apply"),
        ((20, 20), {"features": "dino"}, 'must be "dinov2", a folder'),
    ],
)
def test_what_does_not_suit_is_refused_before_any_download(monkeypatch, shape, options, message):
    monkeypatch.setattr(dinov2, "model_folder", lambda _: pytest.fail("looked for the network"))
    with pytest.raises(ValueError, match=message):
        ts.segment(np.zeros(shape, np.uint8), **{"method": "regions", "features": "dinov2"} | options)


@pytest.mark.parametrize(
    ("name", "content"),
    [(WEIGHTS, "cut short"), ("config.json", "{"), ("config.json", json.dumps({"model_type": "bert"}))],
)
def test_a_damaged_folder_is_named(photo, tiny_dinov2, tmp_path, name, content):
    folder = shutil.copytree(tiny_dinov2, tmp_path / "copy")
    (folder / name).write_text(content)
    with pytest.raises(ValueError, match=r"copy holds no DINOv2 .* replace its files"):
        segment(photo, folder)


def test_a_network_of_another_width_counts_as_an_array(photo, tiny_dinov2, tmp_path):
    shutil.copy(tiny_dinov2 / "config.json", tmp_path)
    weights = load_file(tiny_dinov2 / WEIGHTS)
    narrow = {
        name: array[tuple(slice(size if size < 384 else 8) for size in array.shape)] for name, array in weights.items()
    }
    save_file({name: array.astype(np.float16) for name, array in narrow.items()}, tmp_path / WEIGHTS)
    assert ts.build_hierarchy(photo, method="regions", features=tmp_path).atom_features.shape[1] <= 8


@pytest.fixture
def hub(tiny_dinov2):
    """A server with the tiny network, which hangs up unless it `is_up`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests += 1
            file = tiny_dinov2 / self.path.rpartition("/")[2]
            if not server.is_up or not file.is_file():
                return
            content = file.read_bytes()
            self.send_response(200)
            tag = hashlib.sha1(content).hexdigest()
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": tag, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_up, server.requests = False, 0
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_first_use_says_what_it_downloads_and_later_ones_need_no_network(hub, tiny_dinov2, tmp_path):
    address = f"http://127.0.0.1:{hub.server_port}"
    own = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    own |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    code = (
        "from tomato_seg.methods.regions.features.download import model_folder\n"
        "try: print(model_folder('dinov2'))\n"
        "except OSError as error: raise SystemExit(error)"
    )

    def use(is_up):
        hub.is_up, hub.requests = is_up, 0
        return subprocess.run([sys.executable, "-c", code], env=own, capture_output=True, text=True, timeout=120)

    (line,) = use(False).stderr.splitlines()
    assert line.startswith(f"could not download {address}/{REPOSITORY}")
    assert "a folder with its config.json and model.safetensors" in line
    first = use(True)
    assert first.stderr.startswith(f"Downloading {address}/{REPOSITORY} (5 MB) to {tmp_path}")
    later = use(False)
    assert (later.stdout, later.stderr, hub.requests) == (first.stdout, "", 0)
    assert load_file(f"{later.stdout.strip()}/{WEIGHTS}").keys() == load_file(tiny_dinov2 / WEIGHTS).keys()
