"""The append-only record of a run: one JSON event a line."""

import json
import os
from pathlib import Path
from typing import Any

from deepswarm_tf.atomic import writing
from deepswarm_tf.errors import RunFolderError

FORMAT = 3
JOURNAL = "journal.jsonl"
Event = dict[str, Any]


def read_events(folder: Path) -> list[Event]:
    """Every whole line. A last line without its newline was torn by a kill, and does not count."""
    path = folder / JOURNAL
    if not path.is_file():
        raise RunFolderError(
            f"{folder} is not a run folder: it has no {JOURNAL}. Give the folder that a search printed."
        )
    events = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            events.append(json.loads(line))
        except ValueError:
            raise RunFolderError(
                f"Line {number} of {path} is damaged. Restore the file from a copy, or delete the lines from "
                f"{number} on to go back to that point. best.keras does not depend on it."
            ) from None
        if number == 1 and events[0].get("format", 0) > FORMAT:
            raise RunFolderError(
                f"{folder} has format {events[0]['format']}, and this version of deepswarm_tf reads up to "
                f"{FORMAT}. Upgrade deepswarm_tf."
            )
    return events


def cut_torn_line(folder: Path) -> None:
    path = folder / JOURNAL
    with writing(path), path.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)


def append_event(folder: Path, event: Event, sync: bool = True) -> Event:
    """Returns the event as a later reader will see it, so that a live run and its replay cannot differ."""
    line = json.dumps(event, separators=(",", ":"))
    path = folder / JOURNAL
    with writing(path), path.open("ab") as file:
        file.write(line.encode() + b"\n")
        if sync:
            file.flush()
            os.fsync(file.fileno())
    return json.loads(line)
