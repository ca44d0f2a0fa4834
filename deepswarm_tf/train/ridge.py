"""A linear head in closed form, and what it would say of each row had that row been left out.

With `X` the features and a constant, and the rows of `X` and `Y` scaled by the roots of their weights, the head is
`(XᵀX + λI)⁻¹ XᵀY`. That equals `Xᵀ (XXᵀ + λI)⁻¹ Y`, which is cheaper where rows are fewer than features.

Either way the fit is `HY` for a matrix `H`. Had a block `b` of rows been left out, its residuals would have been
`(I − H)_bb⁻¹` times what they are (Allen 1974), so no second fit is needed.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg

_MOST_ROWS_IN_FLOAT64 = 1000
_INTERCEPT_FREEDOM = 1000  # its penalty weighs as much as λ in this many rows: next to nothing, yet safe in float32
_LEAST_WEIGHT = 1e-4


class Ridge(ABC):
    def __init__(self, targets: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        self._dtype = np.float64 if len(targets) <= _MOST_ROWS_IN_FLOAT64 else np.float32
        self._roots = np.sqrt(np.maximum(weights, _LEAST_WEIGHT)).astype(self._dtype)[:, None]
        self._targets, self._penalty = targets, penalty
        self._y = self._roots * targets.astype(self._dtype)
        self._constant = max(1.0, _INTERCEPT_FREEDOM / len(targets)) ** 0.5

    @abstractmethod
    def head(self, features: np.ndarray) -> np.ndarray:
        """The kernel, with the bias as its last row. `features` are those that it was fitted to."""

    def left_out(self, units: np.ndarray) -> np.ndarray:
        """For each row, the output of the fit to all rows of other units."""
        order, sizes = units.argsort(kind="stable"), np.unique(units, return_counts=True)[1]
        starts, outputs = sizes.cumsum() - sizes, np.empty(self._y.shape, np.float32)
        factor, residuals, identity = self._blocks()
        for size in np.unique(sizes):
            rows = order[starts[sizes == size, None] + np.arange(size)]
            own = factor[rows]
            products = own @ own.transpose(0, 2, 1) if size > 1 else np.einsum("bik,bik->bi", own, own)[..., None]
            blocks = np.eye(size) - products if identity else products
            outputs[rows] = self._targets[rows] - np.linalg.solve(blocks, residuals[rows]) / self._roots[rows]
        return outputs

    @abstractmethod
    def _blocks(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """`Z`, the residuals, and whether `I − H` is `I − ZZᵀ`. If not, it is `ZZᵀ`, up to the residuals' scale."""

    def _factorised(self, matrix: np.ndarray) -> np.ndarray:
        matrix.flat[:: len(matrix) + 1] += self._penalty
        return linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)


class OnFeatures(Ridge):
    def __init__(self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        super().__init__(targets, weights, penalty)
        self._x = np.hstack([features, np.full((len(features), 1), self._constant, self._dtype)])
        self._x *= self._roots
        self._upper = self._factorised(self._x.T @ self._x)
        self._solution = linalg.cho_solve((self._upper, False), self._x.T @ self._y, check_finite=False)

    def head(self, features: np.ndarray) -> np.ndarray:
        return np.vstack([self._solution[:-1], self._solution[-1] * self._constant])

    def _blocks(self) -> tuple[np.ndarray, np.ndarray, bool]:
        factor = linalg.solve_triangular(self._upper, self._x.T, trans="T", check_finite=False).T
        return factor, self._y - self._x @ self._solution, True


class OnGram(Ridge):
    def __init__(self, gram: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        super().__init__(targets, weights, penalty)
        matrix = np.add(gram, self._constant**2, dtype=self._dtype)
        matrix *= self._roots
        matrix *= self._roots.T
        self._upper = self._factorised(matrix)
        self._solution = linalg.cho_solve((self._upper, False), self._y, check_finite=False)

    def head(self, features: np.ndarray) -> np.ndarray:
        dual = self._roots * self._solution
        return np.vstack([features.T @ dual.astype(np.float32), dual.sum(axis=0) * self._constant**2])

    def _blocks(self) -> tuple[np.ndarray, np.ndarray, bool]:
        (invert,) = linalg.get_lapack_funcs(("trtri",), (self._upper,))
        return np.ascontiguousarray(invert(self._upper)[0]), self._solution, False
