"""Batch normalisation in one TensorFlow kernel, where Keras's takes a dozen passes over the data."""

from typing import Any

import keras
import tensorflow as tf


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Has the stock layer's weights, and stands in for it during training only."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        images = tf.cast(inputs, self.compute_dtype)
        is_signal = len(images.shape) == 3
        outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=images[:, None] if is_signal else images,
            scale=self.gamma.value,
            offset=self.beta.value,
            mean=self.moving_mean.value,
            variance=self.moving_variance.value,
            epsilon=self.epsilon,
            exponential_avg_factor=1 - self.momentum,
            is_training=bool(training),
        )
        if training:
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
        return tf.squeeze(outputs, 1) if is_signal else outputs
