"""A search under a limit on the export, and that export timed and scored apart from the run.

python -m benchmarks.devices DATA_WITH_A_TEST_SET --time 2m --max-size 50kB
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import deepswarm_tf
from benchmarks import records
from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.model.runtimes import open_litert
from deepswarm_tf.settings.schema import DataSettings

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    options, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        command = [sys.executable, "-m", "deepswarm_tf", "--data", options.data, "--run", run, *passed_on]
        seconds, _ = records.watch(command, stdout=None, stderr=subprocess.STDOUT)
        report = deepswarm_tf.load(run).export("litert-int8")
        test = prepare(Dataset(options.data), DataSettings(), seed=0, cache=Path(scratch), saved=run).test
        model, answers, times = open_litert(report.path), [], []
        for example in test.inputs(np.arange(len(test))).astype(np.float32):
            began = time.perf_counter()
            answers.append(model(example[None]).argmax())
            times.append(time.perf_counter() - began)
    error, latency = np.mean(answers != test.labels), 1000 * np.median(times)
    print(
        f"{seconds:.0f} s; the int8 file has {report.bytes:,} bytes, {error:.2%} test error, and takes {latency:.3g} ms"
    )
