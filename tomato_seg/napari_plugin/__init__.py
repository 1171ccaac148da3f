"""The napari plugin: build a hierarchy once, then cut it with sliders."""
