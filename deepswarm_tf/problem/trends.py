"""The linear path of a regression. Networks see each number only within its training range; beyond that, the
prediction goes on at the slope that the training rows clearly show, or stays level if they show none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MOST_ROWS, MOST_FEATURES = 20_000, 400
_FEWEST_VALUES = 10
_CLEAR = 5.0  # standard errors
_FAR = np.finfo(np.float32).max


@dataclass(frozen=True)
class Trend:
    """By input feature. The slopes are (features, outputs)."""

    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def held(self, inputs: np.ndarray) -> np.ndarray:
        return np.clip(inputs, self.low, self.high)

    def level(self) -> "Trend":
        return Trend(self.low, self.high, np.zeros_like(self.below), np.zeros_like(self.above))

    def beyond(self, inputs: np.ndarray) -> np.ndarray:
        """What is added to the outputs."""
        excess = inputs - self.held(inputs)
        return np.minimum(excess, 0) @ self.below + np.maximum(excess, 0) @ self.above

    @classmethod
    def learn(
        cls, inputs: np.ndarray, labels: np.ndarray, numbers: Mapping[int, tuple[np.ndarray, float, float]]
    ) -> "Trend":
        """`numbers` has, by its place among the inputs, each number in the unit that it has there beyond its range,
        and the two inputs at which that range ends."""
        low, high = (np.full(inputs.shape[1], end, np.float32) for end in (-_FAR, _FAR))
        slopes = np.zeros((2, inputs.shape[1], labels.shape[1]), np.float32)
        for place, (_, *ends) in numbers.items():
            low[place], high[place] = ends
        varied = {at: each for at, (each, _, _) in numbers.items() if len(np.unique(each)) >= _FEWEST_VALUES}
        if varied and inputs.shape[1] <= MOST_FEATURES and len(inputs) > 2 * (inputs.shape[1] + len(varied)):
            others = np.delete(inputs, list(varied), axis=1)
            slopes[:, list(varied)] = _clear_slopes(np.column_stack(list(varied.values())), others, labels)
        return cls(low, high, *slopes)


def _clear_slopes(numbers: np.ndarray, others: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(2, numbers, outputs): in the lower and the upper half of each range, where both are clear and of one sign."""
    centred = numbers.astype(np.float64) - (numbers.min(axis=0) + numbers.max(axis=0)) / 2
    x = np.hstack([np.minimum(centred, 0), np.maximum(centred, 0), others])
    x -= x.mean(axis=0)
    sizes = np.linalg.norm(x, axis=0) + 1e-30
    x, y = x / sizes, labels - labels.mean(axis=0, dtype=np.float64)
    inverse = np.linalg.inv(x.T @ x + 1e-8 * np.eye(x.shape[1]))
    solver, halves = inverse @ x.T, slice(2 * numbers.shape[1])
    fit = solver @ y
    squares = (y - x @ fit) ** 2 * len(x) / (len(x) - x.shape[1])
    # The usual variance, or White's where the errors grow with the number.
    variance = np.maximum(np.diag(inverse)[halves, None] * squares.mean(axis=0), solver[halves] ** 2 @ squares)
    signs = (np.sign(fit[halves]) * (fit[halves] ** 2 > _CLEAR**2 * variance)).reshape(2, numbers.shape[1], -1)
    return (fit / sizes[:, None])[halves].reshape(signs.shape) * (signs[0] * signs[1] > 0)
