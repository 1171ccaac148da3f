"""How often each pixel keeps its segment under noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tomato_seg.outputs.raster import Raster

if TYPE_CHECKING:
    import numpy as np

    from tomato_seg.outputs.frame import Frame


class Confidence(Raster):
    name = "confidence"
    help = "How firmly each pixel keeps its segment under noise, as .tif, .npy or .png."
    suffixes = (".tif", ".tiff", ".png", ".npy")
    is_rgb = False
    needs = ("hierarchy",)

    def draw(self, frame: Frame) -> np.ndarray:
        from tomato_seg.image.confidence import hierarchy_confidence

        shares = hierarchy_confidence(frame.tree, **frame.settings.cut, progress=lambda _: self.job.progress(0))
        return (shares * 255).round().astype("uint8") if self.path.suffix.lower() == ".png" else shares
