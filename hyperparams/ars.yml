# Hyperparameters for ars. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: LinearPolicy
  n_timesteps: 1_000_000
  delta_std: 0.02
  n_delta: 2
  n_top: 2

# --- Atari

# A starting point, not tuned.
atari:
  policy: LinearPolicy
  n_timesteps: 10_000_000
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {terminal_on_life_loss: false}
  frame_stack: 4

# --- Classic control

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 500_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.1
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

CartPole-v1:  # verified
  policy: LinearPolicy
  n_timesteps: 50_000
  n_delta: 2

MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 500_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.1
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 500_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.2
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 2_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.1
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 100_000_000
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -0.1
  delta_std: 0.0075
  n_delta: 64
  n_top: 32
  policy_kwargs:
    net_arch: [16]

BipedalWalkerHardcore-v3:
  policy: MlpPolicy
  n_timesteps: 500_000_000
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -0.1
  delta_std: 0.0075
  n_delta: 64
  n_top: 32
  policy_kwargs:
    net_arch: [16]

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 2_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.1
  n_delta: 6
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

LunarLanderContinuous-v3:
  policy: MlpPolicy
  n_timesteps: 2_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.018
  delta_std: 0.1
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs:
    net_arch: [16]

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: LinearPolicy
  n_timesteps: 75_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.015
  alive_bonus_offset: -1
  delta_std: 0.025
  n_delta: 60
  n_top: 20
Ant-v5: *ant

HalfCheetah-v4: &halfcheetah
  policy: LinearPolicy
  n_timesteps: 12_500_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.03
  n_delta: 32
  n_top: 4
HalfCheetah-v5: *halfcheetah

Hopper-v4: &hopper
  policy: LinearPolicy
  n_timesteps: 7_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.01
  alive_bonus_offset: -1
  delta_std: 0.025
  n_top: 4
Hopper-v5: *hopper

Humanoid-v4: &humanoid
  policy: LinearPolicy
  n_timesteps: 250_000_000
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -5
  delta_std: 0.0075
  n_delta: 256
  n_top: 256
Humanoid-v5: *humanoid

Swimmer-v4: &swimmer
  policy: LinearPolicy
  n_timesteps: 2_000_000
  delta_std: 0.01
  n_delta: 1
  n_top: 1
Swimmer-v5: *swimmer

Walker2d-v4: &walker2d
  policy: LinearPolicy
  n_timesteps: 75_000_000
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: 0.03
  alive_bonus_offset: -1
  delta_std: 0.025
  n_delta: 40
  n_top: 30
Walker2d-v5: *walker2d
