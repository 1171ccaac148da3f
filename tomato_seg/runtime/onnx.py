"""Running networks with onnxruntime, which is loaded only when one is needed."""

import os
from typing import Any


def open_network(model: bytes | os.PathLike) -> Any:
    """Return an `InferenceSession` without threads of its own, so that it survives a fork. Any thread may run it."""
    # The official builds report their use to Microsoft, from a thread of their own, unless this is set when they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # These would keep memory for every shape seen.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
