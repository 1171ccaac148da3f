"""Fit the network of `method="peaks"`. Run `python -m scripts.fit_peaks --help`."""
