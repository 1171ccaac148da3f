"""Segments as polygons: tracing them, simplifying their shared borders, and a module for each file format."""
