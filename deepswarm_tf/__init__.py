"""Data and a time limit in, a plain Keras model out."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.6.0"

# Imported on first use, so that the command answers --help at once.
_HOMES = {
    "search": "api",
    "load": "result",
    "Result": "result",
    "Dataset": "sources.dataset",
    "Metric": "problem.metrics",
    "DeepSwarm": "classic",
    "TFKerasBackend": "classic",
    "node_type": "space.node_types",
}
__all__ = ["Dataset", "DeepSwarm", "Metric", "Result", "TFKerasBackend", "load", "node_type", "search"]

if TYPE_CHECKING:
    from deepswarm_tf.api import search
    from deepswarm_tf.classic import DeepSwarm, TFKerasBackend
    from deepswarm_tf.problem.metrics import Metric
    from deepswarm_tf.result import Result, load
    from deepswarm_tf.sources.dataset import Dataset
    from deepswarm_tf.space.node_types import node_type


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
