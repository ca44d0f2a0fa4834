"""Time and memory on ten times the usual data: python -m benchmarks.large_inputs CHECK [--photos CLASS_FOLDERS]"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import special

import deepswarm_tf
from benchmarks import records
from benchmarks.suite_peers import Task, boosting
from benchmarks.suite_sets import LOG_LOSS, DataSet


def photos(scratch, options):
    """Ten different crops of each photo."""
    rng = np.random.default_rng(0)
    for file in sorted(options.photos.glob("*/*.jpg")):
        (folder := scratch / "photos" / file.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(file) as image:
            for copy, (left, top) in enumerate(rng.uniform(0, 0.3, (10, 2))):
                box = np.array([left, top, left + 0.7, top + 0.7]) * (image.size * 2)
                image.crop(tuple(box)).save(folder / f"{copy}-{file.name}")
    return scratch / "photos", "2m"


def tones(scratch, count, steps):
    """Two pitches, under noise."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    phases = np.arange(steps, dtype="f4") * np.float32(0.05 + 0.01 * y[:, None]) + 7 * rng.random((count, 1), "f4")
    np.savez(scratch / "x.npz", x=(np.sin(phases) + 2 * rng.standard_normal((count, steps), "f4"))[..., None], y=y)
    return scratch / "x.npz", "1m"


def made_up_table(rows, seed):
    """Twelve numbers and four categories, with thresholds, interactions, gaps and a column of 20,000 levels."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    x = rng.normal(size=(12, rows))
    sizes = {"plan": 4, "region": 12, "product": 200, "shop": 20_000}
    levels = {name: (size * rng.random(rows) ** 2).astype(int) for name, size in sizes.items()}
    logits = sum(fixed.normal(0, 0.5, size)[levels[name]] for name, size in sizes.items())
    logits += x[0] + np.sin(2 * x[1]) + x[2] * x[3] + (x[4] > 0.5) * x[5] - np.abs(x[6]) + 0.5 * np.sign(x[7])
    logits += fixed.normal(size=4)[levels["plan"]] * x[8]
    x[0], x[9, rng.random(rows) < 0.1] = np.exp(3 + x[0]), np.nan
    columns = {f"x{place}": values.round(3) for place, values in enumerate(x)}
    columns |= {name: np.char.add(name, values.astype(str)) for name, values in levels.items()}
    return pd.DataFrame({**columns, "label": np.where(rng.random(rows) < special.expit(logits), "yes", "no")})


def million_rows(scratch, _):
    """Laid out as a set of the suite is, so that its peers can run on it."""
    for role, rows, seed in (("train", 1_000_000, 1), ("test", 100_000, 2)):
        made_up_table(rows, seed).to_csv(scratch / f"{role}.csv", index=False)
    return scratch / "train.csv", "1m"


def beside_boosting(scratch, run):
    data = DataSet("tables", LOG_LOSS, "label")
    began = time.monotonic()
    (x, y), (x_test, y_test) = data.read(scratch, "train"), data.read(scratch, "test")
    theirs = data.error(y_test, *boosting(Task(data, x, y, x_test, 0, math.inf, scratch)))
    seconds, result = time.monotonic() - began, deepswarm_tf.load(run)
    ours = data.error(y_test, result.predict_proba(scratch / "test.csv"), result.classes)
    return f"Test log loss {ours:.4f}; histogram boosting {theirs:.4f}, in {seconds:.0f} s"


CHECKS = {
    "million-rows": million_rows,
    "photos": photos,
    "many-signals": lambda scratch, _: tones(scratch, 20_000, 500),
    "long-signals": lambda scratch, _: tones(scratch, 400, 50_000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--time", help="another limit, such as 5m")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run = Path(temporary, "run")
        data, limit = CHECKS[options.check](Path(temporary), options)
        limit, is_table = options.time or limit, data.suffix == ".csv"
        command = [sys.executable, "-m", "deepswarm_tf", "--data", data, "--time", limit, "--run", run]
        command += ["--target", "label"] if is_table else []
        seconds, peak = records.watch(command, stdout=None, stderr=subprocess.STDOUT)
        summary = json.loads((run / "summary.json").read_text())
        print(f"{seconds:.0f} s of {limit}, {peak / 1e9:.2f} GB, {summary['trials']} trials")
        if is_table:
            print(beside_boosting(Path(temporary), run))
