"""What a run asks, beyond its settings and its training data. A resume that asks something else is refused."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.problem.calibration import from_logits
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.run.code_digest import code_digest, is_own, names_used
from deepswarm_tf.settings.schema import Settings
from deepswarm_tf.space.node_types import NODE_TYPES
from deepswarm_tf.storage.journal import Event
from deepswarm_tf.strategies import check_strategy
from deepswarm_tf.train.orders import Custom, takes_class_indices

_PROBED_ROWS = 200
_PROBED_NOISE = (0.03, 0.3, 1.0, 3.0)
_STEERING_CALLBACKS = {"EarlyStopping", "ReduceLROnPlateau", "LearningRateScheduler", "SwapEMAWeights"}
_STEERING_NAMES = {"stop_training", "learning_rate", "set_weights", "load_weights", "trainable", "assign", "assign_add"}
_REMEDY = "Its trials could not be compared with new ones. Make the first call again, or start another run folder."


def own_code(problem: Problem, settings: Settings, custom: Custom) -> dict[str, Any]:
    """A mark for each piece of the user's code that bears on results: its values on made-up outputs, or a digest."""
    marks: dict[str, Any] = {}
    if problem.metric.reads == "anything":
        marks["metric"] = _values(problem.metric.function, problem, one_hot=False)
    if custom.loss:
        marks["loss"] = _values(_on_arrays(custom.loss), problem, one_hot=not takes_class_indices(custom.loss))
    if custom.optimizer:
        marks["optimizer"] = code_digest(custom.optimizer() if callable(custom.optimizer) else custom.optimizer)
    if steering := [callback for callback in custom.callbacks if _steers(type(callback))]:
        marks["callbacks"] = code_digest(steering)
    if ":" in settings.search.strategy:
        marks["strategy"] = code_digest(check_strategy(settings.search.strategy))
    own_types = {
        node.type for node in settings.nodes.values() if node.type in NODE_TYPES and is_own(NODE_TYPES[node.type])
    }
    return marks | {f"node type {name}": code_digest(NODE_TYPES[name]) for name in sorted(own_types)}


def python_series() -> str:
    return ".".join(platform.python_version_tuple()[:2])


def refuse_another_question(before: Event, now: Event) -> None:
    """Both are `data` events."""
    if (was := _metric_in_words(before)) != (wanted := _metric_in_words(now)):
        raise SettingsError(f"This run began with the metric {was}, and is now given {wanted}. {_REMEDY}")
    if (share := before.get("validation_split", now["validation_split"])) != now["validation_split"]:
        raise SettingsError(f"This run began with validation_split={share}, not {now['validation_split']}. {_REMEDY}")
    old, new = before.get("own_code"), now["own_code"]
    if old is None:  # format 1 recorded only what kinds of code there were
        old, new = (dict.fromkeys(set(each["custom"]) - {"callbacks"}) for each in (before, now))
    for name in {**old, **new}:
        if name not in new or name not in old:
            began = f"with your own {name}, which this call lacks" if name in old else f"without your own {name}"
            raise SettingsError(f"This run began {began}. {_REMEDY}")
        if not _are_alike(old[name], new[name], same_python=before.get("python") == now["python"]):
            raise SettingsError(f"Your own {name} changed since this run began. {_REMEDY}")


def _metric_in_words(data: Event) -> str:
    return f"{data['metric']} ({'higher' if data['maximise'] else 'lower'} is better)"


def _are_alike(old: Any, new: Any, same_python: bool) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return bool(np.allclose(old, new, rtol=1e-4, atol=0, equal_nan=True))
    return old == new or not same_python  # a digest is of bytecode, which changes with Python


def _steers(callback: type) -> bool:
    """A callback that only watches, such as a logger, may change freely."""
    return bool(
        _STEERING_CALLBACKS & {base.__name__ for base in callback.__mro__} or _STEERING_NAMES & names_used(callback)
    )


def _on_arrays(loss: Any) -> Callable[[np.ndarray, np.ndarray], Any]:
    def call(truth: np.ndarray, outputs: np.ndarray) -> Any:
        import keras

        return keras.ops.mean(loss(keras.ops.array(truth, "float32"), keras.ops.array(outputs)))

    return call


def _values(function: Callable[[np.ndarray, np.ndarray], Any], problem: Problem, one_hot: bool) -> list[float] | str:
    """Rewriting a function leaves these alone, and changing a constant that it reads from anywhere does not."""
    labels = problem.train.sample(_PROBED_ROWS).labels
    right = (labels[:, None] == np.arange(problem.outputs) if labels.ndim == 1 else labels).astype(np.float32)
    noise = np.random.default_rng(0).normal(size=right.shape).astype(np.float32)
    if problem.task == "regression":
        probes = [right + amount * right.std(axis=0) * noise for amount in _PROBED_NOISE]
    else:
        probes = [from_logits(right + amount * noise, problem.task) for amount in _PROBED_NOISE]
    try:
        first, again = ([float(function(right if one_hot else labels, probe)) for probe in probes] for _ in range(2))
    except Exception:  # its fault is reported by the trial that meets it
        return code_digest(function)
    return first if np.array_equal(first, again, equal_nan=True) else "varies"
