"""Does the reported interval hold after hundreds of trials? python -m benchmarks.random_labels

The labels are coin flips, half of each, so every model's true accuracy is 50%.
"""

import argparse
import tempfile

import numpy as np

import deepswarm_tf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 400], help="taken in turn")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--time", default="30s")
    arguments, held = parser.parse_args(), 0
    for seed in arguments.seeds:
        rng, rows = np.random.default_rng(seed), arguments.rows[seed % len(arguments.rows)]
        x, y = rng.normal(size=(rows, 20)), rng.permutation(rows) % 2
        with tempfile.TemporaryDirectory() as run:
            result = deepswarm_tf.search(x, y, time=arguments.time, run=run, seed=seed, verbose=False)
        low, high = result.summary["validation_interval"]
        held += low <= 0.5 <= high
        best = max(trial["score"] or 0 for trial in result.trials)
        print(
            f"{rows} rows, {len(result.trials)} trials: the best scored {best:.1%}; reported "
            f"{result.validation_score:.1%} ({low:.1%} to {high:.1%}); beats the constant guess: "
            f"{result.summary['beats_baseline']}",
            flush=True,
        )
    print(f"The interval includes chance in {held} runs of {len(arguments.seeds)}.")


if __name__ == "__main__":
    main()
