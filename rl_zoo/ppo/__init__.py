"""The PPO core: an actor, a learner and the loop that drives them, for any SB3 actor-critic policy."""
