"""Training examples as tensors on the device."""

from typing import Any

import keras
import numpy as np
import psutil

from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.train.device import keras_sees_gpu

# On a CPU the tensors are a second copy in the same memory, which is worth having only while it is small.
_MAX_CPU_BYTES, _MAX_ACCELERATOR_BYTES = 200e6, 4e9
_MAX_HOST_MEMORY_FRACTION = 0.25  # the examples pass through host memory in one piece

Tensors = dict[str, Any]


def read_examples(part: Part, rows: np.ndarray) -> dict[str, np.ndarray]:
    inputs = part.inputs(rows)
    if inputs.dtype == np.uint8 and keras.backend.backend() == "tensorflow" and keras_sees_gpu():
        inputs = inputs.astype(np.float16)  # exact. TensorFlow has no GPU kernel that gathers uint8
    examples = {"inputs": inputs, "labels": part.labels[rows]}
    return examples if part.weights is None else examples | {"weights": part.weights[rows].astype(np.float32)}


def copy_to_device(arrays: dict[str, np.ndarray]) -> Tensors:
    return {name: keras.ops.convert_to_tensor(array) for name, array in arrays.items()}


def get_example_bytes(part: Part) -> int:
    return sum(array.nbytes for array in read_examples(part, np.arange(1)).values())


class ResidentData:
    """Keeps each part that is trained on in device memory, if together they are within `max_megabytes`."""

    def __init__(self, problem: Problem, max_megabytes: float | None, is_accelerator: bool) -> None:
        parts = [train for train, _ in problem.folds] or [problem.train]
        parts += [problem.every_row] if problem.every_row else []
        self.max_row_count = max(map(len, parts))
        host_bytes = _MAX_HOST_MEMORY_FRACTION * psutil.virtual_memory().available
        default_bytes = min(host_bytes, _MAX_ACCELERATOR_BYTES if is_accelerator else _MAX_CPU_BYTES)
        max_bytes = default_bytes if max_megabytes is None else 1e6 * max_megabytes
        self.is_enabled = len(parts) * self.max_row_count * get_example_bytes(parts[0]) <= max_bytes
        self._examples: dict[Part, Tensors] = {}

    def get_examples(self, part: Part) -> Tensors | None:
        """Returns None if the data is streamed. Parts are padded to one length, so that one compiled step serves."""
        if self.is_enabled and part not in self._examples:
            self._examples[part] = copy_to_device(read_examples(part, np.arange(self.max_row_count) % len(part)))
        return self._examples.get(part)

    def disable(self) -> None:
        self.is_enabled, self._examples = False, {}
