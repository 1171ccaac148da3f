"""Soft assignment for pixels."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tomato_seg.core.confidence import N_RUNS
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.options import CUT, PROGRESS
from tomato_seg.runtime.options import Option, number, public
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team

RUNS = (
    Option("n_runs", "How many times to cluster again.", "int", N_RUNS),
    number(
        "noise",
        "LEVEL",
        "The largest change to a height or, for regions, to a merge's level, in the units of tau; by default an "
        "eighth of the cut's level. Larger gives lower confidence.",
    ),
    Option("seed", "The same seed gives the same result.", "int", 0),
)


@public(*RUNS, *CUT, PROGRESS)
def hierarchy_confidence(
    tree: ImageHierarchy,
    *,
    n_runs: int = N_RUNS,
    noise: float | None = None,
    seed: int = 0,
    tau: float | Literal["gap"] | None = None,
    n_segments: int | None = None,
    min_size: int | None = None,
    min_height: float | None = None,
    min_score: float | None = None,
    small: Literal["discard", "merge"] | None = None,
    connected: bool | None = None,
    progress: Callable[[float], object] | None = None,
) -> NDArray[np.float32]:
    """Return the `confidence` of a cut of a hierarchy that is already built.

    Parameters
    ----------
    tree : ImageHierarchy
        From `build_hierarchy`.

    Returns
    -------
    shares : ([Z,] Y, X) ndarray of float32
        From 0 to 1; 0 where the label is 0.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> float(ts.hierarchy_confidence(ts.build_hierarchy(image), tau=2).min())
    1.0
    """
    cut, done = tree._method.checked_cut(locals()), Progress(progress)
    with done.part(0, 1), Team(tree.workers, done) as team:
        return tree._confidence(cut, n_runs, noise, seed, team)
