# @package _global_
# A minute or two of PPO on Alien, on two cores: enough to see everything work, not to play well.
algo: ppo
env: Alien-v5
eval_freq: 20480
eval_episodes: 3
hp:
  n_timesteps: 40960
