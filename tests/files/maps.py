"""Small maps, written by GDAL."""

import numpy as np
import rasterio
from rasterio.transform import Affine

NORTH_UP = Affine(10, 0, 500_000, 0, -20, 4_000_000)
ROTATED = Affine(8, 6, 500_000, 6, -8, 4_000_000)
CUSTOM = "+proj=laea +lat_0=52 +lon_0=11 +x_0=1000 +ellps=GRS80 +units=m"


def bands(count, dtype="uint16"):
    return np.random.default_rng(2).integers(1, 200, (count, 40, 50)).astype(dtype)


def create(path, data, **profile):
    count, height, width = data.shape
    profile = {"driver": "GTiff", "crs": "EPSG:32633", "transform": NORTH_UP} | profile
    dataset = rasterio.open(path, "w", count=count, height=height, width=width, dtype=data.dtype, **profile)
    dataset.write(data)
    return dataset
