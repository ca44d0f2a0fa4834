import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.predictions import write_predictions


@pytest.fixture
def listed(tmp_path):
    """Each photo's shade is its number."""
    (tmp_path / "photos").mkdir()
    for number in range(30):
        Image.new("L", (8, 8), number).save(tmp_path / f"photos/{number}.png")
    numbers = np.arange(30)
    names = [f"photos/{number}.png" for number in numbers]
    return pd.DataFrame({"image": names, "breed": np.array(["pug", "lab"])[numbers % 2], "owner": numbers // 6})


def saved(table, path):
    table.to_csv(path, index=False)
    return str(path)


def shades(part):
    return part.inputs(np.arange(len(part)))[:, 0, 0, 0].tolist()


def test_a_csv_of_names_with_groups_and_test_data(problem_of, listed, tmp_path):
    listed.loc[2, "image"], listed.loc[3, "breed"], listed.loc[4, "image"] = "gone.png", None, r"photos\4.png"
    (tmp_path / "photos/29.png").rename(tmp_path / "photos/\u00e9.png")
    listed.loc[29, "image"] = "photos/e\u0301.png"
    train, test = saved(listed[:24], tmp_path / "train.csv"), saved(listed[24:], tmp_path / "test.csv")
    problem = problem_of(train, target="breed", group="owner", test=test)
    numbers = [0, 1, *range(4, 24)]
    assert shades(problem.train) == numbers and shades(problem.test) == list(range(24, 30))
    assert problem.train.origins.tolist() == [str(tmp_path / f"photos/{number}.png") for number in numbers]
    assert problem.train.labels.tolist() == [1 - number % 2 for number in numbers]
    assert "gone.png" in "".join(problem.describe()) and problem.location == train
    assert all(not {n // 6 for n in shades(a)} & {n // 6 for n in shades(b)} for a, b in problem.folds)
    problem.save(tmp_path)
    assert shades(problem_of(train, target="breed", group="owner", saved=tmp_path).train) == numbers


def test_numbers_are_predicted_beside_the_names_as_written(problem_of, listed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = problem_of(listed[["image"]].assign(age=np.arange(30) / 7), target="age")
    given, stream = saved(listed[["image"]][[False] * 28 + [True] * 2], tmp_path / "new.csv"), io.StringIO()
    write_predictions(problem.codec, given, lambda x: x[:, 0, 0], stream)
    assert problem.task == "regression"
    assert stream.getvalue().split() == ["file,age", "photos/28.png,28.0", "photos/29.png,29.0"]


def test_names_that_lead_nowhere_are_explained(problem_of, listed, tmp_path):
    path = saved(listed, tmp_path / "photos/labels.csv")
    with pytest.raises(DataError, match=r"such as photos/0\.png, are not in .*photos"):
        problem_of(path, target="breed", group="owner")
    with pytest.raises(DataError, match="several columns: image, mask"):
        problem_of(saved(listed.assign(mask=listed.image), tmp_path / "labels.csv"), target="breed", kind="image")


def test_other_columns_count_unless_they_say_nothing_new_or_one_side_is_asked_for(problem_of, listed, tmp_path):
    listed = pd.concat([listed.drop(columns="owner")] * 2)
    idle = listed.assign(id=np.arange(60), fold=np.arange(60) % 5, name=listed.breed.str.upper() + "s", zoom=1)
    assert problem_of(saved(idle, tmp_path / "a.csv"), target="breed").kind == "image"
    both = saved(idle.assign(age=np.arange(60) % 7), tmp_path / "b.csv")
    assert [each.name for each in problem_of(both, target="breed").codec.table.columns] == ["age", "image"]
    assert problem_of(both, target="breed", kind="image").kind == "image"
    assert not problem_of(both, target="breed", kind="flat", ignore="name").codec.files


def test_rows_with_the_same_file_stay_together_and_a_test_row_is_known_by_its_content(problem_of, listed, tmp_path):
    shutil.copy(tmp_path / "photos/1.png", tmp_path / "photos/again.png")
    twice = pd.concat([listed[:25].assign(owner=1), listed[:25].assign(owner=2)])
    test = listed.assign(owner=1).replace("photos/1.png", "photos/again.png").iloc[[1, *range(25, 30)]]
    problem = problem_of(saved(twice, tmp_path / "a.csv"), target="breed", test=saved(test, tmp_path / "b.csv"))
    assert all(not set(train % 25) & set(held % 25) for train, held in problem.split.folds)
    assert problem.test_copies == 1


def test_a_table_and_a_folder_go_together_and_training_sets_the_size(problem_of, listed, tmp_path):
    for number in range(8):
        (folder := tmp_path / "large" / ("pug", "lab")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), 100 + number).save(folder / f"{number}.png")
    table, folder = saved(listed.drop(columns="owner"), tmp_path / "labels.csv"), str(tmp_path / "large")
    assert problem_of(table, target="breed", test=folder).test.rows.shape == (8, 8, 1)
    assert problem_of(folder, target="breed", test=table).test.rows.shape == (16, 16, 1)
