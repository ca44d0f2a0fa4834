"""The search as scikit-learn estimators."""

import tempfile
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from deepswarm_tf.api import search
from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.preparation import FEWEST_ROWS
from deepswarm_tf.settings.load import SettingsSource, load_settings
from deepswarm_tf.sources.frames import as_frame

__all__ = ["SwarmClassifier", "SwarmRegressor"]


class _SwarmEstimator(BaseEstimator):
    def __init__(
        self,
        time: str | float | timedelta | None = None,
        trials: int | None = None,
        strategy: str | None = None,
        seed: int | None = None,
        settings: SettingsSource = None,
    ) -> None:
        self.time = time
        self.trials = trials
        self.strategy = strategy
        self.seed = seed
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.non_deterministic = self.trials is None or self.time is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _begin_fit(self, X: Any, y: Any) -> Any:
        self.__dict__.pop("result_", None)  # a failed fit must not leave the last model beside the new columns' names
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return self._inputs(X, reset=True)

    def _search(self, inputs: Any, y: np.ndarray, **options: Any) -> Self:
        check_consistent_length(inputs, y)
        # Without names there is no telling an identifier from a feature, so every column is learnt from.
        is_unnamed = inputs.ndim == 2 and not hasattr(self, "feature_names_in_")
        overrides = {"data.keep": list(inputs.columns)} if is_unnamed else {}
        with tempfile.TemporaryDirectory(prefix="deepswarm-") as run:
            self.result_ = search(inputs, y, run=run, overrides=overrides, verbose=False, **options, **self._arguments)
        return self

    @property
    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("time", "trials", "strategy", "seed", "settings")}

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.result_.predict_proba(self._inputs(X, reset=False)).astype(np.float64)

    def _inputs(self, X: Any, *, reset: bool) -> Any:
        """A matrix becomes a table, which may have gaps when predicting although it had none in training."""
        if hasattr(X, "columns"):
            table = as_frame(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": FEWEST_ROWS if reset else 1}
            array = validate_data(self, X, reset=reset, dtype=None, allow_nd=True, **options)
            if array.ndim > 2:
                return array
            table = pd.DataFrame(array)
        numbered = [f"x{place}" for place in range(table.shape[1])]
        return table.set_axis(getattr(self, "feature_names_in_", numbered), axis="columns")


class SwarmClassifier(ClassifierMixin, _SwarmEstimator):
    """Searches for a Keras classifier in each `fit`. The arguments are those of `deepswarm_tf.search`.

    After fitting, `result_` is the search's `Result`, and `classes_` has the label of each column of `predict_proba`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        inputs = self._begin_fit(X, y)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        # As `score` measures. Left to itself, a search on imbalanced classes would favour the rare ones.
        metric = load_settings(self.settings).search.metrics or "accuracy"
        return self._search(inputs, y, task="classification", metric=metric)

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = self._outputs(X)
        return probabilities / probabilities.sum(axis=1, keepdims=True)  # float32's sums are a little off 1

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[self.result_.codec.labels.choose(probabilities)]


class SwarmRegressor(RegressorMixin, _SwarmEstimator):
    """Searches for a Keras model of one or more targets in `fit`. The arguments are those of `deepswarm_tf.search`.

    After fitting, `result_` is the search's `Result`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        inputs = self._begin_fit(X, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return self._search(inputs, y, task="regression")

    def predict(self, X: Any) -> np.ndarray:
        values = self._outputs(X)
        return values[:, 0] if self.result_.codec.labels.form == "vector" else values
