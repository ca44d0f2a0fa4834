"""The numbers behind the report's pictures."""

from pathlib import Path

import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, multilabel_confusion_matrix

from deepswarm_tf.report.charts import cost_axis, linear_axis, score_axis, time_axis
from deepswarm_tf.report.generations import evolution
from deepswarm_tf.report.mistakes import mistakes
from deepswarm_tf.report.pareto import pareto_front
from deepswarm_tf.report.progress import score_over_time, time_by_stage
from deepswarm_tf.report.trails import trails
from deepswarm_tf.report.wording import rounded_like
from deepswarm_tf.storage.record import Record, by_fitness
from deepswarm_tf.strategies import Colony


@pytest.fixture(scope="module", params=["accuracy", "loss"])
def genetic(request, tmp_path_factory):
    return fake_search(
        tmp_path_factory.mktemp("genetic"),
        backend=FakeBackend({2: "fail"}),
        metrics=request.param,
        strategy="ga",
        trials=30,
        ga__population=5,
        ga__guided=False,
    )


def saved(record):
    with np.load(record.folder / "validation.npz") as arrays:
        return arrays["labels"], arrays["outputs"]


def numbers(heatmap):
    return np.array([[int(cell.text) for cell in cells] for _, cells in heatmap.rows])


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_an_axis_holds_its_values_under_a_few_distinct_labels(values):
    axis = linear_axis("", values)
    labels = [label for _, label in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 8
    assert all(axis.holds(value) and 0 <= axis.place(value) <= 100 for value in values)


@pytest.mark.parametrize("size", [0, 1, 77, 1000, 10**7])
def test_cost_and_time_axes_have_ticks_at_any_size(size):
    assert 1 <= len(cost_axis("", [size]).ticks) <= 7
    assert 2 <= len(time_axis("", size).ticks) <= 7


def test_a_score_axis_leaves_out_a_far_straggler_and_ends_at_perfection():
    record = Record(Path(), [])
    record.data = {"metric": "accuracy", "maximise": True}
    axis = score_axis(record, [0.1, 0.9, 0.91, 0.92, 0.93])
    assert axis.holds(0.9) and not axis.holds(0.1) and axis.place(0.1) == 0
    assert score_axis(record, [1.0, 1.0]).ticks[-1][1] == "100%"


@pytest.mark.parametrize("cost", ["parameters", "multiply_adds"])
def test_the_front_is_the_trials_that_none_dominates(genetic, cost):
    trainings = [trial.latest for trial in by_fitness(genetic.trials.values())]

    def standing(training):
        return genetic.merit(training.score), -getattr(training, cost)

    every = set(map(standing, trainings))
    undominated = [one for one in every if not any(min(np.subtract(other, one)) >= 0 for other in every - {one})]
    assert list(map(standing, pareto_front(genetic, trainings, cost))) == sorted(undominated)


def test_the_best_so_far_follows_trials_alone(genetic):
    series = {each.name: [point.y for point in each.points] for each in score_over_time(genetic).series}
    assert series["Best trial so far"] == sorted(series["Best trial so far"], key=genetic.merit)
    assert series["Best trial so far"][-1] == by_fitness(genetic.trials.values())[0].latest.score
    assert (len(series["Trials"]), len(series["Final training"])) == (29, 1)


def test_the_stages_add_up_to_the_run(genetic):
    stages = time_by_stage(genetic)
    assert sum(stage.seconds for stage in stages) == pytest.approx(genetic.elapsed, abs=2e-3)
    assert sum(stage.trainings for stage in stages) == len(genetic.trainings)


def test_generations_show_their_members_scores_and_nodes(genetic):
    view = evolution(genetic)
    founders = [trial.latest.score for trial in by_fitness(genetic.trials.values()) if trial.proposal["group"] == 0]
    _, middle, best = (series.points[0].y for series in view.fitness.series)
    assert (best, middle) == (founders[0], pytest.approx(np.median(founders)))
    assert len(view.shares) == 2
    for heatmap in view.shares:
        still_going = numbers(heatmap).sum(axis=0).tolist()
        assert still_going[0] == 100 and still_going == sorted(still_going, reverse=True)


def test_the_ancestry_follows_the_recorded_parents(genetic):
    record = Record(genetic.folder)
    youngest = record.trials[30]
    record.best = youngest.latest
    ancestry = evolution(record).ancestry
    number_at = {vertex.spot: int(vertex.text) for vertex in ancestry.graph.vertices}
    edges = [
        (record.trials[number_at[link.start]], record.trials[number_at[link.end]]) for link in ancestry.graph.links
    ]
    assert all(parent.proposal["key"] in child.proposal["notes"]["parents"] for parent, child in edges)
    parents = {parent.proposal["key"] for parent, child in edges if child is youngest}
    assert parents and parents == set(youngest.proposal["notes"]["parents"])
    assert ancestry.origins[0][0] is youngest and len(ancestry.origins) == len(number_at)


def test_the_trails_are_the_live_colonys_with_the_fittest_tour_marked(tmp_path, monkeypatch):
    colonies, ask = [], Colony.ask
    monkeypatch.setattr(Colony, "ask", lambda colony, pace: colonies.append(colony) or ask(colony, pace))
    record = fake_search(tmp_path, trials=13, aco__guided=False)
    view, fittest = trails(record), by_fitness(record.trials.values())[0]
    choices = fittest.proposal["choices"]
    assert view.best_trial == fittest.number
    assert [each.levels[each.taken] for each in view.decisions] == [
        colonies[0].pheromone.level(*edge) for edge in choices.items()
    ]
    marked = sorted(link.end for link in view.graph.links if link.is_marked)
    assert [view.graph.rows[end.row] for end in marked] == [node for key, node in choices.items() if "." not in key]


def test_the_confusion_matrix_has_true_classes_in_rows(genetic):
    labels, outputs = saved(genetic)
    assert (numbers(mistakes(genetic).confusion) == confusion_matrix(labels, outputs.argmax(axis=1))).all()


def test_of_many_classes_those_with_most_mistakes_are_shown(tmp_path):
    record = fake_search(tmp_path, images()[0], np.arange(2000) % 50, trials=1)
    (labels, outputs), view = saved(record), mistakes(record)
    whole, shown = confusion_matrix(labels, outputs.argmax(axis=1)), numbers(view.confusion)
    assert shown.shape == (20, 21) and view.left_out == 30
    assert sorted(shown.sum(axis=1) - shown.diagonal()) == sorted(whole.sum(axis=1) - whole.diagonal())[-20:]
    true, predicted, count = view.commonest[0]
    assert count == whole[int(true), int(predicted)] == (whole - np.diag(whole.diagonal())).max()


def test_labels_are_tallied_one_by_one(tmp_path):
    x = np.random.default_rng(0).normal(size=(600, 3))
    record = fake_search(tmp_path, x, (x > 0).astype(int), trials=1)
    labels, outputs = saved(record)
    matrices = dict(zip(record.data["output_names"], multilabel_confusion_matrix(labels, outputs >= 0.5), strict=True))
    assert {name: counts for name, *counts in mistakes(record).labels} == {
        name: [matrix[1, 1], matrix[1, 0], matrix[0, 1]] for name, matrix in matrices.items()
    }


def test_a_sample_of_residuals_keeps_the_largest(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 3))
    record = fake_search(tmp_path, x, x.sum(axis=1), trials=1, data__validation_split=0.5)
    (labels, outputs), [chart] = saved(record), mistakes(record).residuals
    drawn = [point.y for point in chart.series[-1].points]
    assert len(drawn) == 600
    assert max(drawn, key=abs) == pytest.approx(max((labels - outputs).ravel(), key=abs))


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [(183204.55, -41000.0, "183205"), (3.14159, 0.52, "3.142"), (1.25e-12, 3e-13, "1.25e-12")],
)
def test_a_prediction_has_the_digits_that_its_error_leaves(value, error, shown):
    assert rounded_like(value, error) == shown
