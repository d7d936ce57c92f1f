# @package _global_
# SB3's PPO, as in the public comparison of CleanRL and SB3 on Breakout. The values are RL Baselines3 Zoo's.
algo: ppo
env: Breakout-v5
hp:
  policy: CnnPolicy
  n_timesteps: 1e7
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.01
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  vf_coef: 0.5
