"""`rl_zoo.DDPG`: DDPG on our off-policy core, behind SB3's constructor."""

import stable_baselines3

from rl_zoo.algorithms.td3.model import TD3


class DDPG(TD3, stable_baselines3.DDPG):
    """As in SB3, this is TD3 with one critic, no delay of the actor, and no noise on the target's actions."""

    _stock_class = stable_baselines3.DDPG
