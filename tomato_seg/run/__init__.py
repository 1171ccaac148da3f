"""Running a method: in memory or on tiles, and over the time points of a series."""
