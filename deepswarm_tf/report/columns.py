"""Which of a table's columns mattered to the delivered model."""

from dataclasses import dataclass

from deepswarm_tf.storage.importance import Importance, load_importance
from deepswarm_tf.storage.record import Record

_MOST_SHOWN = 15


@dataclass(frozen=True)
class Columns:
    shown: list[Importance]
    smaller: int  # those that mattered, but less
    unclear: list[str]  # those whose interval reaches down to no effect
    rows: int


def columns(record: Record) -> Columns | None:
    listed = load_importance(record.folder) if record.delivered else []
    clear = [each for each in listed if each.low > 0 and each.increase > 0]
    if not clear:
        return None
    unclear = [each.column for each in listed if each not in clear]
    return Columns(clear[:_MOST_SHOWN], len(clear[_MOST_SHOWN:]), unclear, listed[0].rows)
