"""The colony's equations, on cases small enough to work out on paper."""

from collections import Counter
from random import Random

import pytest
from strategies.toy_spaces import Chains, layers_of, run, strategy_for

from deepswarm_tf.settings.schema import ColonySettings, PheromoneSettings
from deepswarm_tf.space.choices import Choice
from deepswarm_tf.strategies import Pace
from deepswarm_tf.strategies.pheromone import Pheromone, choice_rule


def colony(space=None, minimise=False, **aco):
    paper = {"guided": False, "depth": "progressive", "pheromone": {"deposit": "score"}}
    return strategy_for(space, minimise, aco=paper | aco)


def report(strategy, layers, fitness):
    strategy.tell(strategy.introduce(strategy.space.candidate(layers)), fitness)


def test_both_updates():
    strategy = colony(ant_count=2)
    level = strategy.pheromone.level
    report(strategy, [8], 0.8)
    assert level("1:width", 8) == pytest.approx(0.1)
    report(strategy, [16], 0.5)
    assert level("1:width", 8) == pytest.approx(0.9 * 0.1 + 0.1 * 0.8)
    assert level("1:width", 16) == level("1:width", 32) == pytest.approx(0.09)
    assert level("2:width", 8) == 0.1, "not in the graph yet"

    report(strategy, [8, 8], 0.6)
    assert level("1:width", 8) == pytest.approx(0.9 * 0.17 + 0.1 * 0.1)
    report(strategy, [16, 16], None)
    assert level("1:width", 8) == pytest.approx(0.9 * 0.163 + 0.1 * 0.8), "the best so far, not of the round"
    assert level("1:width", 16) == pytest.approx(0.9 * 0.091)
    assert level("1:width", 32) == pytest.approx(0.081)
    assert level("2:width", 32) == pytest.approx(0.09)
    assert strategy.snapshot()["best"] == {"1:next": "conv", "1:width": 8}
    assert strategy.snapshot()["pheromone"]["1:width"] == pytest.approx({"8": 0.2267, "16": 0.0819})


def test_a_loss_deposits_a_tenth_of_its_inverse():
    strategy = colony(minimise=True, ant_count=1)
    report(strategy, [8], -0.25)
    assert strategy.pheromone.level("1:width", 8) == pytest.approx(0.09 + 0.1 * 0.4)


def test_rank_deposits_ignore_the_scale_and_sign_of_fitness():
    strategy = colony(ant_count=2, pheromone={"deposit": "rank"})
    report(strategy, [8], -900.0)
    report(strategy, [16], -5.0)
    levels = [strategy.pheromone.level(*edge) for edge in (("1:width", 16), ("1:width", 8), ("1:next", "conv"))]
    assert levels == pytest.approx([0.09 + 0.04, 0.09 + 0.03, 0.09 + 0.07])


def test_pheromone_stays_positive():
    pheromone = Pheromone(PheromoneSettings(evaporation=0.99))
    pheromone.local_update({"key": "a"})
    for _ in range(500):
        pheromone.global_update({})
    assert pheromone.level("key", "a") > 0 < pheromone.level("key", "b")


@pytest.mark.parametrize(
    ("greediness", "beta", "shares"),
    [
        (0, 1, (2 / 6, 1 / 6, 3 / 6)),
        (0, 2, (2 / 12, 1 / 12, 9 / 12)),
        (1, 0, (1, 0, 0)),
        (0.5, 1, (1 / 6, 1 / 12, 3 / 4)),
    ],
)
def test_choice_rule(greediness, beta, shares):
    pheromone = Pheromone(PheromoneSettings())
    pheromone.local_update({"key": "a"})
    pheromone.global_update({("key", "a"): 0.9})  # τ = 0.18, 0.09, 0.09
    choose = choice_rule(pheromone, ColonySettings(greediness=greediness, beta=beta), Random(0))
    counts = Counter(choose(Choice("key", ("a", "b", "c"), (1.0, 1.0, 3.0))) for _ in range(5000))
    assert [counts[option] / 5000 for option in "abc"] == pytest.approx(shares, abs=0.02)


def test_a_greedy_ant_breaks_ties_at_random():
    choose = choice_rule(Pheromone(PheromoneSettings()), ColonySettings(greediness=1), Random(0))
    assert {choose(Choice("key", ("a", "b", "c"), (2.0, 1.0, 2.0))) for _ in range(50)} == {"a", "c"}


def test_repeated_walks_are_ants_of_their_round():
    strategy = colony(ant_count=8, rounds=3, greediness=0.8)
    proposals = run(strategy, 100)
    assert strategy.ending == "all 3 rounds are done"
    ants = 0
    for proposal in proposals:
        ants += len(proposal.notes.get("repeats", ()))
        assert proposal.group == ants // 8 == proposal.notes["depth"] - 1
        assert len(layers_of(proposal.candidate)) <= proposal.notes["depth"]
        ants += 1
    assert len(proposals) < ants <= 24


def test_depth_grows_when_it_has_nothing_new():
    proposals = run(strategy_for(aco={"ant_count": 100, "depth": "progressive"}), 5)
    assert [proposal.notes["depth"] for proposal in proposals] == [1, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("mode", "pace", "depth"),
    [
        ("paced", Pace(0.0, 100), 4),
        ("paced", Pace(1 / 6, 100), 7),
        ("paced", Pace(0.34, 100), 10),
        ("paced", Pace(0.0, 12), 10),
        ("progressive", Pace(0.9, 5), 1),
        ("full", Pace(), 10),
    ],
)
def test_depth_follows_the_budget(mode, pace, depth):
    assert colony(Chains(max_depth=10), depth=mode).ask(pace).notes["depth"] == depth


def test_schedule_runs_from_the_first_round_to_the_last():
    strategy = strategy_for(aco={"ant_count": 2, "rounds": 3})
    positions = []
    while not strategy.ending:
        positions.append(strategy.schedule)
        run(strategy, 1)
    assert positions[:6] == [0, 0, 0.5, 0.5, 1, 1]
    assert strategy_for().schedule is None
