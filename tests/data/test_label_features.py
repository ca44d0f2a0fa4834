"""Target means and the scores of free text: what they tell a model, and what they must not."""

import json

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.problem import fit_text
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.cross_fitting import CrossFitter
from deepswarm_tf.problem.features import features_of
from deepswarm_tf.problem.standard_targets import Targets
from deepswarm_tf.problem.text import TextCode
from deepswarm_tf.sources.cells import Table

WORDS = np.array([f"w{number}x" for number in range(300)])


def table(rows, seed=0, levels=150):
    """`town`, `code` and `note` each bear on the target. `age` does so smoothly."""
    rng = np.random.default_rng(seed)
    town, code, words = rng.integers(0, levels, rows), rng.integers(0, 40, rows), rng.integers(0, 300, (rows, 6))
    age, is_urgent = rng.integers(18, 90, rows), rng.random(rows) < 0.5
    effects = rng.normal(size=levels)[town], rng.normal(size=40)[code], 2 * is_urgent, np.sqrt(age)
    return pd.DataFrame(
        {
            "town": [f"town{each}" for each in town],
            "code": 1000 + 37 * code,
            "age": age,
            "note": [" ".join(WORDS[own]) + " urgent" * int(flag) for own, flag in zip(words, is_urgent, strict=True)],
            "y": sum(effects) + rng.normal(0, 0.3, rows),
        }
    )


def inputs(part):
    return part.inputs(np.arange(len(part)))


def label_features(problem, part):
    """By column: its target mean, or its score."""
    places = {
        column.name: own.start if column.text else own.stop - column.lookup.width
        for column, own in zip(problem.codec.table.columns, problem.codec.table.places, strict=True)
        if column.lookup or column.text
    }
    return pd.DataFrame(inputs(part)[:, list(places.values())], columns=list(places))


def test_codes_levels_and_text_tell_of_new_rows_and_a_smooth_number_stays_a_number(problem_of):
    frame = table(3000)
    problem = problem_of(frame[:2500], target="y", testing_examples=frame[2500:])
    for part in (problem.train, problem.validation, problem.test):
        found = label_features(problem, part).corrwith(pd.Series(part.labels[:, 0]))
        assert list(found.index) == ["code", "note", "town"] and found.min() > 0.25
    assert [each.kind for each in features_of(problem.codec)] == ["number", "number", "text", "category"]


@pytest.mark.parametrize("rows", [600, 1000])
@pytest.mark.parametrize("structure", ["", "group", "time"])
def test_no_label_reaches_its_own_row_or_group_or_a_model_that_is_scored_on_it(problem_of, tmp_path, rows, structure):
    frame = table(rows).assign(visit=np.arange(rows) // 5)
    options = {"group": {"group": "visit"}, "time": {"date": "visit"}}.get(structure, {"ignore": "visit"})
    problem = problem_of(frame, target="y", **options)
    train, held = (problem.folds or [(problem.train, problem.validation)])[-1]
    own = train.origins[:1] if not structure else np.flatnonzero(frame.visit == frame.visit[train.origins[0]])

    def refitted(changed):
        labels = frame[["y"]].to_numpy("f4", copy=True)
        labels[changed] = labels[changed][::-1] + 1
        fitter = CrossFitter(problem.codec.table, Table(frame), Targets(labels, np.ones(rows), 1), problem.split, {})
        return fitter.refit(problem.codec.encode(frame), train.origins)

    plain = refitted([])
    for part in (train, held):
        np.testing.assert_allclose(plain[part.origins], inputs(part), atol=1e-3)
    np.testing.assert_array_equal(refitted(held.origins), plain)
    moved = np.abs(refitted(own) - plain).max(axis=1)
    assert moved[own].max() < 0.01 < 0.05 < moved.max()  # but for the overall mean


@pytest.mark.parametrize("classes", [2, 40])
def test_random_labels_leave_nothing_to_learn_from(problem_of, classes):
    frame = table(2000, levels=600).assign(y=[f"c{n}" for n in np.random.default_rng(1).integers(0, classes, 2000)])
    problem = problem_of(frame, target="y")
    for part in (problem.train, problem.validation):
        found = label_features(problem, part).corrwith(pd.Series(part.labels == 1))
        assert list(found.index) == ["note", "town"] and found.abs().max() < 4.5 / len(part) ** 0.5


def test_a_row_of_weight_zero_has_no_say(problem_of):
    frame = table(1000).assign(w=np.arange(1000) % 2)
    frame.loc[(frame.w == 0), "town"] = [f"ghost{n % 50}" for n in range(500)]
    problem = problem_of(frame.drop(columns="w"), target="y", sample_weight=frame.w.to_numpy())
    np.testing.assert_array_equal(problem.codec.encode(frame[:1])[0, -3:-1], 0)


def test_a_saved_run_gets_the_same_features_and_holds_no_text(problem_of, tmp_path):
    frame = table(900)
    problem = problem_of(frame, target="y")
    problem.save(tmp_path)
    again = problem_of(frame, target="y", saved=tmp_path)
    np.testing.assert_array_equal(inputs(again.train), inputs(problem.train))
    np.testing.assert_array_equal(Codec.load(tmp_path).encode(frame[5:6]), problem.codec.encode(frame)[5:6])
    assert not [word for word in ("town1", "urgent") if word in json.dumps(problem.codec.to_plain())]


@pytest.mark.parametrize("seed", range(5))
def test_a_texts_ngrams_owe_nothing_to_its_neighbours(seed):
    rng, code = np.random.default_rng(seed), TextCode(16, characters=seed % 2 == 0, scores=1)
    texts = ["".join(rng.choice(list("ab é!中 😀\0"), length)) for length in (0, *rng.integers(0, 30, 8), 9000, 0)]
    ((_, rows, buckets),) = code.ngrams(texts)
    for row, text in enumerate(texts):
        np.testing.assert_array_equal(next(code.ngrams([text]))[2], buckets[rows == row])


def test_words_count_once_and_in_pairs():
    ((_, rows, _),) = TextCode(18, characters=False, scores=1).ngrams(["to be", "to be to be", "中文", "ab ba!"])
    assert np.bincount(rows).tolist() == [3, 4, 3, 5]


def test_a_large_text_column_is_fitted_on_a_sample_of_the_training_rows(problem_of, monkeypatch):
    monkeypatch.setattr(fit_text, "_MOST_NGRAMS", 8000)
    frame = table(2000).assign(y=lambda frame: frame.note.str.endswith("urgent"))[["note", "y"]]
    problem = problem_of(frame, target="y")
    assert not problem.codec.table.columns[0].text.characters
    for part in (problem.train, problem.validation):
        assert np.mean((inputs(part)[:, 0] > 0) == part.labels) > 0.9


def test_names_are_not_read_as_text_unless_kept(problem_of):
    frame = table(300).rename(columns={"note": "Full name"})
    assert list(problem_of(frame, target="y").codec.table.dropped) == ["Full name"]
    assert problem_of(frame, target="y", keep="Full name").codec.table.columns[0].text


def test_a_common_level_looks_the_same_to_rows_that_train_are_held_out_or_are_new(problem_of):
    """Were its mean to differ from period to period, a network would read the period from it."""
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 20, 8000)
    given = pd.DataFrame({"hour": hour, "y": rng.normal(size=20)[hour] * np.linspace(1, 3, 8000)})
    problem = problem_of(given.assign(noise=rng.random(8000)), target="y", split="time")
    new = problem.codec.encode(given.assign(noise=0.5))
    np.testing.assert_allclose(problem.train.rows.store[:, :4], new[:, :4], atol=4e-3)
    assert problem.codec.table.columns[0].lookup


def test_new_rows_meet_the_counts_that_training_rows_did(problem_of):
    problem = problem_of(table(4000, levels=100), target="y")
    place = problem.codec.table.places_of("town").stop - 2
    counts = [each[:, place].mean() for each in (inputs(problem.train), inputs(problem.validation))]
    assert counts == pytest.approx([problem.codec.encode(table(4000, 1, levels=100))[:, place].mean()] * 2, abs=0.04)
