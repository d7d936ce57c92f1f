"""Constants and functions of one float32, for kernels."""

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part

# A plain 0 or 1 would turn float32 arithmetic into float64.
ZERO = np.float32(0)
ONE = np.float32(1)

# tanh(x) / x as a ratio of polynomials in x^2: a minimax fit on [0, 9], to a relative error of 2e-8.
TANH_NUMERATOR = tuple(map(np.float32, [1.338398037e-01, 3.498996199e-03, 2.066126464e-05, 1.341982489e-08]))
TANH_DENOMINATOR = tuple(map(np.float32, [4.671730186e-01, 2.589020684e-02, 3.291038576e-04, 7.804730571e-07]))
TANH_IS_ONE = np.float32(9)


@kernel_part
def tanh(x: np.float32) -> np.float32:
    """The hyperbolic tangent, in a form that vectorises, which the C library's does not."""
    # Comparisons rather than min and max, so that NaN stays NaN.
    if x > TANH_IS_ONE:
        x = TANH_IS_ONE
    elif x < -TANH_IS_ONE:
        x = -TANH_IS_ONE
    u = x * x
    a = TANH_NUMERATOR
    b = TANH_DENOMINATOR
    numerator = ONE + u * (a[0] + u * (a[1] + u * (a[2] + u * a[3])))
    denominator = ONE + u * (b[0] + u * (b[1] + u * (b[2] + u * b[3])))
    return x * numerator / denominator
