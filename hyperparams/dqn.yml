# Hyperparameters for dqn. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Atari

atari:
  policy: CnnPolicy
  n_timesteps: 10_000_000
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  buffer_size: 100_000
  exploration_final_eps: 0.01
  learning_starts: 100_000
  target_update_interval: 1000

# --- Classic control

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  learning_rate: 0.00063
  batch_size: 128
  buffer_size: 50_000
  exploration_final_eps: 0.1
  exploration_fraction: 0.12
  gradient_steps: -1
  learning_starts: 0
  target_update_interval: 250
  policy_kwargs:
    net_arch: [256, 256]

CartPole-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 50_000
  learning_rate: 0.0023
  batch_size: 64
  buffer_size: 100_000
  exploration_final_eps: 0.04
  exploration_fraction: 0.16
  gradient_steps: 128
  learning_starts: 1000
  target_update_interval: 10
  train_freq: 256
  policy_kwargs:
    net_arch: [256, 256]

MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 120_000
  learning_rate: 0.004
  gamma: 0.98
  batch_size: 128
  buffer_size: 10_000
  exploration_final_eps: 0.07
  exploration_fraction: 0.2
  gradient_steps: 8
  learning_starts: 1000
  target_update_interval: 600
  train_freq: 16
  policy_kwargs:
    net_arch: [256, 256]

# --- Box2D

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 100_000
  learning_rate: 0.00063
  batch_size: 128
  buffer_size: 50_000
  exploration_final_eps: 0.1
  exploration_fraction: 0.12
  gradient_steps: -1
  learning_starts: 0
  target_update_interval: 250
  policy_kwargs:
    net_arch: [256, 256]

# --- MiniGrid

# A starting point, not tuned.
MiniGrid-DoorKey-5x5-v0: &minigrid_doorkey_5x5
  policy: MlpPolicy
  n_timesteps: 200_000
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  buffer_size: 50_000
  exploration_fraction: 0.3
  learning_starts: 1000
  target_update_interval: 1000
MiniGrid-Empty-Random-5x5-v0: *minigrid_doorkey_5x5
MiniGrid-Unlock-v0: *minigrid_doorkey_5x5
# Every other id of the two families. A starting point: most of them need a far larger budget.
MiniGrid-*: *minigrid_doorkey_5x5
BabyAI-*: *minigrid_doorkey_5x5
