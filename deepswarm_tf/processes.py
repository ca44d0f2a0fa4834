"""Keeps child processes from outliving a parent that was killed."""

import os
import signal
import threading
import time

import psutil

_POLL_SECONDS = 0.3


def exit_with_parent(parent_pid: int) -> None:
    """A pool initializer: the child ends when its parent does, and leaves Ctrl-C to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent_pid,), daemon=True).start()


def _exit_after(pid: int) -> None:
    try:
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    finally:
        os._exit(1)
