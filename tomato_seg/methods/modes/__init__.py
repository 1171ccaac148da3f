"""`method="modes"`: the paper's pipeline."""

from tomato_seg.image.method import NO_COUNT_ON_TILES, NO_DIAGRAM_ON_TILES, NO_SCORE, Method
from tomato_seg.image.options import SIGMA, WINDOW
from tomato_seg.image.per_channel import distance
from tomato_seg.runtime.options import choice, switch

MODES = Method(
    "modes",
    "Colours",
    "areas of one colour, by the paper's pipeline",
    options=(
        distance(
            "bandwidth",
            "WIDTH",
            "Standard deviation of the density's Gaussian, in Luv units, or data units if not RGB, where each "
            "channel may have its own; larger gives fewer segments.",
            strict=True,
        ),
        distance(
            "color_threshold",
            "DISTANCE",
            "Largest colour step between neighbours in one segment, in the units of the bandwidth; inf for no limit.",
            finite=False,
        ),
        WINDOW,
        SIGMA,
        choice(
            "density",
            ("auto", "lattice", "anchors", "ann", "exact"),
            "How to estimate the density of colours; or your own heights, which are used as given.",
            default="auto",
            or_array=True,
        ),
        switch(
            "log_density",
            "Cluster on the density's logarithm, so that tau is a ratio; else on the density scaled to a maximum of 1.",
            default=True,
        ),
    ),
    refuses=(NO_SCORE,),
    refuses_on_tiles=(
        NO_DIAGRAM_ON_TILES,
        NO_COUNT_ON_TILES,
        ("density", "exact", 'compares all pairs of pixels, which cannot work on tiles; use "auto"'),
    ),
)
