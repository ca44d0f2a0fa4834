"""Our oracles beside KerasTuner's and Optuna's TPE, on problems that need no training.

python -m benchmarks.tuner_peers --table nas-bench-macro_cifar10.json
"""

import argparse
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import keras_tuner
import numpy as np
import sklearn
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from benchmarks import tuner_problems as problems
from benchmarks.records import RESULTS, measured, quartiles
from deepswarm_tf.tuner import AntColonyOracle, GeneticOracle

MIXED = {"network-like": problems.network_like, "kernel ridge": problems.kernel_ridge}
MIXED_TRIALS = 50
Loss = Callable[[Any], float]


class QuickBayesianOracle(keras_tuner.oracles.BayesianOptimizationOracle):
    """KerasTuner's own, with the same prediction less scikit-learn's input checks, which take most of its time."""

    def _make_gpr(self) -> Any:
        gpr = super()._make_gpr()

        def predict(x: np.ndarray, return_std: bool) -> tuple[np.ndarray, np.ndarray]:
            reach = np.sqrt(5 * ((gpr.X_train_ - x) ** 2).sum(axis=1)) / gpr.kernel_.length_scale
            covariance = (1 + reach + reach**2 / 3) * np.exp(-reach)
            solved = solve_triangular(gpr.L_, covariance, lower=True, check_finite=False)
            mean = gpr._y_train_std * (covariance @ gpr.alpha_) + gpr._y_train_mean
            return np.atleast_1d(mean), np.atleast_1d(gpr._y_train_std * math.sqrt(max(0, 1 - solved @ solved)))

        gpr.predict = predict
        return gpr


ORACLES = {
    "AntColony": AntColonyOracle,
    "Genetic": GeneticOracle,
    "KerasTuner Random": keras_tuner.oracles.RandomSearchOracle,
    "KerasTuner Bayesian": QuickBayesianOracle,
}
OURS = ("AntColony", "Genetic")
MACRO_LIMITS = {"KerasTuner Bayesian": 60}


def trials(name: str, loss: Loss, declare: Loss, seed: int, limit: int) -> Iterator[tuple[Any, float]]:
    """What `Tuner.search` does, a trial at a time: each one's hyperparameters, and the seconds it took to create."""
    # KerasTuner takes 0 as unseeded, and adds 1 to its seed for each draw, so near seeds would share their draws.
    seed = (seed + 1) * (1 if name in OURS else 100_003)
    oracle = ORACLES[name](objective=keras_tuner.Objective("loss", "min"), max_trials=limit, seed=seed)
    oracle.verbose = 0
    with tempfile.TemporaryDirectory() as directory:
        keras_tuner.engine.base_tuner.BaseTuner(oracle, declare, directory=directory)
        while True:
            started = time.perf_counter()
            trial = oracle.create_trial("tuner0")
            seconds = time.perf_counter() - started
            if trial.status != "RUNNING":
                return
            oracle.update_trial(trial.trial_id, {"loss": loss(trial.hyperparameters)})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
            yield trial, seconds


def trials_to_top(name: str, macro: problems.Macro, seed: int) -> float:
    """As for TPE, a repeated network is not counted, and gets its first score."""
    limit, noise = MACRO_LIMITS.get(name, 150), Random(seed)
    if name not in ORACLES:
        return problems.tpe_trainings_to_top(macro, seed, limit)
    losses: dict[str, float] = {}

    def loss(hp: Any) -> float:
        network = macro.network(hp)
        if network not in losses:
            losses[network] = -macro.accuracy(network, noise)
        return losses[network]

    for trial, _ in trials(name, loss, macro.network, seed, limit):
        if macro.is_top(macro.network(trial.hyperparameters)):
            return len(losses)
    return math.inf


def best_loss(name: str, loss: Loss, seed: int) -> float:
    if name not in ORACLES:
        study = problems.tpe_study(seed)
        study.optimize(lambda trial: loss(problems.OptunaAsHp(trial)), MIXED_TRIALS)
        return study.best_value
    return min(trial.score for trial, _ in trials(name, loss, loss, seed, MIXED_TRIALS))


def report_cost(name: str, results: Path) -> None:
    """The whole of `create_trial`, KerasTuner's own saving included; the median of the last 20."""
    timed = (1000 * seconds for _, seconds in trials(name, problems.network_like, problems.network_like, 0, 1000))
    for count, more in ((100, 100), (1000, 900)):
        last = list(islice(timed, more))[-20:]
        row = f"milliseconds at {count} trials: {name}"
        print(f"{row:50} {quartiles(measured(results, row, last.__getitem__, range(20), again=True))}", flush=True)


def main() -> None:
    names = [*ORACLES, "Optuna TPE"]
    parts = ["macro", *MIXED, "cost"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tuners", nargs="+", choices=names, default=names)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--results", type=Path, default=RESULTS / "tuner_peers.json", help="peers' are reused from it")
    options = parser.parse_args()
    macro, seeds = problems.Macro(options.table), range(options.first_seed, options.first_seed + options.seeds)
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    with threadpool_limits(1):
        for part in options.parts:
            for name in options.tuners:
                if part != "cost":
                    run = (
                        partial(best_loss, name, MIXED[part]) if part in MIXED else partial(trials_to_top, name, macro)
                    )
                    row = f"{part}: {name}"
                    values = measured(options.results, row, run, seeds, again=name in OURS)
                    print(f"{row:50} {quartiles(values)}", flush=True)
                elif name in OURS:
                    report_cost(name, options.results)


if __name__ == "__main__":
    main()
