"""The two decorators that all compiled code uses."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys

# glibc keeps freed memory only up to twice the largest block that it has freed so far (see mallopt(3)). Until there has
# been a large one, each call on a small image would spend a fifth of its time on getting the same pages back.
bytes(30 << 20)


class _KernelCache(FunctionCache):
    """numba's disk cache, made quicker to load, and aware of helpers in other files."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first set up its whole compiler, which takes a third of a short run and is not needed to load.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, so after an update it would go on running an old inlined helper.
        helpers = [value for value in self._py_func.__globals__.values() if isinstance(value, Dispatcher | _Intrinsic)]
        files = sorted({inspect.getfile(inspect.unwrap(helper)) for helper in helpers})
        return super()._index_key(signature, codegen), tuple(map(os.path.getmtime, files))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable.

    There is no `fastmath`, so a value has the same bits wherever in an array it is computed.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No writable cache folder.
        compiled._cache = _KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call; LLVM inlines it into them."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
