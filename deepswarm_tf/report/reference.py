"""The tables of docs/settings.md, made from the schema and the node types."""

import json
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel

from deepswarm_tf.settings.schema import SearchSettings, Section
from deepswarm_tf.space import node_types
from deepswarm_tf.space.grammar import attributes_of


def reference() -> str:
    keys = [
        "## Keys under `DeepSwarm`",
        "",
        "| Key | Default | Meaning |",
        "| --- | --- | --- |",
        *_keys(SearchSettings),
    ]
    types = ["## Node types", "", "| Type | Attributes, with defaults | What it is |", "| --- | --- | --- |", *_types()]
    return "\n".join([*keys, "", *types])


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if not isinstance(field.default, BaseModel):
            default = "" if field.default is None else f"`{json.dumps(field.default).strip(chr(34))}`"
            yield f"| `{prefix}{name}` | {default} | {field.description} |"
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                yield from _keys(inner, f"{prefix}{name}.")


def _types() -> Iterator[str]:
    for function in dict.fromkeys(node_types.NODE_TYPES.values()):
        if function.__module__ == node_types.__name__:
            names = ", ".join(f"`{name}`" for name, each in node_types.NODE_TYPES.items() if each is function)
            attributes = (
                f"`{name}`" + ("" if each.default in (None, each.empty) else f" ({each.default})")
                for name, each in attributes_of(function).items()
            )
            yield f"| {names} | {', '.join(attributes)} | {' '.join((function.__doc__ or '').split())} |"


if __name__ == "__main__":
    print(reference())
