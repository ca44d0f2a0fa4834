import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.files import FileReaders, ImageReader, SoundReader
from deepswarm_tf.sources.folders import folder_source

PETS = ["cats", "dogs"]


@pytest.fixture
def tree(tmp_path):
    """Makes folders from patterns such as "train,test/cats,dogs", each with `count` images like no other."""
    rng = np.random.default_rng(0)

    def make(*patterns, count=3, root="data"):
        for pattern in patterns:
            for parts in itertools.product(*(level.split(",") for level in pattern.split("/"))):
                (folder := tmp_path.joinpath(root, *parts)).mkdir(parents=True, exist_ok=True)
                for number in range(count):
                    Image.fromarray(rng.integers(0, 256, (4, 4), np.uint8)).save(folder / f"{number}.bmp")
        return tmp_path / root

    return make


def read(folder, **options):
    """The classes, the size of each split, and the notes."""
    cache = folder.parent / "cache"
    source = folder_source(folder, FileReaders(ImageReader(cache, **options), SoundReader(cache)))
    sizes = tuple(len(part.labels) if part else 0 for part in (source.train, source.validation, source.test))
    return sorted(set(source.train.labels)), sizes, "\n".join(source.train.notes)


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", None, "test_set"),
        ("seg_train", "seg_val", "seg_test"),
        ("Train_Data", "ValidationData", "TestData"),
        ("trainval", None, "holdout"),
        ("train-val", None, "held_out"),
        ("trainset", "eval", "testset"),
        ("train", "val", "eval"),
        ("train2017", "val2017", None),
    ],
)
@pytest.mark.parametrize("pattern", ["{0}/cats,dogs", "{0}/{0}/cats,dogs", "x/x/{0}/cats,dogs", "cats,dogs/{0}"])
def test_splits_are_found_however_they_are_named(tree, names, pattern):
    for count, name in enumerate(names, 1):
        if name:
            folder = tree(pattern.format(name), count=count)
    assert read(folder) == (PETS, tuple(2 * count * bool(name) for count, name in enumerate(names, 1)), "")


@pytest.mark.parametrize(
    ("patterns", "classes", "sizes", "named"),
    [
        (["seg_train,seg_test/x/cats,dogs", "seg_pred/seg_pred"], PETS, (6, 0, 6), "seg_pred"),
        (["train/cats,dogs", "test/unknown"], PETS, (6, 0, 0), "test"),
        (["train,test,extra/cats,dogs"], PETS, (6, 0, 6), "extra"),
        (["train,train_more,test/cats,dogs"], PETS, (6, 0, 6), "train_more"),
        (["train,val,test,holdout/cats,dogs"], PETS, (6, 6, 6), "holdout"),
        (["cats,dogs/images"], PETS, (6, 0, 0), ""),
        (["cats/siamese,manx", "dogs/pug,collie"], PETS, (12, 0, 0), ""),
        (["train/cats,dogs/day,night"], PETS, (12, 0, 0), ""),
        (["train,test/cats,dogs/day,night"], PETS, (12, 0, 12), ""),
        (["train/cats,dogs/images", "test/cats/images"], PETS, (6, 0, 3), ""),
        (["bus,train/images"], ["bus", "train"], (6, 0, 0), ""),
        (["bus,train/train,test"], ["bus", "train"], (6, 0, 6), ""),
        (["train,test/bus,train"], ["bus", "train"], (6, 0, 6), ""),
        (["bus,test_tube,freight_train"], ["bus", "freight_train", "test_tube"], (9, 0, 0), ""),
    ],
)
def test_layouts_are_read_and_what_is_left_out_is_named(tree, patterns, classes, sizes, named):
    found = read(tree(*patterns))
    assert found[:2] == (classes, sizes)
    assert f"{named}: " in found[2] if named else not found[2]


@pytest.mark.parametrize(
    "patterns",
    [
        ["a,b/cats,dogs"],
        ["a/a/cats,dogs", "b/b/Cats,Dogs"],
        ["fold1,fold2,fold3/cats,dogs"],
        ["fold1,fold2/train,test/cats,dogs"],
        ["train/fold1,fold2/cats,dogs"],
        ["train,other/cats,dogs"],
        ["val,test/cats,dogs"],
        ["cats,dogs/day,night"],
        ["bus,train/day,night"],
        ["train,val,valid/cats,dogs"],
        ["train_a,train_b,test/cats,dogs"],
        ["cats,dogs", "test/cats,dogs"],
        ["cats,dogs", "more/cats,dogs"],
    ],
)
def test_unclear_roles_are_asked_about(tree, patterns):
    with pytest.raises(DataError, match=r"--data.*--test"):
        read(tree(*patterns))


def test_splits_without_classes_are_not_classes(tree):
    with pytest.raises(DataError, match="training_set has no class folders"):
        read(tree("training_set,test_set"))


@pytest.mark.parametrize(
    ("pattern", "original", "copy", "sizes"),
    [
        ("cats,dogs", ".", "data", (6, 0, 0)),
        ("train,test/cats,dogs", ".", "data/data", (6, 0, 6)),
        ("pets/cats,dogs", "pets", "more/pets", (6, 0, 0)),
        ("train,test/cats,dogs", "train", "train/train", (6, 0, 6)),
    ],
)
def test_a_second_copy_is_read_once(tree, tmp_path, pattern, original, copy, sizes):
    folder = tree(pattern)
    shutil.copytree(shutil.copytree(folder / original, tmp_path / "spare"), folder / copy)
    classes, found, notes = read(folder)
    assert (classes, found) == (PETS, sizes) and "is a copy of" in notes


@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("test_set/test_set/cats,dogs", [0, 1]),
        ("training_set,test_set/cats,dogs", [0, 1]),
        ("cats,dogs/day,night", [0, 0, 1, 1]),
        ("dogs/images", [1]),
    ],
)
def test_a_test_folder_is_read_by_the_same_rules(tree, problem_of, pattern, labels):
    problem = problem_of(tree("cats,dogs"), test=str(tree(pattern, count=1, root="held")))
    assert problem.test.labels.tolist() == labels


def test_a_test_folder_with_splits_says_which_is_used_or_asks(tree, problem_of):
    train = tree("cats,dogs")
    notes = "\n".join(problem_of(train, test=str(tree("train,test/cats,dogs", "pred", root="a"))).notes)
    assert "only the test split is used" in notes and "pred" in notes
    with pytest.raises(DataError, match="splits of its own, and none is for test"):
        problem_of(train, test=str(tree("train,val/cats,dogs", root="b")))


def test_a_run_of_an_earlier_release_sees_the_folders_as_it_did(tree):
    assert read(tree("cats,dogs/day,night", root="a"), crop=True)[:2] == (PETS, (12, 0, 0))
    assert read(tree("train,eval,test/cats,dogs", root="b"), crop=True)[:2] == (PETS, (6, 0, 6))
