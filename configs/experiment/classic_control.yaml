# @package _global_
# Two algorithms on two envs, three seeds each, in a few minutes. Then: python -m rl_zoo.report --name classic_control
seeds: [1, 2, 3]
sweep:
  algo: [ppo, a2c]
  env: [CartPole-v1, Acrobot-v1]
eval_freq: 5000
hp:
  n_timesteps: 50000
