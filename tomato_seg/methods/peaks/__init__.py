"""`method="peaks"`: touching blobs, such as nuclei, as the prominent peaks of a height that a small network gives."""

from tomato_seg.image.method import Method
from tomato_seg.image.options import OBJECT_SIZE, SIGMA, WINDOW
from tomato_seg.runtime.options import array, choice, switch

FOREGROUND = array(
    "foreground", "array of bool", "The pixels of the objects, which are then only split where they touch."
)
PEAKS = Method(
    "peaks",
    "Nuclei",
    "nuclei and other round things, split where they touch",
    has_background=True,
    options=(
        WINDOW,
        SIGMA,
        FOREGROUND,
        switch(
            "dark_objects", "Whether objects are darker than their ground; by default the image tells.", default=None
        ),
        OBJECT_SIZE,
        choice(
            "height",
            ("auto", "distance", "intensity", "both"),
            "What splits objects that touch, instead of the network: the distance to the background, their brightness, "
            "or both.",
            default="auto",
        ),
    ),
)
