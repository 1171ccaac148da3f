"""The calls that the benchmarks compare. Each takes an RGB photograph and returns labels.

The peers need: pip install scikit-image higra gudhi, and opencv-contrib-python-headless in place of plain OpenCV.
"""

import cv2
import numpy as np
from skimage import segmentation

import tomato_seg as ts


def regions(photo: np.ndarray) -> np.ndarray:
    return ts.segment(photo, method="regions")


def paper_recipe(photo: np.ndarray) -> np.ndarray:
    return ts.segment(photo, sigma=0, density="ann", log_density=False)


def opencv_graph(photo: np.ndarray) -> np.ndarray:
    return cv2.ximgproc.segmentation.createGraphSegmentation(0.8, 500, 100).processImage(photo)


def opencv_hfs(photo: np.ndarray) -> np.ndarray:
    return cv2.hfs.HfsSegment_create(*photo.shape[:2]).performSegmentCpu(cv2.cvtColor(photo, cv2.COLOR_RGB2BGR), False)


def opencv_seeds(photo: np.ndarray) -> np.ndarray:
    seeds = cv2.ximgproc.createSuperpixelSEEDS(photo.shape[1], photo.shape[0], 3, 400, 4)
    seeds.iterate(cv2.cvtColor(photo, cv2.COLOR_RGB2Lab), 10)
    return seeds.getLabels()


def felzenszwalb(image: np.ndarray) -> np.ndarray:
    return segmentation.felzenszwalb(image, scale=500, sigma=0.8, min_size=100)


def higra_watershed(photo: np.ndarray) -> np.ndarray:
    import higra

    graph = higra.get_4_adjacency_graph(photo.shape[:2])
    colors = cv2.GaussianBlur(cv2.cvtColor(photo.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), (0, 0), 1)
    tree, altitudes = higra.watershed_hierarchy_by_volume(
        graph, higra.weight_graph(graph, colors, higra.WeightFunction.L2)
    )
    return higra.labelisation_horizontal_cut_from_num_regions(tree, altitudes, 10)


OBJECTS = {
    "OpenCV graph segmentation": opencv_graph,
    "OpenCV HFS": opencv_hfs,
    "scikit-image felzenszwalb": felzenszwalb,
    "Higra watershed by volume, 10 regions": higra_watershed,
}
SUPERPIXELS = {
    "scikit-image SLIC": lambda photo: segmentation.slic(photo, n_segments=380),
    "OpenCV SEEDS": opencv_seeds,
}
