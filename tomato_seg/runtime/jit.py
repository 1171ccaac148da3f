"""The two decorators that all compiled code uses."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable.

    There is no `fastmath`, so a value has the same bits wherever in an array it is computed.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError, AttributeError):  # No writable cache folder, or NUMBA_DISABLE_JIT.
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call; LLVM inlines it into them."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
