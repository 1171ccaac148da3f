"""`method="peaks"`: touching blobs, such as nuclei, as the prominent peaks of a height image."""

from tomato_seg.image.method import Method
from tomato_seg.image.options import OBJECT_SIZE, SIGMA, WINDOW
from tomato_seg.runtime.options import choice, switch

PEAKS = Method(
    "peaks",
    "Nuclei",
    "nuclei and other round things, split where they touch",
    has_background=True,
    options=(
        WINDOW,
        SIGMA,
        switch("dark_objects", "The objects are dark on a light ground.", default=False),
        OBJECT_SIZE,
        choice(
            "height",
            ("auto", "distance", "intensity", "both"),
            "What splits objects that touch: the distance to the background, their brightness, or both.",
            default="auto",
        ),
    ),
)
