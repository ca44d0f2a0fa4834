import numpy as np
import pytest
from sklearn.datasets import load_digits

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.shapes import understand
from deepswarm_tf.sources.rows import Rows

QUESTION = r"(?s)(?=.*data\.kind)(?=.*numpy\.moveaxis)"


def read(x, kind=None):
    return understand(Rows.of(np.ascontiguousarray(x)), kind)


def waves(steps, channels, seed=0):
    phases = np.random.default_rng(seed).uniform(0, 7, (60, 1, channels))
    return np.sin(0.2 * np.arange(steps)[:, None] + phases)


def standardised(x):
    return (x - x.mean()) / x.std()


def spectrograms(window, frames):
    """The power of noisy chirps, with frequency first."""
    rng, time = np.random.default_rng(0), np.linspace(0, 1, window * frames)
    sound = np.sin(len(time) * time * (rng.uniform(0.2, 1, (40, 1)) + rng.uniform(0, 1, (40, 1)) * time))
    sound += 0.05 * rng.normal(size=sound.shape)
    return np.abs(np.fft.rfft(sound.reshape(40, frames, window) * np.hanning(window))).swapaxes(1, 2) ** 2


@pytest.mark.parametrize("shape", [(20, 6), (15, 2), (256, 32), (51, 24), (30, 24), (128, 64), (100, 9)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "stored", [np.float32, lambda x: (x * 900).astype("i2"), lambda x: (x * 900 + 2000).astype("u2")]
)
def test_a_recording_is_a_signal_and_is_asked_about_when_turned(shape, seed, stored):
    x = stored(waves(*shape, seed))
    assert read(x) == ("signal", shape)
    with pytest.raises(DataError, match=QUESTION):
        read(x.swapaxes(1, 2))


@pytest.mark.parametrize("shape", [(6, 20), (256, 32), (32, 256), (13, 32, 32)])
def test_noise_of_a_doubtful_shape_is_asked_about_until_the_kind_is_set(shape):
    x = np.random.default_rng(0).normal(size=(40, *shape))
    with pytest.raises(DataError, match=QUESTION):
        read(x)
    assert read(x, "image") == ("image", (*shape, 1)[:3])


def test_a_waveform_whose_neighbouring_channels_are_alike_is_asked_about():
    phases = np.random.default_rng(0).uniform(0, 7, (40, 1, 1))
    x = np.sin(0.2 * np.arange(256)[:, None] + 0.1 * np.arange(32) + phases)
    with pytest.raises(DataError, match=QUESTION):
        read(x)
    assert read(x, "signal") == ("signal", (256, 32))


def test_smoothness_tells_the_axes_of_a_signal_with_more_channels_than_steps():
    assert read(waves(20, 60)) == ("signal", (20, 60))
    with pytest.raises(DataError, match=QUESTION):
        read(waves(20, 60).swapaxes(1, 2))


@pytest.mark.parametrize("scaled", [np.uint8, lambda x: x / 16, standardised])
@pytest.mark.parametrize("zoom", [(1, 1), (4, 4), (4, 16), (12, 4)])
def test_digits_are_images_on_any_scale(scaled, zoom):
    x = scaled(np.kron(load_digits().images[:200], np.ones(zoom)))
    assert read(x) == ("image", (*x.shape[1:], 1))


@pytest.mark.parametrize("scaled", [np.sqrt, np.log, lambda x: standardised(np.log(x))])
@pytest.mark.parametrize("size", [(256, 32), (64, 128), (128, 64), (40, 100)])
def test_spectrograms_are_images(scaled, size):
    x = scaled(spectrograms(*size))
    assert read(x) == ("image", (*x.shape[1:], 1))
