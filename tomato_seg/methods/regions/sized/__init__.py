"""`regions` with an `object_size`. Every decision is local, so the result does not depend on the image's extent."""
