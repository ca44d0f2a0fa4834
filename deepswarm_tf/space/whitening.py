"""The frozen kernel that decorrelates an image's 2×2 patches."""

import numpy as np
from scipy.fft import dct

from deepswarm_tf.space.net import Supply

PATCH_SIDE = 2
_MIN_VARIANCE = 5e-3  # added to each component's, of standardised pixels, so that noise is not amplified


def compute_whitening_kernel(supply: Supply) -> list[np.ndarray]:
    """Symmetric whitening, then a cosine transform, with each component in both signs.

    For natural images that is close to their principal components. Unlike eigenvectors it is a continuous function of
    the sample, so every machine computes the same kernel and it need not be stored.
    """
    assert supply.sample is not None
    shape = (PATCH_SIDE, PATCH_SIDE, supply.sample.shape[-1])
    patches = np.lib.stride_tricks.sliding_window_view(supply.sample, shape, (1, 2, 3)).reshape(-1, np.prod(shape))
    variances, vectors = np.linalg.eigh(np.cov(patches, rowvar=False))
    kernel = ((vectors / np.sqrt(variances + _MIN_VARIANCE)) @ vectors.T).reshape(-1, *shape)
    for axis in (1, 2, 3):
        kernel = dct(kernel, axis=axis, norm="ortho")
    kernel = kernel.reshape(*shape, -1)
    return [np.concatenate([kernel, -kernel], axis=-1)]
