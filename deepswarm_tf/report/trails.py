"""What the ants have learnt: the pheromone between nodes at each depth, and on the best tour's attributes."""

from dataclasses import dataclass
from typing import NamedTuple

from deepswarm_tf.report.diagrams import Graph, Link, Spot, Vertex, spread
from deepswarm_tf.report.strategy_state import node_names, replayed_snapshot, route
from deepswarm_tf.storage.record import Record
from deepswarm_tf.strategies import Colony

_Levels = dict[str, dict[str, float]]
_Place = tuple[int, str]  # depth and node


class Decision(NamedTuple):
    depth: int
    node: str
    attribute: str  # empty for the step to the next node
    taken: str
    levels: dict[str, float]


@dataclass(frozen=True)
class Trails:
    graph: Graph
    best_trial: int | None
    decisions: list[Decision]


def trails(record: Record) -> Trails | None:
    if record.settings.get("strategy") != "aco" or not record.trials:
        return None
    snapshot = replayed_snapshot(record, Colony)
    pheromone, best = snapshot["pheromone"], snapshot["best"]
    tour = route(record, best) if best else []
    decisions = []
    for key, taken in best.items():
        depth, _, subject = key.partition(":")
        node = tour[int(depth)]
        decisions.append(Decision(int(depth), node, subject[len(node) + 1 :], str(taken), pheromone[key]))
    proposals = (event for event in record.strategy_events if event["event"] == "proposal")
    best_trial = next((each["trial"] for each in proposals if each["proposal"]["choices"] == best), None)
    return Trails(_graph(node_names(record), pheromone, tour), best_trial, decisions)


def _graph(nodes: list[str], pheromone: _Levels, tour: list[str]) -> Graph:
    steps: dict[tuple[_Place, _Place], float] = {}
    for key, levels in pheromone.items():
        number, _, node = key.partition(":")
        if node in nodes:  # the other keys are attributes
            steps |= {((int(number), node), (int(number) + 1, to)): level for to, level in levels.items()}
    visited, marked = {place for step in steps for place in step}, set(enumerate(tour))
    rows = sorted({node for _, node in visited}, key=nodes.index)
    depths, strongest = 1 + max(depth for depth, _ in visited), max(steps.values())
    spots = {(depth, node): Spot(spread(depth, depths), rows.index(node)) for depth, node in sorted(visited)}
    links = [
        Link(
            spots[start], spots[end], f"{start[1]} to {end[1]}: {level:.3g}", level / strongest, {start, end} <= marked
        )
        for (start, end), level in steps.items()
    ]
    return Graph(
        "Pheromone between nodes, by depth",
        rows,
        [(spread(depth, depths), str(depth)) for depth in range(depths)],
        [Vertex(spot, f"{node} at depth {depth}", (depth, node) in marked) for (depth, node), spot in spots.items()],
        sorted(links, key=lambda link: (link.is_marked, link.weight)),
    )
