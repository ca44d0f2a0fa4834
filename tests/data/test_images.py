import subprocess
import sys

import numpy as np
import psutil
import pytest
from PIL import Image, ImageOps

from deepswarm_tf.sources import images
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.sources.files import ImageReader


def saved(folder, arrays, suffix="png", **options):
    paths = [str(folder / f"{number}.{suffix}") for number in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        Image.fromarray(array).save(path, **options)
    return paths


def decoded(paths, shape, **options):
    return np.concatenate([batch.examples for batch in images.decode(paths, shape, **options)])


def read(reader, paths):
    return reader.read(paths, Examples.unread(np.zeros(len(paths))))


@pytest.mark.parametrize("seed", range(20))
def test_a_mark_at_the_edge_is_kept_undistorted(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size, shape = rng.integers(24, 64, 2), rng.integers(48, 96, 2)
    photo = np.full(size, 40, np.uint8)
    photo[:10, :10] = 240
    pixels = decoded(saved(tmp_path, [np.flip(photo, seed % 2)]), (*shape.tolist(), 1))[0, ..., 0]
    sides = [(pixels > 140).any(axis).sum() for axis in (0, 1)]
    assert sides == pytest.approx([10 * (shape / size).min()] * 2, abs=1)
    assert np.median(pixels) == 40


def test_a_thin_strip_keeps_a_row(tmp_path):
    assert (decoded(saved(tmp_path, [np.full((1, 500), 9, np.uint8)]), (8, 8, 3)) == 9).all()


@pytest.mark.parametrize(("portraits", "shape"), [(0, (16, 32, 1)), (1, (32, 32, 1)), (5, (32, 32, 1))])
def test_mixed_orientations_keep_their_resolution(tmp_path, portraits, shape):
    wide = np.zeros((16, 32), np.uint8)
    assert images.choose_shape(saved(tmp_path, [wide.T] * portraits + [wide] * (10 - portraits)), None, 60) == shape


def test_cropping_is_kept_for_earlier_runs_and_cached_apart(tmp_path):
    photo = np.arange(32, dtype=np.uint8).reshape(4, 8)
    paths = saved(tmp_path, [photo])
    whole, cropped = (read(ImageReader(tmp_path, 4, None, crop=crop), paths).inputs.take([0]) for crop in (False, True))
    np.testing.assert_array_equal(cropped[0, ..., 0], photo[:, 2:6])
    assert not np.array_equal(whole, cropped)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}])
def test_a_tiff_is_turned_once(tmp_path, orientation, options):
    photo, exif = np.arange(24, dtype=np.uint8).reshape(4, 6), Image.Exif()
    exif[0x0112] = orientation
    with Image.open(saved(tmp_path, [photo], exif=exif)[0]) as png:
        upright = np.asarray(ImageOps.exif_transpose(png))
    paths = saved(tmp_path, [photo], "tif", exif=exif, **options)
    np.testing.assert_array_equal(decoded(paths, images.choose_shape(paths, None, 60))[0, ..., 0], upright)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_later_pages_are_named(tmp_path, suffix):
    black = np.zeros((8, 8), np.uint8)
    paths = saved(tmp_path, [black], suffix, save_all=True, append_images=[Image.new("L", (8, 8), 200)])
    paths += saved(tmp_path, [black], "bmp")
    for _ in ("fresh", "cached"):
        examples = read(ImageReader(tmp_path, None, None), paths)
        assert examples.inputs.take([0]).max() == 0
        assert "first page or frame of 1 file" in examples.notes[0] and paths[0] in examples.notes[0]


@pytest.mark.parametrize(("dtype", "white"), [("i4", 255), ("i4", 65535), ("f4", 1), ("f4", 255), ("f4", 65535)])
def test_32_bit_files_share_one_scale(tmp_path, dtype, white):
    shades = [1, 51, 255]
    paths = saved(tmp_path, [np.full((4, 4), shade * white / 255, dtype) for shade in shades], "tif")
    reader = ImageReader(tmp_path, None, None)
    assert read(reader, paths).inputs.take(slice(None))[:, 0, 0, 0] == pytest.approx(shades)
    assert read(reader, paths[:1]).inputs.take([0]) == pytest.approx(1)
    assert decoded(paths[:1], (4, 4, 1), white_levels=reader.white_levels) == pytest.approx(1)


def test_a_32_bit_file_beyond_the_scale_is_named(tmp_path):
    paths = saved(tmp_path, [np.full((4, 4), 514, "i4")], "tif")
    assert "outside 0 to 255" in next(images.decode(paths, (4, 4, 1))).failures[paths[0]]
    assert decoded(paths, (4, 4, 1), crop=True) == pytest.approx(2)


def test_photos_over_pillows_limit_are_read_and_the_limit_is_left_alone(tmp_path, monkeypatch):
    paths = saved(tmp_path, [np.full((20, 40), 7, np.uint8)])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    examples = read(ImageReader(tmp_path, None, None), paths)
    np.testing.assert_array_equal(examples.inputs.take([0]), np.full((1, 20, 40, 1), 7))
    assert Image.MAX_IMAGE_PIXELS == 100
    assert "too many pixels" in next(images.decode(paths, (20, 40, 1), crop=True)).failures[paths[0]]


def test_decoders_end_with_a_killed_parent(tmp_path):
    program = (
        "import sys; from deepswarm_tf.sources import decoding, images; decoding._PARALLEL_FILES = 1\n"
        "batches = images.decode(sys.argv[1:], (4, 4, 1)); next(batches); print(flush=True); input()"
    )
    command = [sys.executable, "-c", program, *saved(tmp_path, [np.zeros((4, 4), np.uint8)] * 8)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()
        parent.communicate(timeout=60)  # the pipes close once every process that inherited them has ended
    assert children and parent.returncode


@pytest.mark.parametrize(
    ("seconds", "shape"), [(None, (194, 259)), (0.2, (145, 194)), (0.04, (97, 129)), (0.01, (42, 55))]
)
def test_backbones_get_the_size_that_the_time_affords_in_the_usual_proportions(tmp_path, seconds, shape):
    sizes = [(300, 400)] * 4 + [(400, 300)] * 3 + [(240, 500)] * 3
    paths = saved(tmp_path, [np.zeros(size, np.uint8) for size in sizes])
    assert images.choose_shape(paths, None, seconds, for_backbones=True) == (*shape, 1)


def test_backbones_are_asked_about_only_when_it_matters_and_enlarge_nothing(tmp_path):
    paths, asked = saved(tmp_path, [np.zeros((70, 90), np.uint8)]), []
    for side, shape in ((8, (8, 8, 1)), (None, (70, 90, 1))):
        reader = ImageReader(tmp_path, side, 60, has_backbones=lambda: not asked.append(True))
        assert read(reader, paths).inputs.shape == read(reader, paths).inputs.shape == shape
    assert asked == [True]
