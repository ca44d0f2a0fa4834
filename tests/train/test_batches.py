import keras
import numpy as np
import pytest
from fakes import images
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from deepswarm_tf.problem.problem import Part
from deepswarm_tf.settings.schema import Augmentation
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.train import batches, device_data
from deepswarm_tf.train.augmentation import Transforms
from deepswarm_tf.train.batches import Batches
from deepswarm_tf.train.device_data import copy_to_device, read_examples

ALL_TRANSFORMS = Transforms(True, True, True)


def make_part(x):
    return Part(Rows.of(x), np.arange(len(x)), None, "classification", 0)


def read_batch(source, step, transforms):
    """Returns the augmented inputs, and their labels."""
    block = {name: keras.ops.convert_to_numpy(tensor) for name, tensor in source.get_block(step).items()}
    indices, parameters = (block[name][step % source.block_steps] for name in ("indices", "augmentation"))
    inputs, parameters = map(keras.ops.convert_to_tensor, (block["inputs"][indices], parameters))
    return keras.ops.convert_to_numpy(transforms.augment_batch(inputs, parameters, np.array([-1]))), block["labels"][
        indices
    ]


def batch(x, step=0, transforms=None, **settings):
    augmentation = Augmentation(**settings)
    transforms = transforms or Transforms.select_for_device(augmentation, x.ndim == 4, is_accelerator=False)
    return read_batch(Batches(make_part(x), len(x), 0, augmentation), step, transforms)


def test_each_epoch_has_every_example_once_in_a_new_order_and_flipped_the_other_way():
    x = images(30)[0][..., None]
    (first, first_rows), (second, second_rows) = (batch(x, step, horizontal_flip=True) for step in (0, 1))
    seen = np.concatenate([first, second]).astype(np.uint8)
    assert sorted(map(bytes, seen)) == sorted(map(bytes, np.concatenate([x, x[:, :, ::-1]])))
    assert not np.array_equal(first_rows, second_rows)


@pytest.mark.parametrize("key", ["width_shift_range", "height_shift_range", "rotation_range", "zoom_range", "cutout"])
def test_augmentation_differs_from_image_to_image(key):
    inputs, _ = batch(images(1)[0][..., None].repeat(16, 0), **{key: 20 if key == "rotation_range" else 0.25})
    assert inputs.shape == (16, 12, 12, 1)
    assert len({each.tobytes() for each in inputs}) > 3


@pytest.mark.parametrize("sides", [(6, 9), (9,)])
def test_a_shift_moves_the_whole_example_and_repeats_its_edge(sides):
    x = np.random.default_rng(0).random((200, *sides, 3), np.float32)
    reach, offsets = (1, 2)[-len(sides) :], set()
    for shifted, row in zip(*batch(x, height_shift_range=1, width_shift_range=2), strict=True):
        padded = np.pad(x[row], [*((each, each) for each in reach), (0, 0)], mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, shifted.shape)
        (offset,) = (at for at in np.ndindex(windows.shape[: len(sides) + 1]) if np.array_equal(windows[at], shifted))
        offsets.add(offset)
    assert len(offsets) == np.prod([2 * each + 1 for each in reach])


def test_a_warp_keeps_the_centre_and_a_cutout_its_size():
    x = np.random.default_rng(0).random((40, 9, 13, 2), np.float32)
    warped, rows = batch(x, rotation_range=40, zoom_range=0.3)
    assert np.allclose(warped[:, 4, 6], x[rows, 4, 6], atol=1e-4)
    assert (batch(x, cutout=1 / 3)[0] == -1).sum((1, 2, 3)).max() == 3 * 4 * 2


def test_a_warp_matches_the_affine_transform_of_keras():
    x, cosine, sine = np.random.default_rng(0).random((1, 9, 13, 2), np.float32), 0.9, 0.3
    parameters = keras.ops.convert_to_tensor(np.array([[0] * 7 + [cosine, sine]], np.float32))
    matrix = [[cosine, -sine, 6 - cosine * 6 + sine * 4, sine, cosine, 4 - sine * 6 - cosine * 4, 0, 0]]
    expected = keras.ops.image.affine_transform(x, np.array(matrix, np.float32), fill_mode="nearest")
    assert np.allclose(Transforms(warp=True).augment_batch(x, parameters, np.zeros(1)), expected, atol=1e-5)


def test_transforms_that_are_not_requested_change_nothing():
    x = np.random.default_rng(0).random((20, 9, 12, 3), np.float32)
    inputs, rows = batch(x, transforms=ALL_TRANSFORMS)
    assert np.array_equal(inputs, x[rows])


@pytest.mark.parametrize(
    ("shape", "settings"),
    [((10, 12, 3), {"horizontal_flip": True, "rotation_range": 9}), ((20, 2), {}), ((7,), None)],
)
def test_a_batch_depends_on_the_seed_and_the_step_alone(monkeypatch, shape, settings):
    part = make_part(np.random.default_rng(0).integers(0, 255, (20, *shape), np.uint8))
    augmentation = Augmentation() if settings is None else Augmentation(width_shift_range=2, cutout=0.3, **settings)
    transforms = Transforms.select_for_device(augmentation, len(shape) == 3, is_accelerator=False)
    monkeypatch.setattr(batches, "_MAX_STREAMED_BLOCK_BYTES", 3 * 8 * device_data.get_example_bytes(part))
    resident = Batches(part, 8, 0, augmentation, copy_to_device(read_examples(part, np.arange(20))))
    streamed = Batches(part, 8, 0, augmentation)
    assert (resident.block_steps, streamed.block_steps) == (32, 3)
    for step in (0, 1, 2, 3, 33, 31, 4):
        np.testing.assert_equal(read_batch(streamed, step, transforms), read_batch(resident, step, transforms))
    other_seed = read_batch(Batches(part, 8, 1, augmentation), 0, transforms)
    assert not np.array_equal(other_seed[1], read_batch(resident, 0, transforms)[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_data_for_a_gpu_is_exact_and_of_a_type_that_it_gathers(monkeypatch, dtype):
    monkeypatch.setattr(device_data, "keras_sees_gpu", lambda: True)
    inputs = copy_to_device(read_examples(make_part(np.arange(256).astype(dtype)[:, None]), np.arange(256)))["inputs"]
    assert inputs.numpy().ravel().tolist() == list(range(256))
    kernels = [each for each in get_registered_kernels_for_op("GatherV2").kernel if each.device_type == "GPU"]
    if not kernels:
        pytest.skip("this TensorFlow was built without GPU kernels")
    types = [rule.allowed_values.list.type[0] for each in kernels for rule in each.constraint if rule.name == "Tparams"]
    assert inputs.dtype.as_datatype_enum in types
