"""The Tracks layer that follows tracked labels."""

from typing import Any

import numpy as np
from napari.layers import Tracks

from tomato_seg.image.measure.tile import Table
from tomato_seg.napari_plugin.output import LiveLayer


class TracksLayer:
    """Shows the path of each id's centroid, and the lines from mothers to daughters."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._layer: Any = None

    def show(self, table: Table, output: LiveLayer) -> None:
        """Show the tracks in `table`, or remove the layer if it has none."""
        axes, is_shown = output.placement.axes, self._layer is not None and self._layer in self._viewer.layers
        if not len(table.get("track", ())) or not axes.startswith("T") or len(axes) > 4:  # napari draws no others.
            if is_shown:
                self._viewer.layers.remove(self._layer)
            self._layer = None
            return
        ids = table["track"]
        places = [table.get(f"centroid_{axis.lower()}", 0 * ids) for axis in axes[1:]]
        data, known = np.column_stack([ids, table["frame"], *places]), set(ids.tolist())
        graph = {
            id: [parent] for id, parent in zip(ids.tolist(), table["parent"].tolist(), strict=True) if parent in known
        }
        if is_shown:
            self._layer.data, self._layer.graph = data, graph
        elif self._layer is None:  # One that the user has removed stays away.
            name, active = f"{output.selection.layers[0].name} tracks", self._viewer.layers.selection.active
            self._layer = self._viewer.add_layer(Tracks(data, graph=graph, name=name, **output.placement.transforms()))
            self._viewer.layers.selection.active = active
