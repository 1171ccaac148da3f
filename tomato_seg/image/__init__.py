"""Turns images into basins and saddles, and cuts of their trees into labels."""
