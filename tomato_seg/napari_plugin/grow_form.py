"""The controls that grow whole cells from the nuclei on show."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from napari.layers import Image
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QLineEdit, QPushButton, QWidget

from tomato_seg.files.picture import Picture
from tomato_seg.napari_plugin.layers import extent_of
from tomato_seg.napari_plugin.options_form import tooltip
from tomato_seg.napari_plugin.selection import Selection
from tomato_seg.napari_plugin.source_form import LayerBox
from tomato_seg.outputs.cells import MAX_DISTANCE


class GrowForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.grow = QPushButton("Grow cells", toolTip="Add a layer with one cell around each nucleus.")
        self.stain = LayerBox("The stain of the cytoplasm or the membranes. With none, cells grow by distance alone.")
        self.membrane = QCheckBox("Membranes", toolTip="The stain marks the walls between cells.")
        self.distance = QLineEdit(placeholderText="any distance", toolTip=tooltip(MAX_DISTANCE))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 6, 0, 0)
        parts = (QLabel("Along"), self.stain, self.membrane, QLabel("Up to"), self.distance, self.grow)
        for place, part in enumerate(parts):
            grid.addWidget(part, *divmod(place, 3))
        grid.setColumnStretch(1, 1)

    def offer(self, layers: Iterable[Any], selection: Selection) -> None:
        """List the images that lie on the pixels of `selection`."""
        extent = extent_of(selection.layers[0])
        self.stain.offer([None, *(one for one in layers if isinstance(one, Image) and extent_of(one) == extent)])

    def reader(self, selection: Selection) -> Callable[[], Picture] | None:
        """Return what loads the stain, if one is chosen."""
        stain = self.stain.layer
        return None if stain is None else replace(selection, layers=(stain,), measured=()).reader()

    def options(self) -> dict[str, Any]:
        """Return the options of `grow`."""
        text = self.distance.text().strip()
        if self.stain.layer is None and (self.membrane.isChecked() or not text):
            raise ValueError("choose a stain to grow along, or give only a distance in pixels")
        return {"membrane": self.membrane.isChecked(), "max_distance": MAX_DISTANCE.from_text(text) if text else None}
