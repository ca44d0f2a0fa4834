"""Keeps TensorFlow from sleeping after each epoch.

`fit` feeds arrays through tf.data, with a new iterator for each epoch. An iterator has an autotuning thread, which
sleeps twice as long each time, up to a minute, and freeing the iterator waits for that thread. It is woken just before
it is marked as cancelled, so on a single or busy core it often looks too early and sleeps on. The whole process then
stands still for up to the length of the epoch.

The pipelines that Keras makes have nothing to tune, and `fit` has no argument for their options.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from keras.src.trainers.data_adapters import ArrayDataAdapter, GeneratorDataAdapter, PyDatasetAdapter


@contextmanager
def without_autotuning() -> Iterator[None]:
    """A `tf.data.Dataset` of the user's own keeps its options."""
    with ExitStack() as stack:
        for adapter in (ArrayDataAdapter, GeneratorDataAdapter, PyDatasetAdapter):
            stack.enter_context(patch.object(adapter, "get_tf_dataset", _untuned(adapter.get_tf_dataset)))
        yield


def _untuned(make_dataset: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def get_tf_dataset(adapter: Any) -> Any:
        import tensorflow as tf

        options = tf.data.Options()
        options.autotune.enabled = False
        return make_dataset(adapter).with_options(options)

    return get_tf_dataset
