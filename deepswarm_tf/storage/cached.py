"""Arrays that take long to compute, kept for other workers and for a resumed run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from deepswarm_tf.atomic import replacing


def cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The folder may be one that this machine lacks, so a failure to write is passed over."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    array = compute()
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            np.save(file, array)
    return array
