"""A Gaussian process small enough to refit for every proposal.

scikit-learn's takes a second to import, and its optimiser's cost is not bounded; this one takes a fixed few steps.
"""

import numpy as np

_STEPS = 10
_STEP_SIZE = 0.3  # in standard deviations of the prior
# Log-normal priors: a typical value, and the standard deviation of its logarithm.
_WEIGHT_SPREAD = 0.6
_SIGNAL, _SIGNAL_SPREAD = 1.0, 0.8
_TREND, _TREND_SPREAD = 1.0, 1.2
_NOISE, _NOISE_SPREAD = 0.01, 2.0
_OFFSET = 1.0  # variance of the unknown mean


class GaussianProcess:
    """A linear trend, for each choice's own effect, plus Matérn 5/2, for how choices interact.

    Both scale the columns of one group by one weight, which is fitted, starting from `weights`.
    """

    def __init__(self, points: np.ndarray, targets: np.ndarray, group: np.ndarray, weights: np.ndarray) -> None:
        self._centre = points.mean(axis=0)
        self._points, self._targets, self._group = points - self._centre, targets, group
        prior = np.log([*weights, _SIGNAL, _TREND, _NOISE])
        spread = np.array([_WEIGHT_SPREAD] * len(weights) + [_SIGNAL_SPREAD, _TREND_SPREAD, _NOISE_SPREAD])
        logs, velocity, power = prior.copy(), np.zeros_like(prior), np.zeros_like(prior)
        for step in range(1, _STEPS + 1):  # Adam, on the log posterior
            self._set(logs)
            gradient = self._likelihood_gradient() - (logs - prior) / spread**2
            velocity = 0.6 * velocity + 0.4 * gradient
            power = 0.9 * power + 0.1 * gradient**2
            logs += _STEP_SIZE * spread * velocity / (1 - 0.6**step) / (np.sqrt(power / (1 - 0.9**step)) + 0.1)
        self._set(logs)
        self._condition()

    def expect(self, pending: np.ndarray) -> None:
        """Count points as measured at their predicted mean, so that their surroundings look less worth exploring."""
        self._targets = np.concatenate([self._targets, self.predict(pending)[0]])
        self._points = np.vstack([self._points, pending - self._centre])
        self._condition()

    def predict(self, points: np.ndarray, beyond: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation. `beyond` is each point's weighted squared length outside the columns."""
        points = points - self._centre
        covariance = self._kernel(*self._compare(points, beyond))
        own = self._signal + _OFFSET + self._trend * (self._lengths(points) + beyond)
        variance = own - ((covariance @ self._precision) * covariance).sum(axis=1)
        return covariance @ self._coefficients, np.sqrt(np.maximum(variance, 0))

    def _set(self, logs: np.ndarray) -> None:
        self.weights = np.exp(logs[:-3])
        self._signal, self._trend, self._noise = np.exp(logs[-3:])

    def _lengths(self, points: np.ndarray) -> np.ndarray:
        return points**2 @ self.weights[self._group]

    def _compare(self, points: np.ndarray, beyond: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Weighted inner products with the measured points, and distances from them times √5."""
        products = (points * self.weights[self._group]) @ self._points.T
        squared = (self._lengths(points) + beyond)[:, None] + self._lengths(self._points) - 2 * products
        return products, np.sqrt(5 * np.maximum(squared, 0))

    def _kernel(self, products: np.ndarray, reach: np.ndarray) -> np.ndarray:
        return self._signal * (1 + reach + reach**2 / 3) * np.exp(-reach) + self._trend * products + _OFFSET

    def _condition(self) -> tuple[np.ndarray, np.ndarray]:
        products, reach = self._compare(self._points)
        self._precision = np.linalg.inv(self._kernel(products, reach) + self._noise * np.eye(len(reach)))
        self._coefficients = self._precision @ self._targets
        return products, reach

    def _likelihood_gradient(self) -> np.ndarray:
        """By the logarithms of the weights, the signal, the trend and the noise."""
        points, (products, reach) = self._points, self._condition()
        by_kernel = (np.outer(self._coefficients, self._coefficients) - self._precision) / 2
        fading = by_kernel * self._signal * np.exp(-reach)
        by_squared = fading * -5 / 6 * (1 + reach)
        by_products = self._trend * by_kernel - 2 * by_squared
        by_column = 2 * by_squared.sum(axis=1) @ points**2 + (points * (by_products @ points)).sum(axis=0)
        by_weight = np.bincount(self._group, by_column, len(self.weights)) * self.weights
        by_signal = (fading * (1 + reach + reach**2 / 3)).sum()
        return np.array(
            [*by_weight, by_signal, self._trend * (by_kernel * products).sum(), self._noise * by_kernel.trace()]
        )
