# @package _global_
# CleanRL's ppo_atari, as in the public comparison of CleanRL and SB3 on Breakout. The values are CleanRL's.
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
  schedules_lag: true
  clip_range: 0.1
  clip_range_vf: 0.1
  pessimistic_value_clip: true
  vf_coef: 0.25  # CleanRL's 0.5, of half the squared error
  bootstrap_time_limits: false
  target_kl_per_epoch: true
