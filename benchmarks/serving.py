"""The time for one raw row through an export's predict.py: python -m benchmarks.serving RUN TABLE.csv"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 1000


def milliseconds(call, inputs):
    """The median and the 99th percentile."""
    call(inputs[0])
    times = []
    for each in inputs:
        start = time.perf_counter()
        call(each)
        times.append(time.perf_counter() - start)
    return "{:.2f} ms ({:.2f})".format(*np.quantile(times, [0.5, 0.99]) * 1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--format", default="onnx")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        command = ["export", options.run, "--format", options.format, "--output", folder]
        subprocess.run([sys.executable, "-m", "deepswarm_tf", *command], check=True)
        script = runpy.run_path(f"{folder}/predict.py")
        for name, dtype in (("Typed values", None), ("All values as text", str)):
            rows = pd.read_csv(options.table, nrows=ROWS, dtype=dtype).to_dict("records")
            print(f"{name}: {milliseconds(script['predict'], [[row] for row in rows])}")
        predictor = script["PREDICTOR"]
        encoded = [next(iter(predictor.read(predictor.codec, row))).inputs for row in rows]
        print(f"The model alone: {milliseconds(predictor.run, encoded)}")
