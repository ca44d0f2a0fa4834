"""Makes the int8 export that the user would get, for its size and its latency."""

import tempfile
from pathlib import Path

import numpy as np

from deepswarm_tf.errors import SearchError
from deepswarm_tf.model.export import export
from deepswarm_tf.model.inference import to_bytes
from deepswarm_tf.model.network import Network, Scaling, assemble
from deepswarm_tf.model.timing import litert_ms
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.cost import Cost

_ROWS_FOR_UNTRAINED = 16


def measure_export(model: bytes | Architecture, problem: Problem, scaling: Scaling) -> Cost:
    inputs = problem.export_sample()[0]
    if isinstance(model, Architecture):
        model, inputs = _as_if_trained(model, scaling), inputs[:_ROWS_FOR_UNTRAINED]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(model)
        try:
            report = export(path, "litert-int8", Path(folder), problem.codec, problem.metric, inputs, None)
        except Exception as error:  # the converter has errors of its own
            cause = " ".join(str(error).split())[:300]
            raise SearchError(
                f"max_size and max_latency need an export to LiteRT, which failed ({cause}). "
                "Remove the nodes that it cannot convert, or those limits."
            ) from error
        return Cost(0, 0, size=report.bytes, latency=litert_ms(report.path.read_bytes(), inputs[0]))


def _as_if_trained(architecture: Architecture, scaling: Scaling) -> bytes:
    """The converter would drop biases that are still zero."""
    model, rng = assemble([Network(architecture, scaling)], scaling), np.random.default_rng(0)
    for variable in model.trainable_variables:
        if len(variable.shape) == 1:
            variable.assign_add(rng.uniform(0, 0.1, variable.shape).astype(np.float32))
    return to_bytes(model)
