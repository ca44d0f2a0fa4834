"""What every strategy promises."""

import json
import subprocess
import sys
from random import Random

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from strategies.toy_spaces import Chains, fitness_of, layers_of, run, strategy_for

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.strategies import Pace, Proposal, Strategy, check_strategy, walks


class AlwaysTheSame(Strategy):
    def draw(self, rng):
        return self.space.walk(lambda choice: choice.options[0], self.space.max_depth)


PAPER_COLONY = {"guided": False, "depth": "progressive", "pheromone": {"deposit": "score"}}
STRATEGIES = {
    "random": {"strategy": "random"},
    "guided colony": {"strategy": "aco"},
    "paper's colony": {"strategy": "aco", "aco": PAPER_COLONY},
    "greedy colony": {"strategy": "aco", "aco": PAPER_COLONY | {"greediness": 1}},
    "guided GA": {"strategy": "ga", "ga": {"population": 4}},
    "paper's GA": {"strategy": "ga", "ga": {"population": 4, "guided": False}},
}
PARTIAL_GA = {"strategy": "ga", "ga": {"guided": False}, "partial": {"schedule": "linear"}}
every_strategy = pytest.mark.parametrize("settings", STRATEGIES.values(), ids=STRATEGIES)


def keys(proposals):
    return [proposal.candidate.key for proposal in proposals]


@every_strategy
def test_the_seed_decides_the_search(settings):
    first, again, other = (keys(run(strategy_for(seed=seed, **settings), 10)) for seed in (0, 0, 1))
    assert first == again != other


@every_strategy
def test_a_finite_space_is_tried_exactly_once_and_then_ends(settings):
    strategy = strategy_for(Chains(max_depth=3, max_pools=1), **settings)
    proposals = run(strategy, 1000)
    assert len(proposals) == len(set(keys(proposals))) == 4 + 15 + 54
    assert [proposal.number for proposal in proposals] == list(range(73))
    assert strategy.ending == "every candidate in the space has been tried"


@every_strategy
@pytest.mark.parametrize("result", [None, float("nan"), -3.0])
def test_failures_and_negative_ties_do_not_stop_it(settings, result):
    assert len(set(keys(run(strategy_for(**settings), 12, lambda _: result)))) == 12


@every_strategy
def test_nobody_waits_for_results(settings):
    strategy = strategy_for(**settings)
    assert len(set(keys(strategy.ask() for _ in range(20)))) == 20


@pytest.mark.parametrize("settings", [*STRATEGIES.values(), PARTIAL_GA], ids=[*STRATEGIES, "partial GA"])
@hypothesis_settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), workers=st.integers(1, 6))
def test_replay_through_json_restores_the_state(settings, seed, workers):
    rng, pace = Random(seed), Pace(0.1, 24, log_prior=lambda candidate: -len(candidate.choices) / 10)
    original, replayed = strategy_for(seed=seed, **settings), strategy_for(seed=seed, **settings)
    pending = [original.introduce(original.space.candidate([8, 8, 0]))]
    replayed.accept(pending[0])
    for _ in range(18):
        pending.append(original.ask(pace))
        replayed.accept(Proposal.from_plain(json.loads(json.dumps(pending[-1].to_plain()))))
        if len(pending) >= workers:
            done = pending.pop(rng.randrange(len(pending)))
            fitness = None if rng.random() < 0.2 else fitness_of(done.candidate)
            original.tell(done, fitness)
            replayed.tell(done, fitness)
    assert json.loads(json.dumps(replayed.snapshot())) == original.snapshot()
    assert run(replayed, 3, pace=pace) == run(original, 3, pace=pace)


@every_strategy
def test_the_unaffordable_come_last_and_by_log_prior(settings):
    def cost(candidate):
        return sum(layers_of(candidate))

    pace = Pace(log_prior=lambda candidate: -cost(candidate), affordable=lambda candidate: cost(candidate) <= 8)
    strategy = strategy_for(Chains(max_depth=1), **settings)
    tried = keys(run(strategy, 10, pace=pace))
    assert sorted(tried[:2]) == ["0", "8"]
    assert tried[2:] == ["16", "32"]


@every_strategy
def test_an_introduced_candidate_is_not_proposed_again(settings):
    strategy = strategy_for(Chains(max_depth=1), **settings)
    outsider = strategy.space.candidate([16])
    strategy.tell(strategy.introduce(outsider), 1.0)
    assert sorted(keys(run(strategy, 10))) == ["0", "32", "8"]
    with pytest.raises(ValueError, match="proposed already"):
        strategy.introduce(outsider)


@every_strategy
def test_a_huge_space_with_nothing_buildable_ends(settings, monkeypatch):
    monkeypatch.setattr(walks, "DEAD_WALK_LIMIT", 50)
    strategy = strategy_for(Chains(max_depth=20, max_pools=-1), **settings)
    assert strategy.ask() is None
    assert "nothing that can be built" in strategy.ending


def test_misuse_is_named():
    strategy = strategy_for(strategy="random")
    (proposal,) = run(strategy, 1)
    with pytest.raises(ValueError, match="not pending"):
        strategy.tell(proposal, 1.0)
    with pytest.raises(ValueError, match="replay them in order"):
        strategy.accept(proposal)


def test_a_strategy_of_one_method_keeps_the_contract():
    tried = keys(run(strategy_for(Chains(max_depth=2), strategy=f"{__name__}:AlwaysTheSame"), 100))
    assert tried[0] == "8-8"
    assert len(tried) == len(set(tried)) == 20


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("randon", "Did you mean 'random'"),
        (".relative:Thing", "module:Class"),
        ("no_such_module:Thing", "cannot be imported"),
        ("json:JSONDecoder", "not a subclass"),
        ("deepswarm_tf.strategies:Colonie", "Did you mean 'Colony'"),
    ],
)
def test_a_bad_strategy_name_gets_a_remedy(name, message):
    with pytest.raises(SettingsError, match=message):
        check_strategy(name)


def test_importing_strategies_loads_nothing_slow():
    code = "import sys, deepswarm_tf.strategies; print({'keras', 'tensorflow', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
