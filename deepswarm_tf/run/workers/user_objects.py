"""Takes the user's loss, optimizer, callbacks and metric to a worker, or says which one cannot go.

Keras objects pickle through Keras's own saving, which finds a class by its registered name. The user's classes are
seldom registered, and never in a worker, so here they travel with their objects.
"""

import copyreg
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cloudpickle

from deepswarm_tf.errors import UserError
from deepswarm_tf.startup import import_keras
from deepswarm_tf.train.orders import Custom, Setup

_STAY_HERE = "Or train in this process: one worker, no `ray`, and `isolate: false`."


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        keras = sys.modules.get("keras")
        if keras and isinstance(value, keras.Loss):
            # By its attributes, so that it needs no get_config.
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        if keras and isinstance(value, keras.callbacks.Callback) and value.model is not None:
            # Without the model of an earlier training.
            return copyreg.__newobj__, (type(value),), {**vars(value), "_model": None}  # type: ignore[attr-defined]
        if keras and isinstance(value, keras.Optimizer | keras.Metric | keras.Layer):
            parts = (value, *vars(value).values(), *getattr(value, "layers", ()))
            classes = [type(part) for part in parts if hasattr(type(part), "get_config")]
            return _load_knowing, (classes, *value.__reduce__())
        return super().reducer_override(value)


def _load_knowing(classes: list[type], load: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The classes stay registered in the worker, since each training copies the optimizer by its configuration."""
    saving = import_keras().saving
    saving.get_custom_objects().update({saving.get_registered_name(each): each for each in classes})
    return load(*arguments)


def pack(setup: Setup) -> tuple[Setup, dict[str, bytes]]:
    """The setup without the user's objects, and each of them pickled under its name."""
    packed = {}
    for name, value in {**vars(setup.custom), "metric": setup.problem.metric}.items():
        if value is None or (name == "callbacks" and not value):
            continue
        file = io.BytesIO()
        try:
            _Pickler(file).dump(value)
        except Exception as error:  # pickling runs the user's code, which may raise anything
            raise UserError(
                f"Your {name} cannot be sent to a worker process ({_brief(error)}). Keep open files, locks and "
                f"connections out of it, and give a Keras class a get_config. {_STAY_HERE}"
            ) from error
        packed[name] = file.getvalue()
    no_metric: Any = None
    return replace(setup, custom=Custom(), problem=replace(setup.problem, metric=no_metric)), packed


def unpack(setup: Setup, packed: dict[str, bytes]) -> Setup:
    """Undoes `pack`, in the worker."""
    if packed.keys() - {"metric"}:
        import_keras()  # before unpickling does, which would take all the GPU's memory
    values = {}
    for name, content in packed.items():
        try:
            values[name] = pickle.loads(content)
        except Exception as error:
            raise UserError(
                f"A worker process cannot rebuild your {name} ({_brief(error)}). Define it in your script or in a "
                f"module that every worker can import, and give a Keras class a get_config. {_STAY_HERE}"
            ) from error
    problem = replace(setup.problem, metric=values.pop("metric"))
    return replace(setup, problem=problem, custom=Custom(**values))


def _brief(error: Exception) -> str:
    """Keras's messages go on to print the whole configuration."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
