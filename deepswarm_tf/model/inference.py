"""Running a model over data, and moving it in and out of a .keras file."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from deepswarm_tf.problem.problem import Part

_VALUES_PER_BATCH = 250_000  # of input; larger batches fall out of the processor's cache
_WIDEST_VALUES_PER_BATCH = 4_000_000  # likewise, of any one layer's output
_PARAMETERS_PER_EXAMPLE = 500_000  # large weights are read from memory anew for each batch
_MOST_HELD_VALUES = 50_000_000
_BATCHES_FOR_TRACING = 6


def predict_rows(
    model: keras.Model,
    count: int,
    inputs: Callable[[np.ndarray], np.ndarray],
    may_trace: bool = True,
    reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """`reduce` sees each batch's outputs, so that those of many classes need never be held all at once.

    On TensorFlow a traced model runs twice as fast, but tracing takes as long as several batches.
    """
    if not model.compiled and keras.backend.backend() == "tensorflow":
        model.jit_compile = False  # left unset, Keras compiles with XLA on a GPU, which takes longer than it saves
    sizes = [math.prod(each.output.shape[1:]) for each in getattr(model, "operations", model.layers)]
    max_batch_size = _batch_size(model, sizes)
    batches = math.ceil(count / max_batch_size)
    # JAX compiles for each batch size, so validation and test data share one. Otherwise padding is minimised.
    batch_size = max_batch_size if batches > 1 and keras.backend.backend() == "jax" else math.ceil(count / batches)
    # Run eagerly, a model holds every layer's output until it ends.
    is_large = sum(sizes) * count / batches > _MOST_HELD_VALUES
    is_eager = keras.backend.backend() == "tensorflow" and not (
        may_trace and (batches > _BATCHES_FOR_TRACING or is_large)
    )
    outputs = []
    for rows in split_into_full_batches(count, batch_size):
        batch = np.ascontiguousarray(inputs(rows), dtype=np.float32)
        outputs.append(reduce(model(batch, training=False).numpy() if is_eager else model.predict_on_batch(batch)))
    return np.concatenate(outputs)[:count]


def split_into_full_batches(row_count: int, batch_size: int) -> np.ndarray:
    """Returns the row indices of each batch. The last row repeats to fill the last one, so that one trace serves."""
    padded_count = math.ceil(row_count / batch_size) * batch_size
    return np.minimum(np.arange(padded_count), row_count - 1).reshape(-1, batch_size)


def _batch_size(model: keras.Model, sizes: list[int]) -> int:
    """`sizes` are those of its layers' outputs for one example. The widest may all be held at once, side by side."""
    width, widest = max(math.prod(model.input_shape[1:]), model.output_shape[-1] // 4), max(sizes)
    efficient = max(16, model.count_params() // _PARAMETERS_PER_EXAMPLE, _VALUES_PER_BATCH // width)
    held = sum(size for size in sizes if 2 * size >= widest)
    return max(1, min(4096, efficient, _WIDEST_VALUES_PER_BATCH // widest, _MOST_HELD_VALUES // held))


def predict_part(model: keras.Model, part: Part, mirrored: bool = False, **options: Any) -> np.ndarray:
    return predict_rows(model, len(part), lambda rows: part.inputs(rows)[..., :: -1 if mirrored else 1, :], **options)


def to_bytes(model: keras.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        model.save(path)
        return path.read_bytes()


def from_bytes(content: bytes) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(content)
        return keras.models.load_model(path)
