"""What every layer runs on: compiled kernels, threads, option checks and optional extras."""
