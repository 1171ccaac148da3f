from . import compare as compare
from .api import build_hierarchy as build_hierarchy
from .api import confidence as confidence
from .api import segment as segment
from .api import segment_tiled as segment_tiled
from .core.graph import cluster_graph as cluster_graph
from .files.lazy import read_lazily as read_lazily
from .files.masks import read_mask as read_mask
from .files.picture import Picture as Picture
from .files.read import read_image as read_image
from .files.write import write_labels as write_labels
from .files.write import write_picture as write_picture
from .files.write import write_table as write_table
from .image.confidence import hierarchy_confidence as hierarchy_confidence
from .image.editing import merge_segment as merge_segment
from .image.editing import split_segment as split_segment
from .image.hierarchy import ImageHierarchy as ImageHierarchy
from .image.measure.neighbors import touching_segments as touching_segments
from .outlines.write import write_outlines as write_outlines
from .outputs.mean_color import mean_color as mean_color
from .outputs.overlay import overlay as overlay
from .outputs.table import region_table as region_table
from .points import ToMATo as ToMATo
from .render.false_color import false_color as false_color
from .render.plots import plot_hierarchy as plot_hierarchy
from .tiled import write_tiled as write_tiled

__version__: str
