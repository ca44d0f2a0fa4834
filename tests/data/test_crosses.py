"""Target means of two or three columns together."""

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.cross_fitting import CrossFitter
from deepswarm_tf.problem.fit_crosses import find_crosses
from deepswarm_tf.problem.standard_targets import Targets
from deepswarm_tf.sources.cells import Table

pytestmark = pytest.mark.filterwarnings("ignore::deepswarm_tf.errors.DataWarning")

EFFECTS = np.random.default_rng(0).normal(size=(2, 12, 12))
EFFECTS -= EFFECTS.mean(axis=1, keepdims=True)
EFFECTS -= EFFECTS.mean(axis=2, keepdims=True)


def table(rows, seed):
    """No column says anything by itself."""
    rng = np.random.default_rng(seed)
    (day, month), (north, east) = rng.integers(0, 12, (2, rows)), rng.uniform(0, 12, (2, rows))
    y = EFFECTS[0, day, month] + EFFECTS[1, north.astype(int) // 2, east.astype(int) // 2] + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"shop": day, "kind": [f"m{each}" for each in month], "north": north, "east": east, "y": y})


def crossed(problem, part):
    return part.inputs(np.arange(len(part)))[:, [places.start for places in problem.codec.table.cross_places]]


def test_crosses_tell_of_new_rows_as_they_do_of_held_out_ones(problem_of):
    problem = problem_of(table(5000, 1), target="y", testing_examples=table(2000, 2))
    assert {("kind", "shop"), ("east", "north")} <= {tuple(dict(each.sides)) for each in problem.codec.table.crosses}
    kernel = np.linalg.lstsq(crossed(problem, problem.train), problem.train.labels)[0]
    train, held, new = (
        np.std(crossed(problem, part) @ kernel - part.labels)
        for part in (problem.train, problem.validation, problem.test)
    )
    assert new < 0.55 * problem.test.labels.std() and train == pytest.approx(new, rel=0.12) == held


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_crosses(problem_of, seed):
    problem = problem_of(table(3000, seed).assign(y=np.random.default_rng(seed + 9).normal(size=3000)), target="y")
    assert not problem.codec.table.crosses


def test_held_out_labels_choose_no_cross_and_reach_no_feature(problem_of):
    given = table(3000, 3)
    problem, cells = problem_of(given, target="y"), Table(given)
    code, split = problem.codec.table, problem.split
    labels = given[["y"]].to_numpy(np.float32, copy=True)
    labels[split.validation] *= -1
    targets = Targets(labels, np.ones(len(labels)), 1)
    assert [each.sides for each in find_crosses(code, cells, targets, split)] == [each.sides for each in code.crosses]
    features = CrossFitter(code, cells, targets, split, {}).refit(problem.codec.encode(given), split.train)
    np.testing.assert_allclose(features, problem.train.rows.store, atol=1e-6)


def test_rows_in_time_order_and_small_tables_get_none(problem_of):
    assert not problem_of(table(3000, 3), target="y", split="time").codec.table.crosses
    assert not problem_of(table(1500, 3), target="y").codec.table.crosses


def test_a_saved_codec_gives_the_same_features_and_lists_no_lone_row(problem_of):
    given = table(3000, 4)
    codec = problem_of(given, target="y").codec
    again = Codec.from_plain(codec.to_plain())
    np.testing.assert_array_equal(again.encode(given[:1].to_dict("records")), codec.encode(given)[:1])
    assert all(np.expm1(each.features[:-1, -1]).min() > 1.2 for each in again.table.crosses)
    unseen = again.encode(given[:1].assign(shop=99, kind="new"))[0]
    assert not unseen[
        again.table.cross_places[[("kind", 0) in each.sides for each in again.table.crosses].index(True)]
    ].any()
