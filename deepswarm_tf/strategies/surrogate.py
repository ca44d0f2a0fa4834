"""Picks which of many free candidates is worth a training. The colony and the genetic search share it."""

from collections.abc import Callable, Sequence
from random import Random
from statistics import NormalDist

import numpy as np

from deepswarm_tf.space.choices import Candidate, Space
from deepswarm_tf.strategies.features import Features, Layout
from deepswarm_tf.strategies.gaussian_process import GaussianProcess
from deepswarm_tf.strategies.history import History
from deepswarm_tf.strategies.messages import Pace

_BEST_KEPT, _OTHERS_KEPT, _PENDING_KEPT = 60, 60, 64  # these bound the cost of a fit
_OPTIMISM = 2.0  # standard deviations added to the predicted mean
_OPTIMISM_WITH_LOG_PRIOR = 0.5  # less, since what is untried is then mostly what the prior rates as poor
_TIE_NOISE = 0.25  # noise on the promise before any result; it fades as results come
_LEAST_LOG_PRIOR = -20.0
_CHOICE_WEIGHT = 1.5  # shared among the choices of a typical walk
_TRAIT_WEIGHT = 1.5  # shared among the traits, each in units of its spread among the candidates
_LEAST_TRAIT_VARIANCE = 0.1
_REFINEMENTS = 4
_PROMISING = 3

Promise = Callable[[Sequence[Candidate]], np.ndarray]


class Surrogate:
    """A Gaussian process on rank-normalised fitness, around the prior. It holds nothing that a replay would miss."""

    def __init__(self, space: Space, history: History) -> None:
        self._history = history
        self._features = Features(space)

    def pick(
        self,
        candidates: Sequence[Candidate],
        pace: Pace,
        rng: Random,
        vary: Callable[[list[Candidate]], Candidate | None],
        variations: int,
    ) -> Candidate:
        """The most promising of the candidates, and of the `variations` that `vary` makes of the best of them."""
        promise = self._fit(pace, candidates)
        noise = _TIE_NOISE / (1 + len(self._history.fitness))
        seen = {candidate.key for candidate in candidates}

        def rated(batch: Sequence[Candidate]) -> list[tuple[float, Candidate]]:
            return [(value + rng.gauss(0, noise), one) for value, one in zip(promise(batch), batch, strict=True)]

        def best(ratings: list[tuple[float, Candidate]]) -> list[tuple[float, Candidate]]:
            return sorted(ratings, key=lambda rating: -rating[0])[:_PROMISING]

        leaders = best(rated(candidates))
        # Before any result there is only the prior to climb, and climbing it would make every search start alike.
        for _ in range(_REFINEMENTS if self._history.fitness else 0):
            batch = []
            for _ in range(variations // _REFINEMENTS):
                varied = vary([candidate for _, candidate in leaders])
                if varied and varied.key not in seen and varied.key not in self._history.candidates:
                    seen.add(varied.key)
                    if pace.affords(varied):
                        batch.append(varied)
            leaders = best(leaders + rated(batch))
        return leaders[0][1]

    def _fit(self, pace: Pace, sample: Sequence[Candidate]) -> Promise:
        def log_prior(candidates: Sequence[Candidate]) -> np.ndarray:
            return np.array([max(_LEAST_LOG_PRIOR, pace.log_prior_of(candidate)) for candidate in candidates])

        history = self._history
        keys = self._remembered(pace)
        if not keys:
            return log_prior
        scored = [history.candidates[key] for key in keys]
        pending = [history.candidates[key] for key in history.pending if key not in history.fitness][-_PENDING_KEPT:]
        layout = Layout(self._features, scored + pending)
        points = layout.points[: len(scored)]
        targets = _normal_scores(np.array([history.fitness[key] for key in keys])) - log_prior(scored)

        choice_weight = _CHOICE_WEIGHT / max(1.0, float(np.mean([len(one.choices) for one in scored])))
        variances = np.bincount(layout.group, np.vstack([points, layout.place(sample)[0]]).var(axis=0))
        trait_weights = _TRAIT_WEIGHT / max(1, layout.is_trait.sum()) / np.maximum(variances, _LEAST_TRAIT_VARIANCE)
        weights = np.where(layout.is_trait, trait_weights, choice_weight)
        optimism = _OPTIMISM_WITH_LOG_PRIOR if pace.log_prior else _OPTIMISM
        process = GaussianProcess(points, targets - targets.mean(), layout.group, weights)
        if pending:
            process.expect(layout.points[len(scored) :])

        def promise(candidates: Sequence[Candidate]) -> np.ndarray:
            placed, novelty = layout.place(candidates)
            mean, deviation = process.predict(placed, novelty @ np.append(process.weights, choice_weight))
            return log_prior(candidates) + mean + optimism * deviation

        return promise

    def _remembered(self, pace: Pace) -> list[str]:
        """The best results, and an even sample of the rest."""
        fitness = self._history.fitness
        ranked = sorted(
            (key for key in fitness if pace.is_relevant(self._history.candidates[key])), key=lambda key: -fitness[key]
        )
        rest = ranked[_BEST_KEPT:]
        if len(rest) > _OTHERS_KEPT:
            rest = [rest[round(at)] for at in np.linspace(0, len(rest) - 1, _OTHERS_KEPT)]
        return ranked[:_BEST_KEPT] + rest


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Ranks, spread like a standard normal sample, so that neither units nor outliers matter. Ties share a score."""
    ordered = np.sort(values)
    shares = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(values))
    return np.array([NormalDist().inv_cdf(share) for share in shares])
