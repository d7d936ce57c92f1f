# @package _global_
# CleanRL's Sebulba PPO with the IMPALA network, as published for Alien-v5. The values are CleanRL's.
algo: ppo
env: Alien-v5
loop: sebulba
env_groups: 3
eval_freq: 1e6
eval_episodes: 10
n_eval_envs: 10
hp:
  policy: ImpalaPolicy
  n_timesteps: 5e7
  n_envs: 60
  n_steps: 128
  batch_size: 1920
  micro_batch_size: 240
  n_epochs: 4
  gamma: 0.99
  gae_lambda: 0.95
  ent_coef: 0.01
  learning_rate: lin_2.5e-4
  schedules_lag: true
  clip_range: 0.1
  vf_coef: 0.25  # CleanRL's 0.5, of half the squared error
  max_grad_norm: 0.5
  bootstrap_time_limits: false
