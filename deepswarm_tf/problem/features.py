"""The named parts of a model's input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.columns import Column

_KINDS = {
    "numbers": "number",
    "dates": "date",
    "categories": "category",
    "text": "text",
    "files": "file",
    "crosses": "cross",
}


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str  # a column's, or else that of the whole input
    places: range  # along the input's last axis
    amounts: Sequence[int] = ()  # those of its places that hold neither a flag, a wave nor a rank
    ranked: int = 0  # if any levels have a rank, it is in the last place
    columns: tuple[str, ...] = ()  # of a cross, which has no name


def features_of(codec: Codec) -> tuple[Feature, ...]:
    """A table has one for each column. Images, signals and arrays have one in all."""
    if codec.table is None or codec.kind != "flat":
        return (Feature("inputs", codec.kind, range(codec.shape[-1]), range(codec.shape[-1])),)
    code = codec.table
    crosses = zip(code.crosses, code.cross_places, strict=True)
    return (
        *map(_feature, code.columns, code.places),
        *(
            Feature("", "cross", places, places, columns=tuple(name for name, _ in cross.sides))
            for cross, places in crosses
        ),
    )


def _feature(column: Column, places: range) -> Feature:
    if column.text:
        return Feature(column.name, "text", places, places)
    if column.file:
        return Feature(column.name, "file", places, places[1:])
    own = () if column.kind == "category" else places[:1]
    if not column.lookup:
        return Feature(column.name, column.kind, places, own)
    return Feature(column.name, column.kind, places, (*own, *places[-column.lookup.width : -1]), column.lookup.ranked)


def places_of(features: Sequence[Feature], names: str) -> list[range]:
    """Where the columns or kinds in such as `age+categories` lie, with neighbours joined."""
    wanted, runs = {names, *names.split("+")}, list[range]()
    kinds = {_KINDS.get(name) for name in wanted}
    for places in (each.places for each in features if each.name in wanted or each.kind in kinds):
        runs += [range(runs.pop().start, places.stop) if runs and runs[-1].stop == places.start else places]
    return runs


def check_names(key: str, options: Iterable[str], features: Sequence[Feature]) -> None:
    known = dict.fromkeys([*_KINDS, *(feature.name for feature in features if feature.name)])
    for name in (name for option in options if option not in known for name in option.split("+")):
        if name not in known:
            raise SettingsError(
                f"{key}: '{name}' is not a column that is learnt from. {suggest(name, list(known)[:60])}"
            )
