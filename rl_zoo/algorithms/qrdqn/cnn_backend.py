"""QR-DQN on a CPU for a network that reads images through the Nature CNN."""

from rl_zoo.algorithms.dqn.cnn_backend import DqnCnnKernels
from rl_zoo.algorithms.qrdqn.kernels import QrDqnKernels, head_gradient


class QrDqnCnnKernels(QrDqnKernels, DqnCnnKernels):
    head_kernel = head_gradient
