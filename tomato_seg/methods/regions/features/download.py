"""Finding the files of the pretrained network: in a folder, in Hugging Face's cache, or else on its hub."""

import sys
from pathlib import Path

from tomato_seg.runtime.extras import needs_extra

REPOSITORY = "facebook/dinov2-small"
CONFIG, WEIGHTS = FILES = "config.json", "model.safetensors"


def model_folder(source: str) -> Path:
    """Return the folder that holds `FILES`. Only the word "dinov2" can cause a download, and only once."""
    if source == "dinov2":
        return _from_hub()
    for name in FILES:
        if not Path(source, name).is_file():
            raise ValueError(f"features: {source} has no {name}; give a folder with the files of {REPOSITORY}")
    return Path(source)


def _from_hub() -> Path:
    with needs_extra("deep"):
        import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(REPOSITORY, name) for name in FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    address, cache = f"{hub.constants.ENDPOINT}/{REPOSITORY}", hub.constants.HF_HUB_CACHE
    try:
        # Unlike a download, this fails at once and quietly if there is no network.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, WEIGHTS)).size or 0
        print(f"Downloading {address} ({size / 1e6:.0f} MB) to {cache}, once", file=sys.stderr, flush=True)
        paths = [hub.hf_hub_download(REPOSITORY, name) for name in FILES]
    except Exception as error:  # Each version of the client has its own kinds.
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise OSError(
            f"could not download {address} ({reason}); go online once, "
            f"or give as features a folder with its {CONFIG} and {WEIGHTS}"
        ) from error
    return Path(paths[0]).parent
