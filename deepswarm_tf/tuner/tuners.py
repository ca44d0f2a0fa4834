"""KerasTuner tuners around our oracles."""

import os
import warnings
from contextlib import suppress
from typing import Any, ClassVar

import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus
from keras_tuner.engine.tuner import maybe_distribute
from keras_tuner.src.utils import load_json

from deepswarm_tf.errors import UserError
from deepswarm_tf.settings.schema import Count
from deepswarm_tf.tuner.arguments import checked
from deepswarm_tf.tuner.autotune import without_autotuning
from deepswarm_tf.tuner.callbacks import StopTrial
from deepswarm_tf.tuner.files import is_deleted
from deepswarm_tf.tuner.hyperband import CONTINUES, DEFAULT_EPOCHS, INITIAL_EPOCH
from deepswarm_tf.tuner.oracles import AntColonyOracle, GeneticOracle, StrategyOracle

_ORACLE_OPTIONS = ("time_budget", "max_epochs", "factor", "hyperband_iterations", "settings")
_RECENTLY_DISPLACED = 16  # other workers' trials may have pushed several out of the best since this one last looked


class StrategyTuner(keras_tuner.Tuner):
    """Takes the arguments of `keras_tuner.RandomSearch`, those of `StrategyOracle`, and this one:

    keep_checkpoints: how many of the best trials keep their weights on disk. None keeps all.
    """

    oracle_type: ClassVar[type[StrategyOracle]]

    def __init__(
        self,
        hypermodel: Any = None,
        objective: Any = None,
        max_trials: Any = "auto",
        seed: int | None = None,
        hyperparameters: keras_tuner.HyperParameters | None = None,
        tune_new_entries: bool = True,
        allow_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int = 3,
        *,
        keep_checkpoints: int | None = 5,
        **kwargs: Any,
    ) -> None:
        if hypermodel is None and type(self).run_trial is StrategyTuner.run_trial:
            raise UserError("Received `hypermodel=None`. Give one, or override `run_trial` in a subclass.")
        self.seed = seed
        self.keep_checkpoints = checked("keep_checkpoints", keep_checkpoints, Count)
        # On a worker, `self.oracle` becomes a client that hides these options.
        self._own_oracle = self.oracle_type(
            objective=objective,
            max_trials=max_trials,
            seed=seed,
            hyperparameters=hyperparameters,
            tune_new_entries=tune_new_entries,
            allow_new_entries=allow_new_entries,
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
            **{name: kwargs.pop(name) for name in _ORACLE_OPTIONS if name in kwargs},
        )
        self.referee: StopTrial | None = None  # for the running trial; an overridden `run_trial` can pass it to `fit`
        self._last_execution: Any = None
        self._skipped_executions = 0
        super().__init__(self._own_oracle, hypermodel, **kwargs)

    def search(self, *fit_args: Any, **fit_kwargs: Any) -> None:
        oracle = self._own_oracle
        oracle.executions = self.executions_per_trial
        oracle.epochs = oracle.max_epochs or int(fit_kwargs.get("epochs") or DEFAULT_EPOCHS)
        try:
            with without_autotuning():
                super().search(*fit_args, **fit_kwargs)
        finally:
            oracle.budget.pause()

    def run_trial(self, trial: Trial, *args: Any, **kwargs: Any) -> Any:
        self._skipped_executions = 0
        results = super().run_trial(trial, *args, **kwargs)
        done = len(results) - self._skipped_executions
        if self._skipped_executions:
            warnings.warn(
                f"The time budget ended after {done} of the {len(results)} executions of trial {trial.trial_id}, "
                "so its score rests on fewer than the others'.",
                stacklevel=2,
            )
        return results[:done]

    def on_trial_end(self, trial: Trial) -> None:
        super().on_trial_end(trial)
        if self.keep_checkpoints:
            self._discard_checkpoints(trial.trial_id, self.keep_checkpoints)

    def load_model(self, trial: Trial) -> Any:
        if self.keep_checkpoints and is_deleted(self._get_checkpoint_fname(trial.trial_id)):
            best = self.oracle.get_best_trials(self.keep_checkpoints)
            if trial.trial_id not in [kept.trial_id for kept in best]:
                raise UserError(
                    f"Trial {trial.trial_id} is not among the best {self.keep_checkpoints}, so its weights were "
                    "deleted. Search with a larger keep_checkpoints, or build it again from its hyperparameters."
                )
        return super().load_model(trial)

    def _try_run_and_update_trial(self, trial: Trial, *fit_args: Any, **fit_kwargs: Any) -> None:
        validation_seconds = self.referee.validation_seconds if self.referee else 0.0
        self.referee = StopTrial(
            self.oracle,
            trial,
            reports=bool(self._own_oracle.factor),
            executions=self.executions_per_trial,
            validation_seconds=validation_seconds,
        )
        self._last_execution = None
        super()._try_run_and_update_trial(trial, *fit_args, **fit_kwargs)

    def _build_and_fit_model(self, trial: Trial, *args: Any, **kwargs: Any) -> Any:
        options, referee = self._own_oracle, self.referee
        values = trial.hyperparameters.values
        if options.max_epochs:
            kwargs = {"initial_epoch": 0, **kwargs, "epochs": options.max_epochs}
        if self._can_continue(trial.hyperparameters):
            kwargs["initial_epoch"] = values[INITIAL_EPOCH]
        elif CONTINUES in values:
            values[INITIAL_EPOCH] = 0
        if referee is None or referee.trial_id != trial.trial_id or not (options.time_budget or options.factor):
            return super()._build_and_fit_model(trial, *args, **kwargs)
        if self._last_execution is not None and referee.is_out_of_time:
            self._skipped_executions += 1
        else:
            kwargs["callbacks"] = [*(kwargs.get("callbacks") or ()), referee]
            self._last_execution = super()._build_and_fit_model(trial, *args, **kwargs)
            referee.on_train_end()  # a `HyperModel.fit` with its own loop may not call it
        return self._last_execution

    def _build_hypermodel(self, hp: keras_tuner.HyperParameters) -> Any:
        model = super()._build_hypermodel(hp)
        if self._can_continue(hp):
            with maybe_distribute(self.distribution_strategy):
                if not model.built:
                    model.build_from_config(load_json(self._get_build_config_fname(hp.values[CONTINUES])))
                optimizer = getattr(model, "optimizer", None)
                if optimizer is not None and not optimizer.built:
                    optimizer.build(model.trainable_variables)  # or its saved state would be skipped
                model.load_weights(self._get_checkpoint_fname(hp.values[CONTINUES]))
        return model

    def _can_continue(self, hp: keras_tuner.HyperParameters) -> bool:
        """Without the paused trial's checkpoint, its continuation starts afresh."""
        return CONTINUES in hp.values and not is_deleted(self._get_checkpoint_fname(hp.values[CONTINUES]))

    def _discard_checkpoints(self, ended_id: str, keep: int) -> None:
        ranked = [trial.trial_id for trial in self.oracle.get_best_trials(keep + _RECENTLY_DISPLACED)]
        beaten = set(ranked[keep:])
        is_final = self.oracle.get_trial(ended_id).status in (TrialStatus.COMPLETED, TrialStatus.FAILED)
        if is_final and ended_id not in ranked:
            beaten.add(ended_id)
        for trial_id in beaten:
            with suppress(FileNotFoundError):  # it saved none, or it has been deleted already
                os.remove(self._get_checkpoint_fname(trial_id))


class AntColony(StrategyTuner):
    """Guided ant colony search, in place of `keras_tuner.RandomSearch` or `Hyperband`. See `StrategyTuner`."""

    oracle_type = AntColonyOracle


class Genetic(StrategyTuner):
    """Guided genetic search, in place of `keras_tuner.RandomSearch` or `Hyperband`. See `StrategyTuner`."""

    oracle_type = GeneticOracle
