"""Conversions to sRGB from the colour models and ICC profiles of files."""

from functools import lru_cache

import imagecodecs
import numpy as np

from tomato_seg.runtime.warn import warn

_SPACES = {1: (b"GRAY", "gray"), 3: (b"RGB ", "rgb"), 4: (b"CMYK", "cmyk")}  # By channel count: ICC's name, lcms's.
_SPACE_IN_PROFILE = slice(16, 20)


def changes_colors(profile: bytes | None, channels: int) -> bool:
    """Return whether `profile` suits this many channels and is anything other than sRGB.

    The many sRGB profiles in use differ by a rounding step, which must not change the segments.
    """
    if not profile or channels not in _SPACES or profile[_SPACE_IN_PROFILE] != _SPACES[channels][0]:
        return False
    try:
        return _largest_change(profile, channels) > 1
    except imagecodecs.CmsError:
        warn("the ICC profile is damaged, so the colours are taken as they are")
        return False


@lru_cache(maxsize=16)
def _largest_change(profile: bytes, channels: int) -> int:
    steps = np.array([0, 8, 32, 64, 128, 192, 255], np.uint8)
    probe = np.stack(np.meshgrid(*[steps] * channels), axis=-1)
    shown = _to_srgb(probe, profile, _SPACES[channels][1], probe.dtype)
    return int(np.abs(shown.astype(int) - probe[..., :3]).max())


def _to_srgb(values: np.ndarray, profile: bytes, space: str, dtype: np.dtype) -> np.ndarray:
    rows = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
    shown = imagecodecs.cms_transform(
        rows[..., 0] if space == "gray" else rows,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        planar=False,
        outcolorspace="rgb",
        outdtype=dtype,
    )
    return shown.reshape(*values.shape[:-1], 3)


def apply_profile(values: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Return grey or RGB `values` on the sRGB scale. Colours outside its gamut are clipped, as on an sRGB screen."""
    channels = values.shape[-1]
    if profile is None or channels not in (1, 3) or not changes_colors(profile, channels):
        return values
    space = _SPACES[channels][1]
    if values.dtype.kind == "f":
        shown = _to_srgb(values.astype(np.float32, copy=False), profile, space, np.dtype(np.float32))
        return shown[..., :channels].clip(0, 1)
    if values.dtype not in (np.uint8, np.uint16):  # Profiles give no meaning to signed or wider integers.
        return values
    if channels == 1:
        ramp = np.arange(np.iinfo(values.dtype).max + 1, dtype=values.dtype)
        return _to_srgb(ramp[:, None], profile, space, values.dtype)[:, 1][values]
    return _to_srgb(values, profile, space, values.dtype)


def from_cmyk(inks: np.ndarray, white: int, profile: bytes | None) -> np.ndarray:
    """Return the sRGB of printing inks: by the profile or, without one, as ideal filters."""
    if profile and inks.dtype.kind == "u" and changes_colors(profile, 4):
        return _to_srgb(inks, profile, "cmyk", inks.dtype)
    light = np.multiply(white - inks[..., :3], white - inks[..., 3:], dtype=np.float32)
    light /= white
    return light if inks.dtype.kind == "f" else np.rint(light, out=light).astype(inks.dtype)


def from_lab(samples: np.ndarray, *, signed: bool) -> np.ndarray:
    """Return the sRGB of CIE L*a*b* samples."""
    if samples.dtype.kind != "u":  # libvips writes floats as they are, and scales signed integers to fill their type.
        top = 1 << (8 * samples.itemsize - 1)
        lab = samples if samples.dtype.kind == "f" else samples * np.array([100 / (top - 1), 128 / top, 128 / top])
        samples = (
            np.rint((np.nan_to_num(lab) + np.array([0, 128, 128])) * [655.35, 257, 257]).clip(0, 65535).astype("u2")
        )
    elif signed:  # Flipping the top bit turns two's complement into the offset form of ICC.
        half = 1 << (8 * samples.itemsize - 1)
        samples = samples ^ np.array([0, half, half], samples.dtype)
    return _to_srgb(samples, imagecodecs.cms_profile("lab4"), "lab", samples.dtype)


def from_ycbcr(samples: np.ndarray, white: int) -> np.ndarray:
    """Return the RGB of full-range luma and chroma with the weights of ITU-R BT.601."""
    weights = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
    middle = (white + 1) // 2
    rgb = (samples - np.array([0, middle, middle], np.float32)) @ weights
    return np.rint(rgb, out=rgb).clip(0, white).astype(samples.dtype)
