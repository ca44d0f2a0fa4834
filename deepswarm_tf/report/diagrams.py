"""Pictures without axes: a shaded table, and a graph laid out in rows."""

from dataclasses import dataclass
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    shade: float  # from 0 to 1
    is_mistake: bool = False


@dataclass(frozen=True)
class Heatmap:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


class Spot(NamedTuple):
    x: float  # a percentage of the width
    row: int


class Vertex(NamedTuple):
    spot: Spot
    note: str
    is_marked: bool
    text: str = ""


class Link(NamedTuple):
    start: Spot
    end: Spot
    note: str = ""
    weight: float = 0.15  # from 0 to 1
    is_marked: bool = False


@dataclass(frozen=True)
class Graph:
    title: str
    rows: list[str]
    columns: list[tuple[float, str]]
    vertices: list[Vertex]
    links: list[Link]


def spread(index: int, count: int) -> float:
    """The middle of one of `count` equal parts of the width."""
    return round(100 * (index + 0.5) / count, 2)
