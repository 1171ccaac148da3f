"""What the command can write. Each output is one file here, and one entry in `OUTPUTS`.

Its flag, its help and its refusals follow from its declaration. `--help` imports them all, so each imports what is
heavy only where it is used.
"""

from tomato_seg.outputs.base import Output
from tomato_seg.outputs.cells import Cells, ZarrCells
from tomato_seg.outputs.confidence import Confidence
from tomato_seg.outputs.ctc import CellTrackingChallenge
from tomato_seg.outputs.cutout import Cutout
from tomato_seg.outputs.diagram import Diagram
from tomato_seg.outputs.false_color import FalseColor
from tomato_seg.outputs.labels import Labels, ZarrLabels
from tomato_seg.outputs.mean_color import MeanColor
from tomato_seg.outputs.outlines import CocoOutlines, Outlines
from tomato_seg.outputs.overlay import Overlay
from tomato_seg.outputs.summary import Summary
from tomato_seg.outputs.table import RegionTable

# Outputs of one name share a flag, and the path chooses between them. The first gives the help and the default.
OUTPUTS: tuple[type[Output], ...] = (
    FalseColor,
    Labels,
    ZarrLabels,
    Cells,
    ZarrCells,
    Overlay,
    MeanColor,
    Cutout,
    RegionTable,
    Outlines,
    CocoOutlines,
    CellTrackingChallenge,
    Summary,
    Diagram,
    Confidence,
)
BY_NAME = {output.name: [other for other in OUTPUTS if other.name == output.name] for output in OUTPUTS}
