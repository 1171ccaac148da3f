"""Segment varied images many times in one process, and check that memory, threads and compiled code stay level.

    python scripts/soak.py [--calls 2000] [--seed 0]

The exit status is 1 if anything grew after the warm-up.
"""

import argparse
import ctypes
import gc
import itertools
import platform
import sys
import warnings
from typing import NamedTuple

import numpy as np
import psutil
from numba.core.dispatcher import Dispatcher
from scipy import ndimage

import tomato_seg as ts

METHODS = ["modes", "regions", "peaks"]
DTYPES = ["bool", "uint8", "int8", "uint16", ">u2", "int16", "int32", "int64", "float16", "float32", "float64"]
AXES_AND_CHANNELS = [(2, None), (2, 2), (2, 3), (2, 7), (3, None), (3, 3)]
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, np.flipud, lambda image: np.broadcast_to(image, image.shape)]
MODES_OPTIONS = [{}, {}, {"density": "ann"}, {"sigma": 0, "log_density": False}, {"window": 3}, {"window": 7}]
CUTS = [
    {},
    {"tau": 0.5},
    {"n_segments": 5},
    {"min_size": 10, "connected": True},
    {"small": "merge"},
    {"n_segments": 3, "small": "merge", "connected": True},
]
# glibc keeps up to 60 MB of freed memory in each thread's arena, which is no leak. One arena can be told to return it.
GLIBC, M_ARENA_MAX = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None, -8
MEMORY_SLACK_MB = 20  # The allocator keeps some freed blocks. Over 2,000 calls, this is a leak of 10 kB each.


class Usage(NamedTuple):
    megabytes: float
    threads: int
    files: int
    objects: int
    kernels: set[str]


def usage():
    gc.collect()
    if GLIBC:
        GLIBC.malloc_trim(0)
    process, objects = psutil.Process(), gc.get_objects()
    kernels = {
        f"{each.py_func.__module__}.{each.__name__}{signature}"
        for each in objects
        if issubclass(type(each), Dispatcher)
        for signature in each.signatures
    }
    return Usage(
        process.memory_info().rss / 1e6, process.num_threads(), len(process.open_files()), len(objects), kernels
    )


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def make_image(rng, shape, dtype, channels):
    """Noisy blobs that span the range of an integer type, up to 16 bits, or 0 to 1."""
    blobs = ndimage.gaussian_filter(rng.normal(size=(*shape, channels or 1)), [rng.uniform(1, 5)] * len(shape) + [0])
    values = np.clip(0.4 + 0.25 * blobs / (blobs.std() or 1) + rng.normal(0, 0.02, blobs.shape), 0, 1)
    values = values if channels else values[..., 0]
    if np.dtype(dtype).kind == "f":
        return values.astype(dtype)
    return values > 0.5 if dtype == "bool" else (values * min(np.iinfo(dtype).max, 65535)).astype(dtype)


def call(rng, method, dtype, axes_and_channels):
    axes, channels = axes_and_channels
    shape = tuple(rng.integers(1, 200 if axes == 2 else 32, axes))
    image = pick(rng, LAYOUTS)(make_image(rng, shape, dtype, channels))
    options = {"method": method, "channel_axis": -1 if channels else None, "workers": pick(rng, [1, 2, 3])}
    if channels == 3 and dtype in ("int8", "int16"):
        options["value_range"] = (0, np.iinfo(dtype).max)
    if rng.random() < 0.25:
        options["mask"] = make_image(rng, shape, "float32", None) > 0.2
    if rng.random() < 0.25:
        options["spacing"] = tuple(rng.uniform(0.5, 2, axes))
    if method == "modes":
        options |= pick(rng, MODES_OPTIONS)
    cut = pick(rng, CUTS) | ({"min_height": -1.0} if method != "regions" and rng.random() < 0.1 else {})
    try:
        labels = ts.segment(image, **options, **cut)
        assert labels.shape == shape
        assert np.array_equal(np.unique(labels[labels > 0]), np.arange(1, labels.max() + 1))
        ts.false_color(labels)
    except Exception as error:
        error.add_note(f"{dtype} {image.shape}, {options | cut}")
        raise


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", category=UserWarning)  # A tiny image cannot give every count of segments.
    if GLIBC:
        GLIBC.mallopt(M_ARENA_MAX, 1)
    rng = np.random.default_rng(arguments.seed)
    cases = list(itertools.product(METHODS, DTYPES, AXES_AND_CHANNELS))

    for case in cases * 2:
        call(rng, *case)
    warm = now = usage()
    print(f"| Calls after a warm-up of {2 * len(cases)} | Memory, MB | Threads | Open files | Objects | Kernels |")
    print("|--:|--:|--:|--:|--:|--:|")
    for done in range(arguments.calls + 1):
        if done:
            call(rng, *pick(rng, cases))
        if done % 250 == 0 or done == arguments.calls:
            now = usage()
            cells = f"{now.megabytes:.1f} | {now.threads} | {now.files} | {now.objects:,} | {len(now.kernels)}"
            print(f"| {done:,} | {cells} |", flush=True)

    faults = [f"Compiled or loaded late: {kernel}" for kernel in sorted(now.kernels - warm.kernels)]
    for name, slack in {"megabytes": MEMORY_SLACK_MB, "threads": 0, "files": 0}.items():
        if (growth := getattr(now, name) - getattr(warm, name)) > slack:
            faults.append(f"Grew by {growth:.0f} {name}")
    level = f"Memory stayed within {MEMORY_SLACK_MB} MB; no more threads, files or kernels."
    print("", *faults or [level], sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
