"""Kernel density estimates, for pixels and points alike."""
