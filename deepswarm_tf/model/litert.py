"""Runs a LiteRT model on LiteRT's own runtime, since TensorFlow is dropping `tf.lite.Interpreter`."""

import threading
from collections.abc import Callable

import numpy as np


def litert_runner(model_content: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the model's output for each example. They go in one at a time, as they would on a device."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model_content)
    interpreter.allocate_tensors()
    entry, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    lock = threading.Lock()  # a server's threads would share the interpreter's tensors

    def run(example: np.ndarray) -> np.ndarray:
        with lock:
            interpreter.set_tensor(entry["index"], np.asarray(example[None], entry["dtype"]))
            interpreter.invoke()
            return interpreter.get_tensor(result["index"])

    return lambda x: np.concatenate([run(example) for example in x])


def run_litert(model_content: bytes, x: np.ndarray) -> np.ndarray:
    return litert_runner(model_content)(x)
