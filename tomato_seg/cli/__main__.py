"""`python -m tomato_seg.cli` is `segment-image`."""

from tomato_seg.cli import main

main()
