import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from deepswarm_tf.space.net import Net, Supply, Unbuildable
from deepswarm_tf.space.node_types import whitening
from deepswarm_tf.space.whitening import compute_whitening_kernel


def compute_kernel(sample):
    return compute_whitening_kernel(Supply(None, np.zeros(1), np.ones(1), None, sample))[0]


@pytest.mark.parametrize("channel_count", [1, 3])
def test_the_components_are_uncorrelated_and_come_in_both_signs(channel_count):
    sample = gaussian_filter(np.random.default_rng(0).normal(size=(30, 12, 12, channel_count)), (0, 0.6, 0.6, 0.5))
    sample /= sample.std()
    patches = np.lib.stride_tricks.sliding_window_view(sample, (2, 2), (1, 2))
    outputs = np.einsum("nyxchw,hwcf->nyxf", patches, compute_kernel(sample)).reshape(-1, 8 * channel_count)
    positive, negative = np.split(outputs, 2, axis=1)
    np.testing.assert_allclose(np.cov(positive.T), np.eye(4 * channel_count), atol=0.15)
    np.testing.assert_allclose(negative, -positive)


def test_the_kernel_is_continuous_in_the_sample_where_eigenvectors_are_not():
    sample = np.random.default_rng(0).normal(size=(30, 12, 12, 1)).repeat(3, axis=-1)  # grey, so the rank is 4 of 12
    perturbed = sample + 1e-6 * np.random.default_rng(1).normal(size=sample.shape)
    np.testing.assert_allclose(compute_kernel(perturbed), compute_kernel(sample), atol=1e-3)


@pytest.mark.parametrize("shape", [(20, 3), (1, 20, 3)])
def test_it_needs_an_image_of_two_pixels_a_side(shape):
    net = Net(shape)
    with pytest.raises(Unbuildable, match="2×2 pixels"):
        whitening(net, net.inputs[0])
