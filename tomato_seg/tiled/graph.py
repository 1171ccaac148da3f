"""Tasks, and the dask graph that they make.

`dask.delayed` would do, but it optimises the whole graph behind each argument and each result, which takes time
quadratic in the number of tiles.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.optimization import cull

from tomato_seg.tiled.boxes import Tiling


@dataclass(frozen=True, eq=False)
class Task:
    """A value that dask will compute."""

    key: Any
    recipe: Any = None  # its entry in a graph: a call, or a future
    inputs: Sequence["Task"] = ()
    home: dict[Any, Any] | None = None  # instead, the graph of the dask array whose block it is
    is_step: bool = False


def task(function: Callable[..., Any], *arguments: Any, name: str = "") -> Task:
    """Return a call of `function`. Tasks among the `arguments` stand for their values; dask sees none of the others."""
    holes = {place: argument for place, argument in enumerate(arguments) if isinstance(argument, Task)}
    fixed = [None if place in holes else argument for place, argument in enumerate(arguments)]
    name = (name or getattr(function, "__name__", "tile")).strip("_")  # What a dashboard shows.
    values = [hole.recipe if hole.is_step else hole.key for hole in holes.values()]
    inputs = [each for hole in holes.values() for each in (hole.inputs if hole.is_step else [hole])]
    return Task(f"{name}-{uuid4().hex}", (partial(_call, function, fixed, list(holes)), *values), inputs)


def step(function: Callable[..., Any], *arguments: Any) -> Task:
    """Return a call that runs inside the task that uses it, so that its large result never waits or travels."""
    return replace(task(function, *arguments), is_step=True)


def _call(function: Callable[..., Any], fixed: list[Any], places: list[int], *values: Any) -> Any:
    given = dict(zip(places, values, strict=True))
    return function(*(given.get(place, argument) for place, argument in enumerate(fixed)))


def constant(value: Any) -> Task:
    """Return `value` as one node of a graph, so that a worker receives it once for all the tasks that use it."""
    return task(same, value)


def same(value: Any) -> Any:
    return value


def blocks_of(array: da.Array) -> np.ndarray:
    """Return a task for each block of a dask array, in its place."""
    home, blocks = dict(array.__dask_graph__()), np.empty(array.numblocks, object)
    for index in np.ndindex(blocks.shape):
        blocks[index] = Task((array.name, *index), home=home)
    return blocks


def in_blocks(labels: da.Array, unit: Sequence[int]) -> tuple[np.ndarray, Tiling]:
    """Return tasks for blocks that are whole multiples of `unit`, and as near to the array's own chunks as may be."""
    sizes = zip(labels.chunksize, unit, labels.shape, strict=True)
    tiling = Tiling(
        labels.shape, tuple(n if size == n else min(max(size // step, 1) * step, n) for size, step, n in sizes)
    )
    return blocks_of(labels.rechunk(tiling.chunks, method="tasks")), tiling


def graph_of(tasks: Iterable[Task]) -> dict[Any, Any]:
    """Return the dask graph of `tasks` and of all that they need."""
    graph, waiting = {}, list(tasks)
    borrowed: dict[int, tuple[dict[Any, Any], list[Any]]] = {}
    while waiting:
        own = waiting.pop()
        if own.home is not None:
            borrowed.setdefault(id(own.home), (own.home, []))[1].append(own.key)
        elif own.key not in graph:
            graph[own.key] = own.recipe
            waiting.extend(own.inputs)
    for home, keys in borrowed.values():
        graph.update(cull(home, keys)[0])
    return graph


def as_array(tiles: Sequence[Task], tiling: Tiling, dtype: type) -> da.Array:
    """Return the dask array that has these tasks as its chunks."""
    name = f"labels-{uuid4().hex}"
    layer = {(name, *index): tile.key for index, tile in zip(tiling.indices, tiles, strict=True)}
    return da.Array(graph_of(tiles) | layer, name, tiling.chunks, dtype)
