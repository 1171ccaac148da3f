"""Running networks with onnxruntime, which is loaded only when one is needed."""

import os
from collections.abc import Sequence
from typing import Any

GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider")  # DirectML cannot be run from several threads.


def open_network(model: bytes | os.PathLike, gpus: Sequence[str] = ()) -> Any:
    """Return an `InferenceSession` without threads of its own, so that it survives a fork. Any thread may run it."""
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # These would keep memory for every shape seen.
    return onnxruntime.InferenceSession(model, options, providers=[*gpus, "CPUExecutionProvider"])


def gpu_providers() -> list[str]:
    """Return the kinds of GPU that the installed build of onnxruntime can use."""
    return [name for name in GPUS if name in _runtime().get_available_providers()]


def _runtime() -> Any:
    # The official builds report their use to Microsoft, from a thread of their own, unless this is set when they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime
