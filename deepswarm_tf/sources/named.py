"""Data sets known by name."""

import os
import tempfile
import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.startup import import_keras

NAMES = ("digits", "mnist", "fashion-mnist", "cifar10", "cifar100")
STALL_SECONDS = 8.0


def known_name(text: str) -> str | None:
    return {name.replace("-", ""): name for name in NAMES}.get(text.lower().replace("-", "").replace("_", ""))


def named_source(name: str) -> Source:
    train, test = (
        Examples(Rows.of(x), y.reshape(-1), task="classification")
        for x, y in (_digits() if name == "digits" else _through_keras(name))
    )
    return Source(train, test=test, location=name)


def _digits() -> Any:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, y = digits.images.astype(np.uint8), digits.target
    # The set has no test part of its own: every fifth example of each class is one, whatever the seed.
    test = np.zeros(len(y), bool)
    test[np.argsort(y, kind="stable")[::5]] = True
    return (x[~test], y[~test]), (x[test], y[test])


def _through_keras(name: str) -> Any:
    load = getattr(import_keras().datasets, name.replace("-", "_")).load_data
    outcome: Future = Future()

    def work() -> None:
        try:
            outcome.set_result(load())
        except Exception as error:  # Keras raises a bare Exception for a failed download
            outcome.set_exception(error)

    # Keras sets no timeout, so the download runs in a thread that can be abandoned. The file that this leaves
    # fails Keras's checksum on the next try, and is downloaded again.
    threading.Thread(target=work, daemon=True).start()
    size, changed = _downloaded_bytes(), time.monotonic()
    while not wait([outcome], timeout=STALL_SECONDS / 16).done:
        busy_since = time.process_time()
        wait([outcome], timeout=STALL_SECONDS / 16)
        unpacking = time.process_time() - busy_since > STALL_SECONDS / 64
        if (now := _downloaded_bytes()) != size or unpacking:
            size, changed = now, time.monotonic()
        elif time.monotonic() - changed > STALL_SECONDS:
            raise _failure(name, f"nothing arrived for {STALL_SECONDS:g} seconds")
    if error := outcome.exception():
        raise _failure(name, str(error))
    return outcome.result()


def _downloaded_bytes() -> int:
    # Keras downloads to the temporary folder when its home is read-only.
    temporary = "/tmp" if os.path.isdir("/tmp") else tempfile.gettempdir()
    homes = (Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser(), Path(temporary, ".keras"))
    files = (path for home in homes for pattern in ("datasets/*", "datasets/*/*") for path in home.glob(pattern))
    try:
        return sum(path.stat().st_size for path in files)
    except OSError:  # a file was replaced meanwhile, which is progress too
        return -1


def _failure(name: str, cause: str) -> DataError:
    return DataError(
        f"Could not download {name}: {cause}. Point to a copy on disk with --data PATH (an .npz, a folder of idx "
        "files or a folder of class folders), or try --data digits, which needs no download."
    )
