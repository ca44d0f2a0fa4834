"""Which trainings make up the delivered model, and what that choice is worth on rows that had no part in it.

Members are added greedily, by their held-out outputs (Caruana et al. 2004). Choosing among many flatters the score on
the rows that chose, so the whole choice is repeated without each fifth of them and scored on that fifth. Like bootstrap
bias correction (Tsamardinos et al. 2018), this needs no training.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import special

from deepswarm_tf.problem.calibration import from_logits
from deepswarm_tf.problem.metrics import Metric
from deepswarm_tf.sources.examples import Task
from deepswarm_tf.space.cost import Cost

_PARTS = 5
_SHORTLIST, _ROUNDS = 10, 8
_HOPELESS = 2.0  # times the best loss
_CLEAR_GAIN = 0.002  # of the loss, which a new member must bring to be worth its size and time
_ANY_GAIN = 1e-4
_NEARLY = 0.04  # of the loss: a few thousand rows cannot rank models that are closer
_HALVES, _LIKE_ENOUGH = ("fitted", "bagged"), 1.6  # times the best loss

Shares = dict[tuple[int, int], float]  # by entry and check
# Logits, and a matrix with a row of 0 and 1 for each set of examples → the loss on each set.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Entry:
    training: int
    logits: np.ndarray  # (checks, examples, outputs), calibrated; first the check whose weights were kept
    cost: Cost
    has_weights: bool = True
    shared: Mapping[Hashable, Cost] = field(default_factory=dict)  # of frozen branches, which a blend pays for once
    # Where held-out losses cannot weigh the two kinds against each other, each gets half, unless it is far behind.
    half: Literal["fitted", "bagged"] | None = None


@dataclass(frozen=True)
class Blend:
    shares: dict[int, float]  # by training, the largest first
    cross_fitted: np.ndarray | None = None  # the logits of choices made without each row; None if those were the same
    compared: int = 1


def choose_blend(
    entries: Sequence[Entry], loss: Loss, admits: Callable[[Cost], bool], most: int | None, averages: bool = False
) -> Blend:
    """At least one entry has weights. With `averages`, for small networks, it begins from all that are nearly best."""
    count = entries[0].logits.shape[1]
    part = np.random.default_rng(0).permutation(count) % min(_PARTS, count)
    sets = np.array([part >= 0, *(part != each for each in range(part.max() + 1))])
    losses = [np.array([loss(check, sets) for check in entry.logits]) for entry in entries]

    def choose(place: int) -> Shares:
        """On one set. On the first, which is all rows, only what can be delivered counts."""
        checks = {at: int(each[:, place].argmin()) if place else 0 for at, each in enumerate(losses)}
        usable = {
            (at, check): losses[at][check, place] for at, check in checks.items() if place or entries[at].has_weights
        }
        halves = [{key: each for key, each in usable.items() if entries[key[0]].half == half} for half in _HALVES]
        if most != 1 and all(half and min(half.values()) <= _LIKE_ENOUGH * min(usable.values()) for half in halves):
            first = among(halves[0], place, lambda cost: admits(cost * 2))
            spent = _cost(entries[at] for at, _ in first)
            both = first | among(halves[1], place, lambda cost: admits(cost + spent))
            if admits(_cost(entries[at] for at, _ in both)):
                return {key: share / 2 for key, share in both.items()}
        return among(usable, place, admits)

    def among(usable: dict[tuple[int, int], float], place: int, admits: Callable[[Cost], bool]) -> Shares:
        """`usable` has each one's loss."""
        best = min(usable.values())
        listed = [
            each for each in sorted(usable, key=usable.__getitem__) if best <= 0 or usable[each] <= _HOPELESS * best
        ]
        listed = listed[: 1 if most == 1 else _SHORTLIST]
        picks = _greedy(
            [entries[at].logits[check] for at, check in listed],
            [entries[at] for at, _ in listed],
            lambda logits: float(loss(logits, sets[place : place + 1])[0]),
            admits,
            sum(usable[each] <= best + _NEARLY * abs(best) for each in listed) if averages else 1,
        )
        return {listed[at]: share for at, share in picks.items()}

    chosen, *others = map(choose, range(len(sets)))
    shares = {entries[at].training: share for (at, _), share in sorted(chosen.items(), key=lambda each: -each[1])}
    if all(other == chosen for other in others):
        return Blend(shares, None, len(entries))
    cross_fitted = np.zeros(entries[0].logits.shape[1:], np.float32)
    for number, other in enumerate(others):
        for (at, check), share in other.items():
            cross_fitted[part == number] += share * entries[at].logits[check, part == number]
    return Blend(shares, cross_fitted, len(entries))


def _cost(members: Iterable[Entry]) -> Cost:
    parts = {key: cost for each in members for key, cost in ((each.training, each.cost), *each.shared.items())}
    return sum(parts.values(), Cost(0, 0, networks=0))


def _greedy(
    logits: list[np.ndarray],
    entries: list[Entry],
    loss: Callable[[np.ndarray], float],
    admits: Callable[[Cost], bool],
    first: int,
) -> dict[int, float]:
    """Each one's share, beginning with the mean of the `first` few. A weaker model may help only in a half step."""
    while first > 1 and not (
        admits(_cost(entries[:first])) and loss(np.mean(logits[:first], axis=0)) < loss(logits[0])
    ):
        first -= 1
    shares, blended = dict.fromkeys(range(first), 1 / first), np.mean(logits[:first], axis=0)
    best = loss(blended)
    for rounds in range(first + 1, first + 1 + _ROUNDS * (len(logits) > 1)):
        offers = {
            (at, step): loss(blended + step * (each - blended)) + (0 if at in shares else _CLEAR_GAIN * abs(best))
            for at, each in enumerate(logits)
            if at in shares or admits(_cost(entries[member] for member in (*shares, at)))
            for step in (1 / rounds, 0.5 / rounds)
        }
        pick, step = min(offers, key=offers.__getitem__)
        if not offers[pick, step] < best - _ANY_GAIN * abs(best):
            break
        blended = blended + step * (logits[pick] - blended)
        shares = {at: (1 - step) * shares.get(at, 0) + step * (at == pick) for at in (*shares, pick)}
        best = loss(blended)
    return shares


def smooth_loss(labels: np.ndarray, task: Task, metric: Metric) -> Loss:
    """Stands in for a built-in metric: most move in steps, and a greedy choice would chase single examples."""
    spread = np.maximum(labels.std(axis=0), 1e-30) if metric.name == "r2" else 1

    def loss(logits: np.ndarray, sets: np.ndarray) -> np.ndarray:
        if task == "classification":
            each = -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        elif task == "multilabel":
            each = (np.logaddexp(0, logits) - logits * labels).mean(axis=1)
        elif metric.name == "rmsle":
            each = ((np.log1p(np.maximum(logits, 0)) - np.log1p(labels)) ** 2).mean(axis=1)
        else:
            errors = np.abs(logits.astype(np.float64) - labels) / spread
            each = (errors if metric.name == "mae" else errors**2).mean(axis=1)
        return sets @ each / sets.sum(axis=1)

    return loss


def metric_loss(labels: np.ndarray, task: Task, metric: Metric, decision_weights: list[float] | None) -> Loss:
    def loss(logits: np.ndarray, sets: np.ndarray) -> np.ndarray:
        answers = metric.answers(from_logits(logits, task), decision_weights)
        return np.array([on_rows(answers, rows) for rows in sets])

    def on_rows(answers: np.ndarray, rows: np.ndarray) -> float:
        try:
            score = metric.score(labels[rows], answers[rows])
        except (ValueError, ZeroDivisionError):  # a user's metric may be undefined without some class
            return np.inf
        return np.inf if np.isnan(score) else -metric.merit(score)

    return loss
