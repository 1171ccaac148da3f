"""Whole cells, grown from their nuclei."""
