"""Trainings until a strategy tries a top 0.2% network of NAS-Bench-Macro.

python -m benchmarks.strategies --table nas-bench-macro_cifar10.json
"""

import argparse
import math
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.records import RESULTS, measured, quartiles
from benchmarks.tuner_problems import Macro, tpe_trainings_to_top
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate, Choice, Chooser, Mutation
from deepswarm_tf.strategies import Pace, Proposal, make_strategy

LIMIT = 150  # trainings, except for random search, which costs nothing to run to the end
EXPECTED = 50
PAPER_COLONY = {"guided": False, "depth": "progressive", "pheromone": {"deposit": "score"}}
ROWS: dict[str, dict[str, Any]] = {
    "random": {"strategy": "random", "limit": 3**8},
    "paper's colony": {"aco": PAPER_COLONY},
    "paper's GA": {"strategy": "ga", "ga": {"guided": False}},
    "guided colony": {},
    "guided GA": {"strategy": "ga"},
    "guided colony, knowing cost": {"cost": True},
    "guided GA, knowing cost": {"strategy": "ga", "cost": True},
    "guided colony, knowing cost, 16 pending": {"cost": True, "workers": 16},
    "guided GA, knowing cost, 16 pending": {"strategy": "ga", "cost": True, "workers": 16},
    "guided colony, 16 pending": {"workers": 16},
    "guided GA, 16 pending": {"strategy": "ga", "workers": 16},
}


class MacroSpace:
    """With `cost`, candidates have the traits that a layer space gives: multiply-adds and parameters."""

    max_depth = 1
    CHOICES = tuple(Choice(f"layer {at}", ("0", "1", "2"), (1.0,) * 3) for at in range(Macro.LAYERS))

    def __init__(self, macro: Macro, cost: bool) -> None:
        self._rows, self._traits = macro.rows, ("flops", "params") if cost else ()

    def walk(self, choose: Chooser, depth: int) -> Candidate:
        return self._candidate("".join(choose(choice) for choice in self.CHOICES))

    def cross(self, mother: Candidate, father: Candidate, rng: Random) -> Candidate:
        cut = rng.randrange(1, Macro.LAYERS)
        return self._candidate(mother.key[:cut] + father.key[cut:])

    def mutate(self, parent: Candidate, mutation: Mutation, rng: Random) -> Candidate:
        at = rng.randrange(Macro.LAYERS)
        return self._candidate(parent.key[:at] + rng.choice("012".replace(parent.key[at], "")) + parent.key[at + 1 :])

    def _candidate(self, network: str) -> Candidate:
        choices = {choice.key: block for choice, block in zip(self.CHOICES, network, strict=True)}
        return Candidate(network, choices, {name: math.log2(self._rows[network][name]) for name in self._traits})


def trainings_to_top(
    macro: Macro, seed: int, cost: bool = False, workers: int = 1, limit: int = LIMIT, **settings: Any
) -> float:
    """Counts trainings begun. With several workers, each takes a random time."""
    strategy = make_strategy(MacroSpace(macro, cost), SearchSettings(seed=seed, **settings))
    noise, now = Random(seed), 0.0
    running: dict[float, Proposal] = {}
    while strategy.proposed < limit and (proposal := strategy.ask(Pace(expected=EXPECTED))):
        if macro.is_top(proposal.candidate.key):
            return strategy.proposed
        running[now + noise.uniform(0.5, 1.5)] = proposal
        if len(running) == workers:
            now = min(running)
            done = running.pop(now)
            strategy.tell(done, macro.accuracy(done.candidate.key, noise) / 100)
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="measure the rows whose names contain this")
    parser.add_argument("--results", type=Path, default=RESULTS / "strategies.json", help="TPE's are reused from it")
    options = parser.parse_args()
    macro, seeds = Macro(options.table), range(options.first_seed, options.first_seed + options.seeds)
    runs = {row: partial(trainings_to_top, macro, **arguments) for row, arguments in ROWS.items()}
    runs["Optuna TPE"] = partial(tpe_trainings_to_top, macro, limit=LIMIT)
    with threadpool_limits(1):
        for row, run in runs.items():
            if options.only in row:
                counts = measured(options.results, row, run, seeds, again=row in ROWS)
                print(f"{row:42} {quartiles(counts)}", flush=True)


if __name__ == "__main__":
    main()
