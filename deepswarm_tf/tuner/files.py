"""KerasTuner overwrites its files in place, so a kill in mid-write would lose the whole search."""

import json
import os
from pathlib import Path
from typing import Any

from keras_tuner.src.utils import save_json

from deepswarm_tf.atomic import replacing


def _is_local(path: str) -> bool:
    return "://" not in path


def is_deleted(path: str) -> bool:
    """Only local checkpoints are ever deleted."""
    return _is_local(path) and not os.path.exists(path)


def save_whole(path: str, state: Any) -> None:
    if _is_local(path):
        with replacing(Path(path)) as file:
            file.write(json.dumps(state).encode())
    else:
        save_json(path, state)  # an object store replaces a file whole anyway
