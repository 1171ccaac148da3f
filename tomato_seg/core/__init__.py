"""Basins and saddles in, a merge tree of plain arrays out. Knows nothing of images."""
