"""Compiled kernels on disk, each in a file named after a hash of everything that went into it.

numba's own cache watches only the kernel's file, so it goes on running an old helper or constant from another one. It
also sets up the whole compiler before it loads, which takes half of a short run.

This file leans on numba's internals: a dispatcher's `_cache`, `CompileResult` and its library, and the runtime's C
functions. That is why `pyproject.toml` bounds numba's version.
"""

import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import _nrt_python
from numba.misc.appdirs import user_cache_dir

LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # Their versions stand for their code.
VERSIONS = sys.implementation.cache_tag, numba.__version__, np.__version__
PLAIN = str, type(None), bytes, Number, np.generic, np.dtype
# No kernel names the compiler's options or the operators of lanes, so these two files count for every kernel.
COMPILER_FILES = [
    path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")) if path.stem in ("jit", "lanes")
]


class KernelCache:
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    cache_path = None  # numba reads this for its statistics.

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context):
            with suppress(OSError, EOFError, pickle.UnpicklingError):  # Missing, or cut short by a crash.
                return _load(path, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        content = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.target_context):
            draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    draft.write_bytes(content)
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)
                return

    def holds(self, signature: Any, context: Any) -> bool:
        return any(path.exists() for path in self._paths(signature, context))

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        """Return the places for a kernel, best first. An install that is read-only may hold it too."""
        machine = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
        parts: list[Any] = []
        _collect((VERSIONS, machine, *COMPILER_FILES, self._function, tuple(signature)), parts, set())
        digest = hashlib.sha256(
            b"".join([part if isinstance(part, bytes) else f"{part!r},".encode() for part in parts])
        )
        source = Path(inspect.getfile(self._function))
        name = f"{source.stem}.{self._function.__name__}.{digest.hexdigest()[:24]}.nbc"
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, "tomato_seg", name)]
        return [source.parent / "__pycache__" / name, Path(user_cache_dir("tomato_seg", appauthor=False), name)]


def is_stored(kernel: Any) -> bool:
    """Return whether all that a kernel has been compiled for is on disk."""
    return all(kernel._cache.holds(signature, kernel.targetctx) for signature in kernel.signatures)


def _load(path: Path, context: Any) -> Any:
    """Load the machine code of a kernel. Its bitcode is parsed only if another kernel is compiled that calls it."""
    with path.open("rb") as file:
        (name, kind, (machine_code, bitcode)), description, *rest = _Unpickler(file).load()
    _link_runtime()
    # numba learns from the bitcode which symbols there are, and asks only for the one that Python calls.
    symbols = llvm.parse_assembly(f'@"{description.llvm_cpython_wrapper_name}" = global i8 0').as_bitcode()
    result = CompileResult._rebuild(context, (name, kind, (machine_code, symbols)), description, *rest)
    result.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(bitcode))
    return result


class _Unpickler(pickle.Unpickler):
    """Restores the constants of numba's own functions without importing the modules that they were compiled from."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == "_rebuild_env":
            return lambda source, *rest: found("numba" if source.startswith("numba.") else source, *rest)
        return found


@cache
def _link_runtime() -> None:
    """Tell LLVM where numba's memory functions are. The part of the runtime that numba compiles is in each kernel."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def _collect(value: Any, parts: list[Any], seen: set[Any]) -> None:
    """Add to `parts` all that compiled code can take from `value`, without paths, line numbers or addresses.

    It is read from the objects in memory, so it is right even if the files have changed since they were imported.
    """
    if isinstance(value, PLAIN):
        parts.append(value)
    elif isinstance(value, np.ndarray):
        parts += value.dtype, value.shape, value.strides, value.tobytes()
    elif isinstance(value, tuple | frozenset):
        parts.append(getattr(value, "_fields", len(value)))
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            _collect(item, parts, seen)
    elif isinstance(value, numba.types.BaseTuple):
        _collect((getattr(value, "instance_class", None), tuple(value)), parts, seen)
    elif isinstance(value, numba.types.Type):
        parts.append(value.name)
    elif isinstance(value, type):
        parts.append(
            (value.__module__, value.__qualname__, getattr(value, "_fields", ()), getattr(value, "_field_defaults", ()))
        )
    elif isinstance(value, CodeType):
        _collect((value.co_code, value.co_names, value.co_varnames, value.co_consts), parts, seen)
    elif isinstance(value, ModuleType):
        parts.append(value.__name__)
    elif callable(value):
        function = inspect.unwrap(value)
        parts.append((getattr(function, "__module__", None), getattr(function, "__qualname__", None)))
        if inspect.isfunction(function) and function not in seen and _is_ours(function.__module__):
            seen.add(function)
            cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
            used = tuple(_named(function.__globals__, _names(function.__code__)))
            _collect((function.__code__, function.__defaults__, cells, used), parts, seen)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] not in LIBRARIES


def _names(code: CodeType) -> list[str]:
    """Return the globals and attributes that some code names, with those of the functions inside it."""
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _named(namespace: dict[str, Any], names: list[str]) -> Iterator[Any]:
    """Yield the values of `names` in a namespace, and in those of our modules that they lead to."""
    for name in names:
        value = namespace.get(name)
        yield value
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            yield from _named(vars(value), [other for other in names if other != name])
