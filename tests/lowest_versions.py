"""One use of each library that setup.cfg names. .ci/lowest runs it in a folder with the newest Keras in `newest`."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pillow_heif
import soundfile
from PIL import Image

import deepswarm_tf
from deepswarm_tf.startup import import_keras
from deepswarm_tf.storage import pretrained

SHORT = {"backend.epochs": 2, "final.epochs": 12, "final.finalists": 0, "max_parameters": 60_000}
rng = np.random.default_rng(0)


def search(name, data, *labels, **arguments):
    print(name, flush=True)
    result = deepswarm_tf.search(
        data, *labels, trials=1, run=f"run-{name}", overrides=SHORT, verbose=False, **arguments
    )
    assert not result.summary["failed_trials"]
    assert (result.folder / "report.html").stat().st_size
    return result


def arrays_and_exports():
    y = np.arange(600) % 3
    x = rng.integers(0, 100, (600, 12, 12), np.uint8)
    x[np.arange(600), 1 + 4 * y] += 120
    result = search("arrays", x, y)
    assert (result.predict(x) == y).mean() > 0.9
    for format in ("savedmodel", "litert", "litert-int8", "onnx"):
        print(format, flush=True)
        assert result.export(format).largest_difference < (0.3 if format == "litert-int8" else 1e-3)


def tables():
    size = rng.normal(size=400)
    days = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d").to_numpy()
    table = pd.DataFrame({"size": size, "colour": rng.choice(["red", "blue"], 400), "ends": rng.permutation(days)})
    table.loc[::9, "ends"] = "9999-12-31"
    table["kind"] = np.where(size > 0, "large", "small")
    assert pd.to_datetime(table["ends"]).dt.year.max() == 9999
    for suffix, write in (("csv", table.to_csv), ("parquet", table.to_parquet), ("xlsx", table.to_excel)):
        write(f"table.{suffix}", index=False)
        result = search(suffix, f"table.{suffix}", target="kind")
        assert (result.predict(f"table.{suffix}") == table["kind"]).mean() > 0.8


def sounds():
    for label, pitch in (("low", 0.2), ("high", 0.9)):
        Path("sounds", label).mkdir(parents=True)
        for number, suffix in enumerate(["wav", "flac", "ogg", "mp3"] * 8):
            tone = np.sin(pitch * np.arange(rng.integers(2000, 4000))) / 2
            soundfile.write(f"sounds/{label}/{number}.{suffix}", tone + rng.normal(0, 0.02, len(tone)), 8000)
    assert search("sounds", "sounds").validation_score > 0.9


def pretrained_weights():
    assert pretrained.download_size("mobilenetv3_small") > 1e7
    assert pretrained.tensors(None, "mobilenetv3_small")["conv_stem.weight"].shape == (16, 3, 3, 3)


def image_folder():
    pillow_heif.register_heif_opener()
    for label, level in (("dark", 0), ("light", 150)):
        Path("photos", label).mkdir(parents=True)
        for number, suffix in enumerate(["avif", "heic", "jpg", "png", "webp"] * 12):
            pixels = level + rng.integers(0, 100, (16, 16, 3), np.uint8)
            Image.fromarray(pixels).save(f"photos/{label}/{number}.{suffix}")
    result = search("photos", "photos")
    assert result.write_predictions("photos/light", io.StringIO()) == []
    assert list(result.predict("photos/light")) == ["light"] * 60


def model_from_the_newest_keras():
    """It is made by the command, so a worker process runs too."""
    print("newest Keras", flush=True)
    settings = [f"--set={key}={value}" for key, value in SHORT.items()]
    subprocess.run(
        [sys.executable, "-m", "deepswarm_tf", "digits", "--trials=1", "--run=run-newest", *settings],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([os.path.abspath("newest"), *sys.path])},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    assert import_keras().saving.load_model("run-newest/best.keras").output_shape == (None, 10)


def tuner():
    print("tuner", flush=True)
    from deepswarm_tf.tuner import AntColony

    keras = import_keras()

    def build(hp):
        model = keras.Sequential([keras.layers.Dense(hp.Int("units", 2, 8)), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        return model

    tuned = AntColony(build, objective="loss", max_trials=2, directory="tuner")
    tuned.search(rng.normal(size=(32, 3)), rng.normal(size=32), verbose=0)
    assert [trial.status for trial in tuned.oracle.get_best_trials(2)] == ["COMPLETED"] * 2


def ray_client():
    import deepswarm_tf.run.workers.cluster as cluster

    assert issubclass(cluster.ray.exceptions.AuthenticationError, ConnectionError)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    readers = (tables, image_folder, sounds, pretrained_weights)
    for check in (arrays_and_exports, *readers, model_from_the_newest_keras, tuner, ray_client):
        check()
    print("The lowest versions work.")
