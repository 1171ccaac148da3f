"""Picking objects out of a hierarchy with points, a box or scribbles."""
