"""An exported file → a function from the model's inputs to its outputs. An export is checked, and served, by these."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.model.litert import litert_runner

Runner = Callable[[np.ndarray], np.ndarray]
_BATCH = 64


def model_files(path: Path) -> list[Path]:
    """Without the hidden ones, which a file manager may add to a folder."""
    return sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]


def model_digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in model_files(path):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _batched(run: Callable[[np.ndarray], Any]) -> Runner:
    def run_all(x: np.ndarray) -> np.ndarray:
        batches = (np.ascontiguousarray(x[start : start + _BATCH], np.float32) for start in range(0, len(x), _BATCH))
        return np.concatenate([np.asarray(run(batch)) for batch in batches])

    return run_all


def open_onnx(path: Path, threads: int = 0) -> Runner:
    """With 0 `threads`, ONNX Runtime takes one for each core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    return _batched(lambda batch: session.run(None, {"inputs": batch})[0])


def open_litert(path: Path) -> Runner:
    return litert_runner(path.read_bytes())


def open_saved_model(path: Path) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return _batched(lambda batch: loaded.serve(batch))  # `serve` alone would not keep the weights alive
