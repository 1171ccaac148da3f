"""`method="regions"`: fine ToMATo clusters, grouped into objects by colour, texture and edges."""

from tomato_seg.image.method import NO_SCORE, Method
from tomato_seg.image.options import OBJECT_SIZE, SIGMA
from tomato_seg.methods.regions.features import FEATURES
from tomato_seg.runtime.options import count, number

REGIONS = Method(
    "regions",
    "Objects",
    "whole objects, or superpixels, by colour, texture and edges",
    options=(
        SIGMA,
        OBJECT_SIZE,
        FEATURES,
        count("max_segments", "N", "Start fine enough that cuts reach this many segments."),
        number(
            "compactness",
            "0..1",
            "How closely superpixels keep to a grid of even cells, one for each segment; at 0 they only follow edges.",
            most=1,
        ),
    ),
    count_option="max_segments",
    one_pass_option=OBJECT_SIZE.name,
    refuses=(
        ("tau", "gap", "needs a persistence diagram, and there is none; give a number or n_segments"),
        NO_SCORE,
        ("min_height", None, "needs a persistence diagram, and there is none"),
        ("small", "discard", "does not apply, since every pixel is labelled"),
    ),
    refuses_on_tiles=(),
)
