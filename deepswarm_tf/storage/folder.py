"""A run folder, held for writing by one process."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from deepswarm_tf.atomic import writing
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import RunFolderError
from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.sources.rows import close_files_under
from deepswarm_tf.storage.journal import FORMAT, JOURNAL, Event, append_event, cut_torn_line
from deepswarm_tf.storage.record import Record

Observer = Callable[[Record, Event], None]
BEST_MODEL = "best.keras"
REPORT = "report.html"
SETTINGS = "settings.yaml"
CACHE = "cache"
_LOCK = ".lock"
_FREQUENT, _SYNC_SECONDS = ("proposal", "job", "outcome"), 0.2


class RunFolder:
    def __init__(self, path: Path, clock: Clock, observer: Observer) -> None:
        self.path, self.clock, self._observer = path, clock, observer
        self._synced_at = 0.0
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        if not self._made and not (path / JOURNAL).exists() and (path.is_file() or _foreign_files(path)):
            raise RunFolderError(f"{path} holds other files and is not a run folder. Give --run a new or empty folder.")
        self._lock = FileLock(path / _LOCK, blocking=False)
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise RunFolderError(
                    f"Another process is running in {path}. Wait for it, or use another --run."
                ) from None
        try:
            self.record = self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> Record:
        # Reading comes first, so that a folder of a newer format is left untouched.
        record = Record(self.path) if (self.path / JOURNAL).exists() else None
        cut_torn_line(self.path)
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        if record is None or not (self.path / JOURNAL).stat().st_size:
            append_event(self.path, {"event": "created", "format": FORMAT, "at": 0.0})
            record = Record(self.path)
        self.clock.add(record.elapsed)
        return record

    def write(self, kind: str, /, **fields: Any) -> None:
        now = self.clock.now()
        # A kill loses nothing that was written. Syncing is against a power cut, and takes longer than a fitted trial.
        sync = kind not in _FREQUENT or now - self._synced_at > _SYNC_SECONDS
        self._synced_at = now if sync else self._synced_at
        event = append_event(self.path, {"event": kind, "at": round(now, 3), **fields}, sync)
        self.record.apply(event)
        self._observer(self.record, event)

    def report_progress(self, progress: TrainingProgress) -> None:
        """Reaches the observer, but not the journal."""
        self._observer(self.record, {"event": "progress", **vars(progress)})

    def say(self, text: str) -> None:
        self.write("notice", text=text)

    def decide(self, name: str, decide: Callable[[], Any]) -> Any:
        """Decide once: a resumed run gets the recorded answer."""
        if name not in self.record.decisions:
            self.write("decision", name=name, value=decide())
        return self.record.decisions[name]

    def remove_cache_if_finished(self) -> None:
        """It holds the user's examples, which a finished run must not."""
        if self.record.finished and (self.path / CACHE).exists():
            with writing(self.path / CACHE):
                _remove(self.path / CACHE)

    def close(self, *, discard_if_new: bool = False) -> None:
        self._lock.release()
        if discard_if_new and self._made:
            _remove(self.path)
            with suppress(OSError):  # another run may have moved in beside it
                for parent in self._made[1:]:
                    parent.rmdir()


def _remove(folder: Path) -> None:
    if os.name == "nt":  # Windows deletes no open file
        close_files_under(folder)
    shutil.rmtree(folder)


def trial_file(trial: int) -> str:
    return f"trial-{trial}.keras"


def is_running(path: Path) -> bool:
    if not (path / _LOCK).exists():
        return False
    try:
        with FileLock(path / _LOCK, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # read-only, so nothing runs in it
        return False


def _foreign_files(path: Path) -> bool:
    return any(entry.name != _LOCK for entry in path.iterdir())
