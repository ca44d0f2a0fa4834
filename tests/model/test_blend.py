from dataclasses import replace

import numpy as np
import pytest

from deepswarm_tf.model.blend import Entry, choose_blend, smooth_loss
from deepswarm_tf.problem.metrics import choose_metric
from deepswarm_tf.space.cost import Cost, Limits

TRUTH = np.random.default_rng(0).normal(size=(400, 1))
RMSE = choose_metric("rmse", "regression")
LOSS = smooth_loss(TRUTH, "regression", RMSE)


def noisy(spreads, seed=1):
    rng = np.random.default_rng(seed)
    return [
        Entry(at, TRUTH + spread * rng.normal(size=(1, 400, 1)), Cost(100, 100)) for at, spread in enumerate(spreads)
    ]


def test_independent_errors_are_averaged_and_poor_models_left_out():
    blend = choose_blend(noisy([1, 1, 1, 5]), LOSS, Limits().admits, None)
    assert blend.shares.keys() == {0, 1, 2} and sum(blend.shares.values()) == pytest.approx(1)


def test_a_copy_is_not_worth_its_size():
    first = noisy([1])[0]
    assert choose_blend([first, Entry(1, first.logits + 1e-4, first.cost)], LOSS, Limits().admits, None).shares in (
        {0: 1},
        {1: 1},
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_blend_keeps_to_the_limits_and_is_no_worse_than_its_best_member(seed):
    entries = noisy(np.random.default_rng(seed).uniform(0.8, 1.5, 10), seed)
    shares = choose_blend(entries, LOSS, Limits(parameters=350).admits, None).shares
    blended = sum(share * entries[at].logits[0] for at, share in shares.items())
    assert len(shares) == 3 and RMSE.score(TRUTH, blended) < min(RMSE.score(TRUTH, each.logits[0]) for each in entries)


def test_what_has_no_weights_left_is_not_delivered():
    best, other = noisy([0.1, 1])
    assert choose_blend(
        [Entry(0, best.logits, best.cost, has_weights=False), other], LOSS, Limits().admits, 1
    ).shares == {1: 1}


@pytest.mark.parametrize(("models", "checks"), [(300, 1), (1, 300)])
def test_the_luckiest_of_many_guesses_is_not_believed(models, checks):
    rng, own, corrected = np.random.default_rng(0), [], []
    accuracy, labels = choose_metric("accuracy", "classification"), np.arange(200) % 2
    for _ in range(10):
        guesses = 0.3 * rng.normal(size=(models, checks, 200, 2))
        luck = (guesses.argmax(axis=3) == labels).mean(axis=2)
        entries = [Entry(at, each[np.argsort(-luck[at])], Cost(1, 1)) for at, each in enumerate(guesses)]
        blend = choose_blend(entries, smooth_loss(labels, "classification", accuracy), Limits().admits, None)
        own.append(accuracy.score(labels, sum(share * entries[at].logits[0] for at, share in blend.shares.items())))
        corrected.append(own[-1] if blend.cross_fitted is None else accuracy.score(labels, blend.cross_fitted))
    assert np.mean(own) > 0.58 and np.mean(corrected) == pytest.approx(0.5, abs=0.03)


def test_two_kinds_get_half_each_unless_one_is_far_behind_or_there_is_no_room():
    def shares(spread, limits):
        fitted, bagged, short = noisy([1, spread, 1])
        entries = [replace(fitted, half="fitted"), replace(bagged, half="bagged"), short]
        return choose_blend(entries, LOSS, limits.admits, None).shares

    assert shares(1.05, Limits()) == {0: 0.5, 1: 0.5}
    assert shares(1.5, Limits()).keys() == {0, 2}
    assert len(shares(1.05, Limits(parameters=150))) == 1
