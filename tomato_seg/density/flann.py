"""Approximate neighbour search with FLANN, through whichever OpenCV is installed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tomato_seg.runtime.extras import needs_extra

LOW_DIMENSION = 6  # Up to here one exact k-d tree is fastest; above, a randomised forest with limited checks.
KD_FOREST, KD_TREE = 1, 4  # FLANN's numbers for its algorithms.


class FlannSearch:
    """An index of (n, channels) float32 points."""

    def __init__(self, points: np.ndarray) -> None:
        with needs_extra("opencv"):
            import cv2

        self._points = points  # FLANN may refer to them.
        options = {"algorithm": KD_TREE} if points.shape[1] <= LOW_DIMENSION else {"algorithm": KD_FOREST, "trees": 4}
        # OpenCV's random state is per thread: a new thread gives a fixed seed, and leaves the caller's state alone.
        with ThreadPoolExecutor(1) as thread:
            self._index = thread.submit(cv2.flann_Index, points, options).result()

    def within(self, queries: np.ndarray, radii: np.ndarray, count: int) -> np.ndarray:
        """Return about the `count` points nearest to each query, nearest first, with -1 for those beyond its radius."""
        count = min(count, len(self._points))
        found, squared = self._index.knnSearch(queries, count, params={"checks": max(2 * count, 16)})
        return np.where(squared <= radii[:, None] ** 2, found, -1)
