"""The public functions that segment. `run/` does the work; the options are declared where they act."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tomato_seg.core.confidence import N_RUNS
from tomato_seg.files.arrays import with_axes
from tomato_seg.files.picture import Picture
from tomato_seg.image.confidence import RUNS, hierarchy_confidence
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.options import AXES, CUT, LAYOUT, MARKERS, PROGRESS, TRACK, WORKERS
from tomato_seg.methods import BUILD, METHOD
from tomato_seg.run.memory import build_tree, segment_frames
from tomato_seg.run.series import as_series, each_steady_frame, joined
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.options import public
from tomato_seg.runtime.progress import Progress

if TYPE_CHECKING:
    import dask.array
    import PIL.Image

Image: TypeAlias = "ArrayLike | Picture | PIL.Image.Image"


@public(METHOD, TRACK, *CUT, MARKERS, *BUILD, AXES, *LAYOUT, WORKERS, PROGRESS)
def segment(
    image: Image,
    *,
    method: Literal["modes", "regions", "peaks"] = "modes",
    track: bool = False,
    tau: float | Literal["gap"] | None = None,
    n_segments: int | None = None,
    min_size: int | None = None,
    min_height: float | None = None,
    min_score: float | None = None,
    small: Literal["discard", "merge"] | None = None,
    connected: bool | None = None,
    markers: ArrayLike | None = None,
    bandwidth: float | Sequence[float] | None = None,
    color_threshold: float | Sequence[float] | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Literal["auto", "lattice", "anchors", "ann", "exact"] | ArrayLike = "auto",
    log_density: bool = True,
    max_segments: int | None = None,
    compactness: float | None = None,
    features: Literal["dinov2"] | str | PathLike[str] | ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    dark_objects: bool | None = None,
    object_size: float | str | None = None,
    height: Literal["auto", "distance", "intensity", "both"] = "auto",
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> NDArray[np.int32]:
    """Segment an image: `build_hierarchy`, then one cut.

    Parameters
    ----------
    image : ([Z,] Y, X[, C]) array, Pillow image or Picture
        Of any real dtype. It is never changed. The time points of a series are segmented in turn.

    Returns
    -------
    labels : ([T,] [Z,] Y, X) ndarray of int32
        1..K without gaps, or the ids of the `markers` or the tracks; 0 is not segmented.

    References
    ----------
    Chazal, Guibas, Oudot and Skraba, "Persistence-Based Clustering in Riemannian Manifolds", J. ACM 60(6), 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> np.unique(ts.segment(image)).tolist()
    [1, 2]
    """
    image = with_axes(image, axes)
    frames = segment_frames(image, Settings.of(locals(), is_only_cut=True), Progress(progress))
    return joined((frame.cut.labels for frame in frames), image)


class Segmented(NamedTuple):
    """One frame from `segment_stream`."""

    image: Any
    labels: NDArray[np.int32]
    parents: dict[int, int]
    tree: ImageHierarchy


@public(METHOD, TRACK, *CUT, *BUILD, AXES, *LAYOUT, WORKERS)
def segment_stream(
    frames: "Iterable[Image] | Picture",
    *,
    method: Literal["modes", "regions", "peaks"] = "modes",
    track: bool = False,
    tau: float | Literal["gap"] | None = None,
    n_segments: int | None = None,
    min_size: int | None = None,
    min_height: float | None = None,
    min_score: float | None = None,
    small: Literal["discard", "merge"] | None = None,
    connected: bool | None = None,
    bandwidth: float | Sequence[float] | None = None,
    color_threshold: float | Sequence[float] | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Literal["auto", "lattice", "anchors", "ann", "exact"] | ArrayLike = "auto",
    log_density: bool = True,
    max_segments: int | None = None,
    compactness: float | None = None,
    features: Literal["dinov2"] | str | PathLike[str] | ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    dark_objects: bool | None = None,
    object_size: float | str | None = None,
    height: Literal["auto", "distance", "intensity", "both"] = "auto",
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> Iterator[Segmented]:
    """Segment frames as they come, with the labels that `segment` would give them. Only the last few are kept.

    Parameters
    ----------
    frames : iterable of images, or a Picture of a series
        Such as a camera's. `axes` names those of one frame, or of all frames as one array if it has a T.

    Returns
    -------
    iterator of (image, labels, parents, tree)
        Each frame, its labels, the mother of each id in them that came from a division, and its hierarchy. With
        `track`, "peaks" gives a frame once it has seen the next two.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> camera = (np.roll(image, 3 * time, axis=1) for time in range(3))
    >>> [int(frame.labels[20, 20]) for frame in ts.segment_stream(camera, track=True)]
    [2, 2, 2]
    """
    settings = Settings.of(locals())
    results = segment_frames(as_series(frames, settings.axes), settings, Progress())
    return (
        Segmented(one.image.data if axes else one.image, one.cut.labels, one.parents(), one.tree) for one in results
    )


@public(METHOD, *BUILD, AXES, *LAYOUT, WORKERS, PROGRESS)
def build_hierarchy(
    image: Image,
    *,
    method: Literal["modes", "regions", "peaks"] = "modes",
    bandwidth: float | Sequence[float] | None = None,
    color_threshold: float | Sequence[float] | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Literal["auto", "lattice", "anchors", "ann", "exact"] | ArrayLike = "auto",
    log_density: bool = True,
    max_segments: int | None = None,
    compactness: float | None = None,
    features: Literal["dinov2"] | str | PathLike[str] | ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    dark_objects: bool | None = None,
    object_size: float | str | None = None,
    height: Literal["auto", "distance", "intensity", "both"] = "auto",
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> ImageHierarchy:
    """Do the costly part of a segmentation once, so that any cut is quick.

    Parameters
    ----------
    image : ([Z,] Y, X[, C]) array, Pillow image or Picture
        Of any real dtype. It is never changed.

    Returns
    -------
    tree : ImageHierarchy
        Its `cut` takes the cut options of `segment`, and its `select` picks one object.

    References
    ----------
    Chazal, Guibas, Oudot and Skraba, "Persistence-Based Clustering in Riemannian Manifolds", J. ACM 60(6), 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> tree = ts.build_hierarchy(image)
    >>> int(tree.cut(n_segments=2).max()), int(tree.cut(n_segments=1).max())
    (2, 1)
    """
    return build_tree(with_axes(image, axes), Settings.of(locals()), Progress(progress), is_kept=True)


@public(*RUNS, METHOD, *CUT, *BUILD, AXES, *LAYOUT, WORKERS, PROGRESS)
def confidence(
    image: Image,
    *,
    n_runs: int = N_RUNS,
    noise: float | None = None,
    seed: int = 0,
    method: Literal["modes", "regions", "peaks"] = "modes",
    tau: float | Literal["gap"] | None = None,
    n_segments: int | None = None,
    min_size: int | None = None,
    min_height: float | None = None,
    min_score: float | None = None,
    small: Literal["discard", "merge"] | None = None,
    connected: bool | None = None,
    bandwidth: float | Sequence[float] | None = None,
    color_threshold: float | Sequence[float] | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Literal["auto", "lattice", "anchors", "ann", "exact"] | ArrayLike = "auto",
    log_density: bool = True,
    max_segments: int | None = None,
    compactness: float | None = None,
    features: Literal["dinov2"] | str | PathLike[str] | ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    dark_objects: bool | None = None,
    object_size: float | str | None = None,
    height: Literal["auto", "distance", "intensity", "both"] = "auto",
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> NDArray[np.float32]:
    """Return how often each pixel keeps its segment when the heights are perturbed at random.

    Parameters
    ----------
    image : ([Z,] Y, X[, C]) array, Pillow image or Picture

    Returns
    -------
    shares : ([T,] [Z,] Y, X) ndarray of float32
        From 0 to 1; 0 where the label is 0.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> float(ts.confidence(image).min())
    1.0
    """
    image = with_axes(image, axes)
    settings, done, shares = Settings.of(locals()), Progress(progress), []
    for frame, own in each_steady_frame(image, settings, done):
        with done.part(0, 0.1):
            tree = build_tree(frame, own, done)
        with done.part(0.1, 1):
            shares.append(hierarchy_confidence(tree, n_runs=n_runs, noise=noise, seed=seed, progress=done, **own.cut))
    return joined(shares, image)


@public(METHOD, *CUT, *BUILD, AXES, *LAYOUT, WORKERS, PROGRESS)
def segment_tiled(
    image: Image,
    *,
    tile_size: int | Sequence[int] | None = None,
    method: Literal["modes", "regions", "peaks"] = "modes",
    tau: float | Literal["gap"] | None = None,
    n_segments: int | None = None,
    min_size: int | None = None,
    min_height: float | None = None,
    min_score: float | None = None,
    small: Literal["discard", "merge"] | None = None,
    connected: bool | None = None,
    bandwidth: float | Sequence[float] | None = None,
    color_threshold: float | Sequence[float] | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Literal["auto", "lattice", "anchors", "ann", "exact"] | ArrayLike = "auto",
    log_density: bool = True,
    max_segments: int | None = None,
    compactness: float | None = None,
    features: Literal["dinov2"] | str | PathLike[str] | ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    dark_objects: bool | None = None,
    object_size: float | str | None = None,
    height: Literal["auto", "distance", "intensity", "both"] = "auto",
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> "dask.array.Array":
    """Segment an image that is too large for memory, with the labels that `segment` would give.

    The call reads the image a few times, on the active `distributed.Client` or else on threads. The array that it
    returns paints the labels of a tile when they are asked for. Options that need the whole image at once are refused.

    Parameters
    ----------
    image : ([Z,] Y, X[, C]) dask or zarr array, or a Picture from `read_lazily`
        Or anything else that has a shape, a dtype and slices. Options that are arrays may be such arrays too.
    tile_size : int or sequence of int, optional
        The side of a tile, or one side per spatial axis; about 4 megapixels by default. Larger tiles take more memory
        per thread, and leave less to the one global step.

    Returns
    -------
    labels : ([T,] [Z,] Y, X) dask array of int32
        1..K without gaps, a chunk per tile; 0 is not segmented. They are int64 if K needs it.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> np.array_equal(ts.segment_tiled(image, tile_size=25).compute(), ts.segment(image))
    True
    """
    image = with_axes(image, axes)
    settings = Settings.of(locals(), on_tiles=True)
    from tomato_seg.run import tiled

    frames = tiled.segment_frames(image, settings, tile_size, tiled.Runner(workers, progress))
    return joined([result.labels for _, result in frames], image)
