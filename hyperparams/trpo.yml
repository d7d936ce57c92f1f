# Hyperparameters for trpo. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Atari

# A starting point, not tuned.
atari:
  policy: CnnPolicy
  n_timesteps: 10_000_000
  n_envs: 8
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  batch_size: 256
  n_steps: 128

# --- Classic control

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  n_steps: 1024

CartPole-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 2
  batch_size: 512
  cg_damping: 0.001
  gae_lambda: 0.98
  n_critic_updates: 20
  n_steps: 512

MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  n_critic_updates: 20
  n_steps: 1024

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 50_000
  n_envs: 2
  normalize: true
  sde_sample_freq: 4
  use_sde: true

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 2
  gamma: 0.9
  n_critic_updates: 15
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024

BipedalWalkerHardcore-v3:
  policy: MlpPolicy
  n_timesteps: 10_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 200_000
  n_envs: 2
  cg_damping: 0.01
  gae_lambda: 0.98
  n_critic_updates: 15
  n_steps: 512

LunarLanderContinuous-v3:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  n_critic_updates: 20
  n_steps: 1024

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
Ant-v5: *ant
Hopper-v4: *ant
Hopper-v5: *ant
Walker2d-v4: *ant
Walker2d-v5: *ant

HalfCheetah-v4: &halfcheetah
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
  target_kl: 0.04
HalfCheetah-v5: *halfcheetah

Humanoid-v4: &humanoid
  policy: MlpPolicy
  n_timesteps: 2_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
Humanoid-v5: *humanoid

Swimmer-v4: &swimmer
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  gamma: 0.9999
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
Swimmer-v5: *swimmer

# --- MiniGrid

# A starting point, not tuned.
MiniGrid-DoorKey-5x5-v0: &minigrid_doorkey_5x5
  policy: MlpPolicy
  n_timesteps: 500_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  n_steps: 128
MiniGrid-Empty-Random-5x5-v0: *minigrid_doorkey_5x5
MiniGrid-Unlock-v0: *minigrid_doorkey_5x5
# Every other id of the two families. A starting point: most of them need a far larger budget.
MiniGrid-*: *minigrid_doorkey_5x5
BabyAI-*: *minigrid_doorkey_5x5
