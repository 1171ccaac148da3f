"""sRGB to CIE Luv, under the D65 white."""

from functools import cache

import numpy as np

from tomato_seg.density.samples import run
from tomato_seg.image.grid import Grid, row_start
from tomato_seg.runtime.jit import helper, kernel

f32 = np.float32
XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]], f32)
WHITE_U, WHITE_V = (f32(weight / (0.95047 + 15 + 3 * 1.08883)) for weight in (4 * 0.95047, 9))
TOE = f32(0.008856)  # Below this luminance, lightness is linear.


@cache
def linear_light(levels: int) -> np.ndarray:
    """Return the light that each of `levels` evenly spaced sRGB values stands for."""
    value = np.arange(levels) / (levels - 1)
    return np.where(value > 0.04045, ((value + 0.055) / 1.055) ** 2.4, value / 12.92).astype(f32)


@helper
def _cube_root(value: np.float32) -> np.float32:
    """Return the cube root of a value in `TOE`..1 by Halley's method, which vectorises where `cbrt` does not."""
    fourth_root = np.sqrt(np.sqrt(value))
    root = fourth_root * (f32(0.4484) + fourth_root * (f32(0.8187) - f32(0.267) * fourth_root))
    cube = root * root * root
    return root * (cube + value + value) / (cube + cube + value)


@helper
def _to_luv(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> None:
    """Overwrite linear light with L, u and v."""
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        x = XYZ[0, 0] * r + XYZ[0, 1] * g + XYZ[0, 2] * b
        y = XYZ[1, 0] * r + XYZ[1, 1] * g + XYZ[1, 2] * b
        z = XYZ[2, 0] * r + XYZ[2, 1] * g + XYZ[2, 2] * b
        lightness = f32(116) * _cube_root(y) - f32(16) if y > TOE else f32(903.3) * y
        scale = f32(1) / (x + f32(15) * y + f32(3) * z + f32(1e-20))
        red[i] = lightness
        green[i] = f32(13) * lightness * (f32(4) * x * scale - WHITE_U)
        blue[i] = f32(13) * lightness * (f32(9) * y * scale - WHITE_V)


@kernel
def write_luv(first_row: int, codes: np.ndarray, light: np.ndarray, is_bgr: bool, grid: Grid, out: np.ndarray) -> None:
    """Convert (rows, width, channels) unsigned sRGB `codes` into their rows of `out`."""
    red_at, blue_at = np.uint8(2 * is_bgr), np.uint8(2 - 2 * is_bgr)
    for row in range(len(codes)):
        at, width = row_start(grid, first_row + row), grid.width
        red, green, blue = run(out[0], at, width), run(out[1], at, width), run(out[2], at, width)
        for x in range(width):
            pixel = codes[row, x]
            red[x], green[x], blue[x] = light[pixel[red_at]], light[pixel[1]], light[pixel[blue_at]]
        _to_luv(red, green, blue)


def to_srgb(colors: np.ndarray) -> np.ndarray:
    """Return the sRGB, from 0 to 1, of (3, ...) Luv `colors`."""
    lightness = np.maximum(colors[0], f32(1e-3))
    u, v = colors[1] / (13 * lightness) + WHITE_U, np.maximum(colors[2] / (13 * lightness) + WHITE_V, f32(0.01))
    root = (lightness + 16) / 116
    y = np.where(lightness > f32(903.3) * TOE, root * root * root, lightness / f32(903.3))
    xyz = np.array([9 * u, 4 * v, 12 - 3 * u - 20 * v]) * (y / (4 * v))
    light = np.tensordot(np.linalg.inv(XYZ), xyz, 1).clip(0, 1)
    return np.where(light > 0.0031308, 1.055 * light ** f32(1 / 2.4) - 0.055, 12.92 * light)
