"""How a genetic search evolved: fitness by generation, the nodes at each position, and the winner's ancestry."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from deepswarm_tf.report.charts import Chart, Point, Series, count_axis, linear_axis, score_axis
from deepswarm_tf.report.diagrams import Cell, Graph, Heatmap, Link, Spot, Vertex, spread
from deepswarm_tf.report.strategy_state import node_names, replayed_snapshot, route
from deepswarm_tf.storage.record import Record, Trial
from deepswarm_tf.strategies import GeneticSearch

_MOST_RELATIVES = 15
_MUTATIONS = {
    "insert": "a layer inserted",
    "insert_pool": "a pooling layer inserted",
    "remove": "a layer removed",
    "alter": "a layer altered",
}


@dataclass(frozen=True)
class Ancestry:
    graph: Graph
    origins: list[tuple[Trial, str]]  # the winner first
    left_out: int


@dataclass(frozen=True)
class Evolution:
    fitness: Chart | None
    shares: list[Heatmap]
    ancestry: Ancestry | None


def evolution(record: Record) -> Evolution | None:
    if record.settings.get("strategy") != "ga" or not record.trials:
        return None
    by_key = {trial.proposal["key"]: trial for trial in record.trials.values()}
    generations = [[by_key[key] for key in keys] for keys in replayed_snapshot(record, GeneticSearch)["generations"]]
    winner = record.trials[record.best.job.trial] if record.best else None
    return Evolution(_fitness(record, generations), _shares(record, generations), _ancestry(record, winner, by_key))


def _fitness(record: Record, generations: list[list[Trial]]) -> Chart | None:
    proposals = (event["proposal"] for event in record.strategy_events if event["event"] == "proposal")
    generation_of = {proposal["number"]: proposal["group"] for proposal in proposals}
    is_penalised = record.settings["penalty"]["kind"] != "none"
    members, best, middle = [], [], []
    for index, trials in enumerate(generations):
        points = []
        for trial in trials:
            # With partial training a genome trains on later, and a generation keeps the fitness that it knew.
            # A backbone that is fitted again after its survey has no proposal.
            known = [each for each in trial.searched if generation_of.get(each.job.proposal, index) <= index]
            if known and (value := known[-1].fitness if is_penalised else known[-1].score) is not None:
                merit = value if is_penalised else record.merit(value)
                points.append((merit, Point(index + 1, value, f"Trial {trial.number}")))
        if points:
            members += [point for _, point in points]
            best.append(max(points)[1])
            middle.append(Point(index + 1, median(point.y for _, point in points)))
    if not members:
        return None
    values = [point.y for point in members]
    return Chart(
        "Fitness by generation",
        count_axis("generation", 1, len(generations)),
        linear_axis("fitness after the cost penalty", values) if is_penalised else score_axis(record, values),
        [
            Series("Members", "dot", "search", members),
            Series("Median", "line", "rest", middle),
            Series("Best", "line", "marked", best),
        ],
    )


def _shares(record: Record, generations: list[list[Trial]]) -> list[Heatmap]:
    """Of the first generation and the last full one."""
    last = len(generations) - 1
    if last > 1 and len(generations[last]) < len(generations[last - 1]):
        last -= 1
    routes = {
        index: [route(record, trial.proposal["choices"])[1:] for trial in generations[index]]
        for index in sorted({0, last})
        if generations[index]
    }
    every_route = [each for members in routes.values() for each in members]
    nodes = [name for name in node_names(record) if any(name in each for each in every_route)]
    positions = range(max(map(len, every_route), default=0))
    maps = []
    for index, members in routes.items():
        counts = Counter(place for each in members for place in enumerate(each))
        shares = {node: [counts[position, node] / len(members) for position in positions] for node in nodes}
        rows = [(node, [Cell(f"{100 * share:.0f}", share) for share in row]) for node, row in shares.items()]
        title = f"Generation {index + 1} (population {len(members)})"
        maps.append(Heatmap(title, [str(position + 1) for position in positions], rows))
    return maps


def _ancestry(record: Record, winner: Trial | None, by_key: dict[str, Trial]) -> Ancestry | None:
    if winner is None:
        return None

    def parents(trial: Trial) -> list[Trial]:
        return [by_key[key] for key in dict.fromkeys(trial.proposal["notes"]["parents"])]

    family, seen = [winner], {winner.number}
    for trial in family:  # grows as it is read, nearest relatives first
        family += [parent for parent in parents(trial) if parent.number not in seen]
        seen.update(parent.number for parent in parents(trial))
    shown = sorted(family[:_MOST_RELATIVES], key=lambda trial: trial.number)
    groups = sorted({trial.proposal["group"] for trial in shown})
    spots: dict[int, Spot] = {}
    for row, group in enumerate(groups):
        peers = [trial for trial in shown if trial.proposal["group"] == group]
        # Alternate rows stand apart, so that a link across two generations passes beside the one between.
        spots |= {trial.number: Spot(spread(place + row % 2, len(peers) + 1), row) for place, trial in enumerate(peers)}
    graph = Graph(
        f"Ancestry of trial {winner.number}",
        [f"Generation {group + 1}" for group in groups],
        [],
        [Vertex(spot, f"Trial {number}", number == winner.number, str(number)) for number, spot in spots.items()],
        [
            Link(spots[one.number], spots[trial.number])
            for trial in shown
            for one in parents(trial)
            if one.number in spots
        ],
    )
    return Ancestry(graph, [(trial, _origin(trial, parents(trial))) for trial in shown[::-1]], len(family) - len(shown))


def _origin(trial: Trial, parents: list[Trial]) -> str:
    notes, numbers = trial.proposal["notes"], [str(parent.number) for parent in parents]
    if notes.get("introduced"):
        return "a starting model"
    if "crossover" in notes["operators"]:
        start = f"{numbers[0]} crossed with {numbers[1] if len(numbers) > 1 else 'itself'}"
    else:
        start = f"a copy of {numbers[0]}" if numbers else "drawn at random"
    return ", ".join([start, *(_MUTATIONS[name] for name in notes["operators"] if name in _MUTATIONS)])
