import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.predictions import write_predictions
from deepswarm_tf.sources import decoding, images


def fill(folder, classes=("cat", "dog"), count=6, size=(8, 8), mode="RGB"):
    rng = np.random.default_rng(len(str(folder)))
    for name in classes:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 256, (size[1], size[0], 3), np.uint8)
            Image.fromarray(pixels).convert(mode).save(folder / name / f"{number}.png")
    return folder


def everything(part):
    return part.inputs(np.arange(len(part)))


def test_train_val_and_test_folders_inside_a_wrapper(problem_of, tmp_path):
    for name, count in (("Train", 6), ("val", 2), ("testing", 3)):
        fill(tmp_path / "data" / "pets" / name, count=count, mode="L")
    problem = problem_of(tmp_path / "data")
    assert (len(problem.train), len(problem.validation), len(problem.test)) == (12, 4, 6)
    assert (problem.shape, problem.codec.classes) == ((8, 8, 1), ["cat", "dog"])
    first = np.asarray(Image.open(tmp_path / "data/pets/testing/cat/0.png"))
    np.testing.assert_array_equal(everything(problem.test)[0, ..., 0], first, strict=True)


def test_train_can_be_a_class(problem_of, tmp_path):
    assert problem_of(fill(tmp_path / "data", ("bus", "train"))).codec.classes == ["bus", "train"]


def test_a_messy_folder_is_read_and_its_broken_files_named(problem_of, tmp_path):
    folder = fill(tmp_path / "data", ("猫", "cafe\u0301", ".ipynb_checkpoints", "__MACOSX"))
    Image.new("L", (30, 20)).save(folder / "猫" / "BIG.JPG")
    for name in ("broken.jpg", "._0.png", "Thumbs.db", "notes.txt"):
        (folder / "猫" / name).write_text("no image")
    (folder / "猫" / "cut.png").write_bytes((folder / "猫" / "0.png").read_bytes()[:100])
    problem = problem_of(folder)
    assert problem.codec.classes == ["café", "猫"]
    assert np.bincount(problem.train.labels).tolist() == [6, 7]
    told = "\n".join(problem.describe())
    assert all(name in told for name in ("broken.jpg", "cut.png", "notes.txt", "8×8")) and "._0" not in told

    stream = io.StringIO()
    unreadable = write_predictions(problem.codec, folder, lambda x: np.tile([0.25, 0.75], (len(x), 1)), stream)
    header, first, *rest = csv.reader(stream.getvalue().splitlines())
    assert header == ["file", "label", "probability_café", "probability_猫"]
    assert first == [str(folder / "cafe\u0301" / "0.png"), "猫", "0.25", "0.75"]
    assert (len(rest), len(unreadable)) == (12, 2)
    with pytest.raises(DataError, match=r"broken\.jpg"):
        problem.codec.encode(folder)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("L", (9, 20), 77), [77, 77, 77]),
        (Image.new("I;16", (8, 8), 32896), [128, 128, 128]),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), [255, 255, 255]),
        (Image.new("RGB", (8, 8), (255, 0, 0)).convert("P"), [255, 0, 0]),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), [255, 0, 0]),
    ],
)
def test_every_mode_gives_its_colour(tmp_path, image, expected):
    path = tmp_path / ("image.tif" if image.mode == "CMYK" else "image.png")
    image.save(path)
    assert next(images.decode([str(path)], (8, 8, 3))).examples[0, 4, 4].tolist() == expected


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
def test_a_sideways_photo_is_turned_upright(tmp_path, suffix):
    if suffix == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    photo, exif = Image.new("RGB", (400, 200)), Image.Exif()
    photo.paste("white", (0, 0, 200, 200))
    exif[0x0112] = 6  # the left edge belongs at the top
    paths = [str(tmp_path / f"photo.{suffix}")]
    photo.save(paths[0], exif=exif.tobytes())
    shape = images.choose_shape(paths, None, 60)
    pixels = next(images.decode(paths, shape)).examples[0]
    assert shape == (68, 34, 3)
    assert pixels[:30].min() > 240 and pixels[38:].max() < 15


def test_heic_without_its_extra_is_refused(monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda name: None)
    with pytest.raises(DataError, match="pip install pillow-heif"):
        images.choose_shape(["photo.HEIC"], None, None)


def test_resume_keeps_the_size_and_decodes_only_without_the_cache(problem_of, tmp_path, monkeypatch):
    folder = fill(tmp_path / "data", size=(100, 100))
    first = problem_of(folder, seconds=60)
    first.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(images, "decode")
        assert problem_of(folder, seconds=9999, saved=tmp_path).shape == first.shape == (48, 48, 3)
    shutil.rmtree(tmp_path / "cache")
    np.testing.assert_array_equal(everything(problem_of(folder, saved=tmp_path).train), everything(first.train))
    Image.new("RGB", (100, 100)).save(folder / "cat" / "0.png")
    with pytest.raises(DataError, match="not the data"):
        problem_of(folder, saved=tmp_path)


def test_processes_and_lists_of_files_give_the_same_pixels(problem_of, tmp_path, monkeypatch):
    files = sorted(fill(tmp_path / "data").glob("*/*"))
    problem = problem_of(files, [path.parent.name for path in files])
    monkeypatch.setattr(decoding, "_PARALLEL_FILES", 1)
    np.testing.assert_array_equal(problem.codec.encode(tmp_path / "data"), everything(problem.train))


def test_image_files_are_put_on_the_scale_of_the_training_arrays(problem_of, tmp_path):
    Image.new("L", (8, 8), 51).save(tmp_path / "grey.png")
    x, y = np.random.default_rng(0).random((10, 8, 8)), [0, 1] * 5
    assert problem_of(x, y).codec.encode(tmp_path / "grey.png") == pytest.approx(0.2)
    with pytest.raises(DataError, match="cannot take image files"):
        problem_of(x - 0.5, y).codec.encode(tmp_path / "grey.png")


def test_held_out_image_files_are_put_on_that_scale_too(problem_of, tmp_path):
    folder = fill(tmp_path / "data", mode="L")
    problem = problem_of(np.random.default_rng(0).random((10, 8, 8)), ["cat", "dog"] * 5, test=str(folder))
    assert everything(problem.test)[0, ..., 0] == pytest.approx(np.asarray(Image.open(folder / "cat/0.png")) / 255)


def test_arrays_on_the_other_scale_are_refused(problem_of):
    x, y = np.random.default_rng(0).integers(0, 256, (10, 8, 8), np.uint8), [0, 1] * 5
    with pytest.raises(DataError, match=r"test images have pixels from 0 to 255.*Divide"):
        problem_of(x / 255, y, x, y)
    with pytest.raises(DataError, match=r"validation images have pixels from 0 to 1,.*Multiply"):
        problem_of(x, y, validation_data=(x / 255, y))
    codec = problem_of(x, y).codec
    with pytest.raises(DataError, match="Multiply"):
        codec.encode(x / 255)
    assert codec.encode(x // 200).max() == 1  # merely dark


def test_sixteen_bit_images_keep_every_shade(problem_of, tmp_path):
    shades = np.random.default_rng(0).integers(0, 1024, (2, 6, 8, 8), np.uint16)
    for (label, number), _ in np.ndenumerate(shades[..., 0, 0]):
        (tmp_path / f"scans/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(shades[label, number]).save(tmp_path / f"scans/{label}/{number}.tif")
    fresh, cached = (problem_of(tmp_path / "scans") for _ in range(2))
    for pixels in (everything(fresh.train), everything(cached.train), fresh.codec.encode(tmp_path / "scans")):
        np.testing.assert_array_equal(np.rint(pixels * 257).ravel(), shades.ravel())
    with pytest.raises(DataError, match="divided by 257"):
        fresh.codec.encode(shades[0])
    assert fresh.codec.encode(shades[0] / 257).shape == (6, 8, 8, 1)


@pytest.mark.parametrize("scaled", [lambda x: x / 127.5 - 1, lambda x: (x - x.mean()) / x.std(), lambda x: x / 100])
def test_raw_pixels_are_refused_however_the_training_ones_were_scaled(problem_of, scaled):
    x, y = np.random.default_rng(0).integers(0, 100, (10, 8, 8), np.uint8), [0, 1] * 5
    with pytest.raises(DataError, match=r"test images have pixels of about.*Scale them alike"):
        problem_of(scaled(x), y, x, y)
    merely_bright = 2 * scaled(x)
    assert problem_of(scaled(x), y).codec.encode(merely_bright)[..., 0] == pytest.approx(merely_bright)


def test_images_without_class_folders_are_explained(problem_of, tmp_path):
    with pytest.raises(DataError, match="no class folders"):
        problem_of(fill(tmp_path / "data") / "cat")
