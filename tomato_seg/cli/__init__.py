"""The `segment-image` command: a thin front on the public functions."""

import gc
import logging
import os
import signal
import sys
import time

FAILED, MISUSED, INTERRUPTED = 1, 2, 130  # Exit statuses.

_FATAL_SIGNALS = "INT TERM HUP QUIT ABRT BREAK USR1 USR2 ALRM VTALRM PROF XCPU PWR IO STKFLT"
_CLEAN_UP_SECONDS = 2


def main() -> None:
    """Run the command as a process of its own."""
    # Most of a short run is Python starting and stopping. BLAS's idle threads would spin on our cores, and the garbage
    # collector would search numba's many objects again and again as they load, and once more at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    logging.disable()  # Decoders log what they meet in a damaged file; one line of ours says what matters.
    signals = _interrupt_on_signals()
    try:
        from tomato_seg.cli.command import run

        status = run()
    except KeyboardInterrupt:  # Before the command has begun.
        status = INTERRUPTED
    finally:
        for number in signals:  # Nothing may cut the last clean-up short.
            signal.signal(number, signal.SIG_IGN)
    gc.freeze()
    sys.exit(status)


def _interrupt_on_signals() -> list[int]:
    """Let every signal that would end the process act as Ctrl-C does, and return them. `nohup` is respected."""
    quiet_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() > quiet_until:  # A closing terminal sends several.
            quiet_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    named = [getattr(signal, f"SIG{name}") for name in _FATAL_SIGNALS.split() if hasattr(signal, f"SIG{name}")]
    real_time = [number for number in signal.valid_signals() if number >= getattr(signal, "SIGRTMIN", signal.NSIG)]
    signals = [number for number in named + real_time if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    for number in signals:
        signal.signal(number, interrupt)
    return signals
