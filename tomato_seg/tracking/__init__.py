"""Keeping an object's id through time. Nothing here holds more than a few time points."""
