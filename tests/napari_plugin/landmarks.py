import numpy as np
from scipy.ndimage import distance_transform_edt


def middle_of(labels, label):
    return np.unravel_index(distance_transform_edt(np.pad(labels == label, 1))[1:-1, 1:-1].argmax(), labels.shape)


def by_size(labels):
    return (np.argsort(-np.bincount(labels.ravel())[1:]) + 1).tolist()
