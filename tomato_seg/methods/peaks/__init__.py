"""`method="peaks"`: touching blobs, such as nuclei, as the prominent peaks of a height image."""

from tomato_seg.methods.peaks.build import build_peaks

__all__ = ["build_peaks"]
