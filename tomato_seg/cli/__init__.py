"""The `segment-image` command: a thin front on the public functions."""

import gc
import logging
import os
import signal
import sys


def main() -> None:
    """Run the command as a process of its own."""
    # Most of a short run is Python starting and stopping. BLAS's idle threads would spin on our cores, and the garbage
    # collector would search numba's many objects again and again as they load, and once more at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    logging.disable()  # Decoders log what they meet in a damaged file; one line of ours says what matters.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.

    from tomato_seg.cli.command import run

    status = run()
    gc.freeze()
    sys.exit(status)
