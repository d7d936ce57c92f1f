# Hyperparameters for a2c. docs/settings.md explains the keys.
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
  n_envs: 16
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  ent_coef: 0.01
  vf_coef: 0.25
  policy_kwargs:
    optimizer_class: stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike
    optimizer_kwargs: {eps: 1.0e-05}

# --- Classic control

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 500_000
  n_envs: 16
  normalize: true

CartPole-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 500_000
  n_envs: 8

MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 4
  normalize: true
  n_steps: 100
  sde_sample_freq: 16
  use_sde: true
  policy_kwargs:
    log_std_init: 0.0
    ortho_init: false

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 8
  normalize: true
  learning_rate: lin_7e-4
  gamma: 0.9
  gae_lambda: 0.9
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs:
    log_std_init: -2
    ortho_init: false

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 16
  normalize: true
  learning_rate: lin_0.00096
  gae_lambda: 0.9
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs:
    log_std_init: -2
    ortho_init: false

BipedalWalkerHardcore-v3:
  policy: MlpPolicy
  n_timesteps: 200_000_000
  n_envs: 32
  normalize: true
  learning_rate: lin_0.0008
  ent_coef: 0.001
  gae_lambda: 0.9
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs:
    log_std_init: -2
    ortho_init: false

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 200_000
  n_envs: 8
  learning_rate: lin_0.00083
  gamma: 0.995
  ent_coef: 1e-5

LunarLanderContinuous-v3:
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 4
  normalize: true
  learning_rate: lin_7e-4
  gae_lambda: 0.9
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs:
    log_std_init: -2
    ortho_init: false

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
Ant-v5: *ant
HalfCheetah-v4: *ant
HalfCheetah-v5: *ant
Hopper-v4: *ant
Hopper-v5: *ant
Walker2d-v4: *ant
Walker2d-v5: *ant

Humanoid-v4: &humanoid
  policy: MlpPolicy
  n_timesteps: 2_000_000
  normalize: true
Humanoid-v5: *humanoid

Swimmer-v4: &swimmer
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  gamma: 0.9999
Swimmer-v5: *swimmer

# --- MiniGrid

# A starting point, not tuned.
MiniGrid-DoorKey-5x5-v0: &minigrid_doorkey_5x5
  policy: MlpPolicy
  n_timesteps: 500_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
MiniGrid-Empty-Random-5x5-v0: *minigrid_doorkey_5x5
MiniGrid-Unlock-v0: *minigrid_doorkey_5x5
# Every other id of the two families. A starting point: most of them need a far larger budget.
MiniGrid-*: *minigrid_doorkey_5x5
BabyAI-*: *minigrid_doorkey_5x5
