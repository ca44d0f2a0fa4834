"""On a GPU: CIFAR-10 (JPEG) without pretrained weights, and photos against a fine-tuned DINOv2.

    KERAS_BACKEND=jax python -m benchmarks.gpu --data DIRECTORY

DIRECTORY holds `cifar10` and the suite's photo sets, each with `train` and `test`. The peer needs PyTorch and
transformers. Each run is a whole process with an empty compilation cache. Rows that are recorded are skipped.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import records, releases, suite
from benchmarks.suite_sets import SETS
from deepswarm_tf.train.device import gpus

RESULTS = records.RESULTS / "gpu.jsonl"
KEY_NAMES = ("gpu", "data", "tool", "limit", "seed")
PEER = "dinov2 fine-tuning"
MAX_CIFAR_ERRORS = {120: 0.067, 300: 0.060}  # by the limit in seconds
PHOTO_SECONDS = 60
PHOTO_SETS = [name for name, data in SETS.items() if data.kind == "photos"]


def measure_run(run, data_directory):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERAS_HOME"] = str(Path(scratch, "keras"))  # which holds the compilation cache
        if run["data"] != "cifar10":
            return suite.measure(run | {"validation": False}, data_directory, sys.executable, Path(scratch))
        source, run_directory = data_directory / "cifar10", Path(scratch, "run")
        result = releases.measure_run(".", source, run["limit"] / 60, run["seed"], run_directory)
        return result | {"status": "ok", "test_error": 1 - result["test_score"]}


def format_results(rows):
    peer_errors = {(row["data"], row["seed"]): row["test_error"] for row in rows if row["tool"] == PEER}
    lines = []
    for row in (row for row in rows if row["tool"] != PEER):
        is_cifar = row["data"] == "cifar10"
        target = MAX_CIFAR_ERRORS[row["limit"]] if is_cifar else peer_errors.get((row["data"], row["seed"]))
        cells = [row["data"], row["limit"], row["seed"], row["seconds"], f"{row['test_error']:.2%}"]
        lines.append([*cells, "" if target is None else f"{target:.2%}"])
    return records.table(["Data", "Limit, s", "Seed", "Time, s", "Test error", "Target, or the peer's"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--sets", nargs="+", choices=["cifar10", *PHOTO_SETS], default=["cifar10", *PHOTO_SETS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    if not (gpu := next(iter(gpus().values()), None)):
        parser.error("nvidia-smi lists no usable GPU")
    runs = [("cifar10", "ants", seconds) for seconds in MAX_CIFAR_ERRORS]
    runs += [(name, tool, PHOTO_SECONDS) for name in PHOTO_SETS for tool in ("ants", PEER)]

    def read_successes():
        return [row for row in records.read(arguments.results) if row["gpu"] == gpu and row["status"] == "ok"]

    recorded = [{name: row[name] for name in KEY_NAMES} for row in read_successes()]
    for seed in arguments.seeds:
        for run in (dict(zip(KEY_NAMES, (gpu, *values, seed), strict=True)) for values in runs):
            if run["data"] in arguments.sets and run not in recorded:
                records.append(arguments.results, run | measure_run(run, arguments.data))
    print(format_results(read_successes()))


if __name__ == "__main__":
    main()
