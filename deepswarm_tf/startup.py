"""Importing Keras without TensorFlow's start-up noise."""

import logging
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType

# There is one stderr for all threads: the first to mute it keeps the original, and the last one puts that back.
_muting_lock = threading.Lock()
_muting_count = 0
_original_stderr = -1


def import_keras() -> ModuleType:
    # Take GPU memory as it is needed. These are read at the first operation, so they work after Keras's import too.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "keras" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # TensorFlow's default leaves oneDNN off without AVX-512. Under another backend it would only log a notice.
        if platform.machine() in ("x86_64", "AMD64") and os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow":
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        with muted_stderr():  # some lines come before any log level is read
            import_module("keras").ops.zeros(1)  # devices are set up, noisily, by the first operation
    logging.getLogger("tensorflow").addFilter(_not_about_retracing)
    return import_module("keras")  # unlike sys.modules, this waits for another thread's import to finish


@contextmanager
def muted_stderr() -> Iterator[None]:
    """At the level of the file descriptor, which C++ writes to."""
    global _muting_count, _original_stderr
    with _muting_lock:
        if not _muting_count:
            sys.stderr.flush()
            with open(os.devnull, "w") as nowhere:
                _original_stderr = os.dup(2)
                os.dup2(nowhere.fileno(), 2)
        _muting_count += 1
    try:
        yield
    finally:
        with _muting_lock:
            _muting_count -= 1
            if not _muting_count:
                with suppress(OSError, ValueError):  # it was closed meanwhile
                    sys.stderr.flush()
                os.dup2(_original_stderr, 2)
                os.close(_original_stderr)


def _not_about_retracing(record: logging.LogRecord) -> bool:
    """Tracing many new models is what a search does."""
    return "retracing" not in str(record.msg)
