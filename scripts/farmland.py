"""Generated farmland with known fields, as a satellite would see it at 10 m."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

# Reflectance times 10,000 in red, green, blue and near infrared.
SOILS = np.array([[1900, 1550, 1150, 2900], [1050, 800, 600, 1700]])
CROPS = np.array([[280, 750, 300, 5200], [220, 430, 230, 3000]])
WATER = np.array([300, 620, 640, 200])


def farmland(side, bands=8, width=16, seed=0):
    """Return a uint16 image and its fields. Label 0 is a river with a lake. Each four bands are one date."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side), np.float32)
    count = max(side**2 // (5 * width) ** 2, 1)
    estates = KDTree(rng.uniform(0, side, (count, 2))).query(np.stack([y, x], axis=-1))[1]
    angle, size = rng.uniform(0, np.pi, count)[estates], width * rng.lognormal(0.1, 0.2, count)[estates]
    across = (x * np.cos(angle) + y * np.sin(angle)) // (0.7 * size)
    along = (y * np.cos(angle) - x * np.sin(angle)) // (1.6 * size) + across % 2 * 1000
    fields = np.unique((estates * 10_000 + across) * 10_000 + along, return_inverse=True)[1].reshape(side, side) + 1
    is_river = np.abs(y - 0.6 * side - 0.08 * side * np.sin(7 * x / side)) < width / 2
    fields[is_river | (np.hypot(x - 0.45 * side, 1.5 * (y - 0.6 * side)) < 0.2 * side)] = 0

    dates = []
    for _ in range(-(-bands // 4)):
        soil, crop = (rng.dirichlet([1, 1], fields.max() + 1) @ kinds for kinds in (SOILS, CROPS))
        cover = rng.beta(0.5, 0.4, (len(soil), 1))
        spectra = soil + cover * (crop - soil)
        spectra[0] = WATER
        dates.append(spectra)
    patchy = 1 + 0.3 * ndimage.gaussian_filter(rng.standard_normal((side, side), np.float32), 3)
    image = np.hstack(dates)[:, :bands].astype(np.float32)[fields] * patchy[..., None]
    image = ndimage.gaussian_filter(image, (0.5, 0.5, 0)) + 20 * rng.standard_normal(image.shape, np.float32)
    return image.clip(1).astype(np.uint16), fields


def covering(truth, labels):
    """Return the mean, over pixels, of the best IoU of the true segment with any of `labels`."""
    width = int(labels.max()) + 1
    pairs, shared = np.unique(truth.astype(np.int64) * width + labels, return_counts=True)
    true, found = np.divmod(pairs, width)
    sizes, best = np.bincount(truth.ravel()), np.zeros(truth.max() + 1)
    np.maximum.at(best, true, shared / (sizes[true] + np.bincount(labels.ravel())[found] - shared))
    return float(best @ sizes / truth.size)
