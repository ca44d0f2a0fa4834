from random import Random
from statistics import mean

import numpy as np
import pytest
from strategies.toy_spaces import fitness_of, layers_of, run, strategy_for

from deepswarm_tf.space.choices import Candidate, Choice
from deepswarm_tf.strategies import Pace, gaussian_process, surrogate
from deepswarm_tf.strategies.gaussian_process import GaussianProcess

guided = pytest.mark.parametrize("name", ["aco", "ga"])


class Dial:
    """One ordered choice, whose options say nothing of their order."""

    max_depth = 1
    CHOICE = Choice("dial", tuple(Random(0).sample(range(1000, 1200), 200)), (1.0,) * 200, ordered=True)

    def walk(self, choose, depth):
        option = choose(self.CHOICE)
        return Candidate(str(self.CHOICE.options.index(option)), {"dial": option})


def test_ordered_options_are_searched_as_ordered():
    for seed in range(3):
        proposals = run(strategy_for(Dial(), seed=seed), 14, lambda candidate: -abs(int(candidate.key) - 137))
        assert min(abs(int(proposal.candidate.key) - 137) for proposal in proposals) <= 1


def test_pending_trials_are_kept_apart():
    strategy = strategy_for(Dial())
    for place in (0, 199):
        strategy.tell(strategy.introduce(Dial().walk(lambda choice, at=place: choice.options[at], 1)), 0.0)
    places = sorted(int(strategy.ask().candidate.key) for _ in range(3))
    assert min(np.diff(places)) > 10


@guided
def test_guidance_beats_random_search(name):
    def best(**settings):
        searches = (run(strategy_for(seed=seed, **settings), 30, pace=Pace(0.5, 30)) for seed in range(4))
        return mean(max(fitness_of(proposal.candidate) for proposal in proposals) for proposals in searches)

    assert best(strategy=name) > best(strategy="random") + 0.15


@guided
def test_log_prior_steers_from_the_first_trial_and_leaves_variety(name):
    pace = Pace(expected=8, log_prior=lambda candidate: -2.0 * abs(len(layers_of(candidate)) - 3))
    searches = [run(strategy_for(strategy=name, seed=seed), 5, pace=pace) for seed in range(4)]
    assert len({proposals[0].candidate.key for proposals in searches}) > 1
    assert mean(pace.log_prior(proposal.candidate) for proposals in searches for proposal in proposals) > -0.3


@guided
def test_a_fit_is_bounded_and_replay_fits_nothing(name, monkeypatch):
    sizes = []

    def counted(points, *arguments):
        sizes.append(len(points))
        return GaussianProcess(points, *arguments)

    monkeypatch.setattr(surrogate, "GaussianProcess", counted)
    strategy = strategy_for(strategy=name)
    for proposal in run(strategy_for(strategy="random"), 400):
        strategy.tell(strategy.introduce(proposal.candidate), fitness_of(proposal.candidate))
    assert sizes == []
    strategy.ask()
    assert len(sizes) == 1 and sizes[0] < 150


def test_the_likelihood_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_STEPS", 0)
    rng = np.random.default_rng(0)
    targets = rng.normal(size=12)
    process = GaussianProcess(rng.normal(size=(12, 4)), targets, np.array([0, 0, 1, 2]), np.ones(3))

    def likelihood(logs):
        process._set(logs)
        process._condition()
        return (np.linalg.slogdet(process._precision)[1] - targets @ process._coefficients) / 2

    logs = rng.normal(-1, 0.5, size=6)
    numeric = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-5 for step in np.eye(6) * 1e-5]
    process._set(logs)
    assert process._likelihood_gradient() == pytest.approx(numeric, abs=1e-5)
