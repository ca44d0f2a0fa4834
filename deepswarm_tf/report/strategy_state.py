"""What a built-in strategy had learnt, restored from the record at any moment of a run."""

from collections.abc import Mapping
from typing import Any, cast

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Space
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.replay import replay
from deepswarm_tf.strategies import Strategy


def replayed_snapshot(record: Record, kind: type[Strategy]) -> dict[str, Any]:
    # Only proposing needs the space, and building it could need the user's own node types.
    settings = SearchSettings.model_validate(record.settings)
    strategy = kind(cast(Space, None), settings, minimise=not record.data["maximise"])
    replay(record, strategy)
    return strategy.snapshot()


def node_names(record: Record) -> list[str]:
    """In the order of the settings."""
    return list(record.session["settings"]["Nodes"])


def first_node(record: Record) -> str:
    return next(name for name, node in record.session["settings"]["Nodes"].items() if node["type"] == "Input")


def route(record: Record, choices: Mapping[str, Any]) -> list[str]:
    """The nodes that a walk visited, from the input on."""
    nodes = [first_node(record)]
    while following := choices.get(f"{len(nodes) - 1}:{nodes[-1]}"):
        nodes.append(following)
    return nodes
