"""`rl_zoo.CrossQ`: CrossQ on our off-policy core, behind sb3-contrib's constructor."""

import sb3_contrib

from rl_zoo.algorithms.crossq.losses import CrossQUpdate
from rl_zoo.algorithms.off_policy.model import OffPolicyModel


class CrossQ(OffPolicyModel, sb3_contrib.CrossQ):
    """Takes sb3-contrib's arguments, gives its gradients, and saves files that it loads."""

    _stock_class = sb3_contrib.CrossQ

    def _make_update(self) -> CrossQUpdate:
        return CrossQUpdate(self)
