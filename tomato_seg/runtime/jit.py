"""The two decorators that all compiled code uses, and the counting of bits."""

from collections.abc import Callable
from typing import Any

import numba
from numba.cpython.unsafe.numbers import trailing_zeros as trailing_zeros
from numba.extending import intrinsic

from tomato_seg.runtime.kernel_cache import KernelCache

# glibc keeps freed memory only up to twice the largest block that it has freed so far (see mallopt(3)). Until there has
# been a large one, each call on a small image would spend a fifth of its time on getting the same pages back.
bytes(30 << 20)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable.

    There is no `fastmath`, so a value has the same bits wherever in an array it is computed.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call; LLVM inlines it into them."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """Return how many bits of an integer are set."""
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])
