from collections import Counter

import pytest
from strategies.toy_spaces import Chains, layers_of, run, strategy_for

from deepswarm_tf.strategies import Pace


def genetic(space=None, partial="flat", **ga):
    return strategy_for(space, strategy="ga", ga={"guided": False} | ga, partial={"schedule": partial})


def with_founders(fitnesses, **ga):
    """A first generation of long, distinct genomes, so that most offspring are new."""
    strategy = genetic(Chains(max_depth=60, max_pools=60), population=len(fitnesses), **ga)
    founders = [strategy.space.candidate([width] * 20) for width in (8, 16, 32)]
    for founder, fitness in zip(founders, fitnesses, strict=True):
        strategy.tell(strategy.introduce(founder), fitness)
    return strategy, [founder.key for founder in founders]


def test_generations_have_the_set_size_and_number():
    strategy = genetic(population=6, generations=4)
    proposals = run(strategy, 100)
    assert strategy.ending == "all 4 generations are done"
    assert [len(members) for members in strategy.snapshot()["generations"]] == [6] * 4
    assert len(proposals) < 24, "a genome seen before takes its cached score"
    assert strategy.schedule == 1


def test_the_first_generation_keeps_to_its_depths():
    proposals = run(genetic(population=10, first_depth=(2, 2)), 5)
    assert max(len(layers_of(proposal.candidate)) for proposal in proposals) == 2


def test_a_tournament_is_won_by_the_fitter_of_two_distinct_individuals():
    strategy, (weak, middling, strong) = with_founders([-3.0, -2.0, -1.0], crossover=0, mutation=1)
    mothers = Counter(strategy.ask().notes["parents"][0] for _ in range(60))
    assert mothers[weak] == 0
    assert mothers[strong] > mothers[middling] > 0


def test_a_failed_genome_never_breeds():
    strategy, (failed, *_) = with_founders([None, -2.0, -1.0], tournament=1)
    assert all(failed not in strategy.ask().notes["parents"] for _ in range(30))


def test_operators_follow_their_settings():
    only_pools = {"insert": 0, "insert_pool": 1, "remove": 0, "alter": 0}
    strategy, _ = with_founders([1.0, 2.0, 3.0], crossover=1, mutation=1, mutations=only_pools)
    for proposal in (strategy.ask() for _ in range(10)):
        assert proposal.notes["operators"] == ["crossover", "insert_pool"]
        assert len(proposal.notes["parents"]) == 2
        assert layers_of(proposal.candidate).count(0) == 1


@pytest.mark.parametrize("elites", [0, 1])
def test_the_old_best_outlives_a_worse_generation_only_as_an_elite(elites):
    strategy, (*_, best) = with_founders([1.0, 2.0, 3.0], crossover=0, mutation=1, tournament=3, elites=elites)
    assert [proposal.group for proposal in run(strategy, 3, lambda _: 0.0)] == [1, 1, 1]
    assert (strategy.ask().notes["parents"] == [best]) == bool(elites)


@pytest.mark.parametrize(("expected", "population"), [(None, 20), (15, 4), (60, 10), (5000, 20)])
def test_the_population_fits_the_budget(expected, population):
    assert genetic().ask(Pace(expected=expected)).notes["population"] == population


@pytest.mark.parametrize("guided", [False, True])
def test_partial_training_continues_known_genomes_and_still_ends(guided):
    strategy = genetic(Chains(max_depth=2), "linear", population=4, guided=guided)
    proposals = run(strategy, 1000)
    assert strategy.ending == "every candidate in the space has been tried"
    assert len({proposal.candidate.key for proposal in proposals}) == 20 < len(proposals)
    assert len({(proposal.group, proposal.candidate.key) for proposal in proposals}) == len(proposals)
    assert ["elite"] in [proposal.notes["operators"] for proposal in proposals]


def test_a_genome_is_not_continued_while_it_is_pending():
    strategy, (*_, best) = with_founders([1.0, 2.0, 3.0], partial="linear")
    pending = [strategy.ask().candidate.key for _ in range(20)]
    assert pending[0] == best
    assert len(set(pending)) == 20
