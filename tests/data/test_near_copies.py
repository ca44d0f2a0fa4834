import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from deepswarm_tf.problem.near_copies import near_copies
from deepswarm_tf.sources.rows import Rows


def scenes(count, seed=0):
    coarse = np.random.default_rng(seed).integers(20, 200, (count, 5, 5, 3), np.uint8)
    return [Image.fromarray(each).resize((40, 40), Image.BICUBIC) for each in coarse]


def resaved(image):
    image.save(file := io.BytesIO(), "JPEG", quality=50)
    return Image.open(file)


CHANGES = [
    resaved,
    lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    lambda image: image.resize(image.size, box=(1, 0, 40, 39)),
    lambda image: image.resize((20, 20)).resize(image.size),
]


@pytest.mark.parametrize("count", [12, 200, 1500])  # the last are too many to compare in all pairs
def test_copies_are_grouped_with_their_original_and_nothing_else(count):
    originals = scenes(count)
    x = np.array(originals + [change(image) for change in CHANGES for image in originals])
    groups = near_copies(Rows.of(x), np.tile(np.arange(count) % 2, 5)).reshape(5, count)
    assert (groups == groups[0]).mean() > 0.99 and len(set(groups[0])) == count


@pytest.mark.parametrize("seed", range(3))
def test_a_burst_stays_on_one_side(problem_of, seed):
    rng = np.random.default_rng(seed)
    scene = np.repeat(np.arange(30), rng.integers(1, 25, 30))
    x = np.array(scenes(30, seed))[scene] + rng.integers(0, 20, (len(scene), 40, 40, 3), np.uint8)
    problem = problem_of(x, scene % 3)
    assert all(not set(scene[train.origins]) & set(scene[held.origins]) for train, held in problem.folds)
    assert "near-identical images" in problem.describe()[-1]
    assert len(set(problem.train.units)) == 30
    assert len(set(problem_of(x, scene % 3, split="random").train.units)) == len(x)


def test_different_scenes_and_uniform_classes_are_left_alone():
    assert near_copies(Rows.of(np.array(scenes(500))), np.arange(500) % 5).max() == 499
    classes = np.arange(90) % 3
    x = np.array(scenes(3))[classes] + np.random.default_rng(0).integers(0, 20, (90, 40, 40, 3), np.uint8)
    assert near_copies(Rows.of(x), classes).max() == 89


def test_blank_images_do_no_harm():
    assert near_copies(Rows.of(np.zeros((9000, 12, 12, 1), np.uint8)), np.zeros(9000, int)).max() == 8999
