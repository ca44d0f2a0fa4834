"""Which hyperparameters a trial really used: behind a plain `if` or loop, KerasTuner counts them all as active."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import keras_tuner

from deepswarm_tf.tuner.hyperband import BRACKET, EPOCHS, INITIAL_EPOCH, ROUND


class WatchedHyperParameters(keras_tuner.HyperParameters):
    def __init__(self) -> None:
        super().__init__()
        self.names_read: set[str] = set()

    def get(self, name: str) -> Any:
        if name in (EPOCHS, INITIAL_EPOCH, BRACKET, ROUND) and name not in self.values:
            raise KeyError(f"{name} exists only with early dropping. Give the tuner max_epochs; Hyperband's is 100.")
        self.names_read.add(self._get_name(name))
        return super().get(name)

    def _retrieve(self, hp: Any) -> Any:
        self.names_read.add(hp.name)
        return super()._retrieve(hp)


def values_that_mattered(trials: Collection[Any], read: Mapping[str, list[str]]) -> Iterator[dict[str, Any]]:
    """Each trial's values, less those that it left unread.

    A name that no trial was seen to read may be taken straight from `hp.values`, so it always matters.
    """
    watched = set().union(*read.values())
    for trial in trials:
        unread = watched.difference(read.get(trial.trial_id, watched))
        yield {name: value for name, value in trial.hyperparameters.values.items() if name not in unread}
