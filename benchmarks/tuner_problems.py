"""Problems that need no training. Each is written once against KerasTuner's `hp`, and returns a loss."""

import json
import math
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from random import Random
from typing import Any

import optuna
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge

_FRIEDMAN = make_friedman1(400, noise=0.5, random_state=0)


class Macro:
    """NAS-Bench-Macro (Su et al. 2021): eight layers, each one of three blocks. A training is one of three runs."""

    LAYERS = 8
    BLOCKS = ("identity", "mb3_k3", "mb6_k5")

    def __init__(self, table: Path) -> None:
        self.rows = json.loads(table.read_text())
        means = sorted((row["mean_acc"] for row in self.rows.values()), reverse=True)
        self._threshold = means[math.ceil(0.002 * len(means)) - 1]

    def accuracy(self, network: str, noise: Random) -> float:
        return noise.choice(self.rows[network]["test_acc"])

    def is_top(self, network: str) -> bool:
        return self.rows[network]["mean_acc"] >= self._threshold

    def network(self, hp: Any) -> str:
        blocks = (hp.Choice(f"layer_{at}", list(self.BLOCKS)) for at in range(self.LAYERS))
        return "".join(str(self.BLOCKS.index(block)) for block in blocks)


def network_like(hp: Any) -> float:
    """Made up, in the shape of a network's error: the best rate depends on the optimizer. The least is 0.05."""
    optimizer = hp.Choice("optimizer", ["adam", "sgd", "rmsprop"])
    rate = math.log10(hp.Float("rate", 1e-5, 1.0, sampling="log"))
    ideal, floor = {"adam": (-2.8, 0.010), "sgd": (-1.3, 0.0), "rmsprop": (-3.2, 0.020)}[optimizer]
    with hp.conditional_scope("optimizer", ["sgd"]):
        if optimizer == "sgd":
            momentum = hp.Float("momentum", 0.0, 0.99)
            ideal, floor = ideal + 0.5 * math.log10(1.01 - momentum), 0.05 * (momentum - 0.85) ** 2
    width = math.log2(hp.Int("width", 8, 1024, sampling="log"))
    decay = math.log10(hp.Float("decay", 1e-7, 1e-1, sampling="log"))
    dropout = hp.Float("dropout", 0.0, 0.7)
    miss = rate - ideal
    error = floor + (0.08 if miss > 0 else 0.03) * miss**2 + 0.002 * (width - 8) ** 2
    return min(0.9, 0.05 + error + 0.15 * (dropout - 0.04 * width) ** 2 + 0.002 * (decay + 4) ** 2)


def kernel_ridge(hp: Any) -> float:
    """A real model: kernel ridge regression on Friedman's first problem; 1 − R² on held-out rows."""
    kernel = hp.Choice("kernel", ["rbf", "laplacian", "polynomial"])
    alpha = hp.Float("alpha", 1e-6, 1e2, sampling="log")
    gamma = hp.Float("gamma", 1e-3, 1e2, sampling="log")
    columns = hp.Int("columns", 1, 10)
    shape = {}
    with hp.conditional_scope("kernel", ["polynomial"]):
        if kernel == "polynomial":
            shape = {"degree": hp.Int("degree", 1, 5), "coef0": hp.Float("coef0", 1e-2, 1e1, sampling="log")}
    x, y = _FRIEDMAN
    model = KernelRidge(alpha=alpha, kernel=kernel, gamma=gamma, **shape)
    with warnings.catch_warnings(action="ignore"):  # of ill-conditioned kernels, which simply score badly
        model.fit(x[:150, :columns], y[:150])
    return min(1.0, float(((model.predict(x[150:, :columns]) - y[150:]) ** 2).mean() / y[150:].var()))


class OptunaAsHp:
    """Lets Optuna answer the same questions, in its own define-by-run way."""

    def __init__(self, trial: Any) -> None:
        self._trial = trial

    def Choice(self, name: str, values: list[Any]) -> Any:
        return self._trial.suggest_categorical(name, values)

    def Float(self, name: str, low: float, high: float, sampling: str = "linear") -> float:
        return self._trial.suggest_float(name, low, high, log=sampling == "log")

    def Int(self, name: str, low: int, high: int, sampling: str = "linear") -> int:
        return self._trial.suggest_int(name, low, high, log=sampling == "log")

    def conditional_scope(self, name: str, values: list[Any]) -> AbstractContextManager[None]:
        return nullcontext()


def tpe_study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))


def tpe_trainings_to_top(macro: Macro, seed: int, limit: int) -> float:
    """A network that TPE suggests again is free, and gets its first score."""
    study, noise = tpe_study(seed), Random(seed)
    scores: dict[str, float] = {}
    while len(scores) < limit and len(study.get_trials(deepcopy=False)) < 10 * limit:
        trial = study.ask()
        network = macro.network(OptunaAsHp(trial))
        if network not in scores:
            scores[network] = macro.accuracy(network, noise)
        if macro.is_top(network):
            return len(scores)
        study.tell(trial, -scores[network])
    return math.inf
