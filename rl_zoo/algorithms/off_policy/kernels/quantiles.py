"""The quantile Huber loss, which TQC and QR-DQN share, without the array of all pairs that torch would make."""

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.scalars import ONE, ZERO

_HALF = np.float32(0.5)


@kernel_part
def quantile_huber_loss(quantiles: np.ndarray, targets: np.ndarray, d_quantiles: np.ndarray, weight: float) -> float:
    """Equation 10 of Dabney et al. (2018, https://arxiv.org/abs/1710.10044), summed over all pairs of each sample:

        L = weight sum |tau_i - [u < 0]| huber(u),   with u = target_j - quantile_i  and  tau_i = (i + 0.5) / N
        dL/dquantile_i = -weight sum_j |tau_i - [u < 0]| clip(u, -1, 1)

    `targets` is (batch, M). `quantiles` and `d_quantiles`, which this fills, are (N, width).
    """
    n_quantiles = len(quantiles)
    loss = 0.0
    for sample in range(len(targets)):
        for i in range(n_quantiles):
            tau = np.float32((i + 0.5) / n_quantiles)
            quantile = quantiles[i, sample]
            pair_losses = ZERO
            pair_slopes = ZERO
            for j in range(targets.shape[1]):
                u = targets[sample, j] - quantile
                clipped = ONE if u > ONE else u
                clipped = -ONE if clipped < -ONE else clipped
                slope = (ONE - tau if u < ZERO else tau) * clipped
                pair_losses += slope * (u - _HALF * clipped)  # huber(u) = clip(u) (u - clip(u) / 2)
                pair_slopes += slope
            loss += float(pair_losses)
            d_quantiles[i, sample] = -weight * pair_slopes
    return weight * loss
