# Hyperparameters for ddpg. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000
  noise_std: 0.1
  noise_type: normal

# --- Classic control

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 300_000
  noise_std: 0.5
  noise_type: ornstein-uhlenbeck
  policy_kwargs:
    net_arch: [400, 300]

Pendulum-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 20_000
  gamma: 0.98
  buffer_size: 200_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  gamma: 0.98
  buffer_size: 200_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]

BipedalWalkerHardcore-v3:
  policy: MlpPolicy
  n_timesteps: 10_000_000
  learning_rate: lin_7e-4
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]

LunarLanderContinuous-v3:
  policy: MlpPolicy
  n_timesteps: 300_000
  gamma: 0.98
  buffer_size: 200_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpPolicy
  n_timesteps: 1_000_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]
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
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]
Humanoid-v5: *humanoid

Swimmer-v4: &swimmer
  policy: MlpPolicy
  n_timesteps: 1_000_000
  gamma: 0.9999
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs:
    net_arch: [400, 300]
Swimmer-v5: *swimmer

# --- Goal-based envs, with hindsight experience replay

# TQC's values, not tuned for this algorithm.
FetchPickAndPlace-v4: &fetchpickandplace
  policy: MultiInputPolicy
  n_timesteps: 1_000_000
  gamma: 0.95
  batch_size: 2048
  noise_std: 0.1
  noise_type: normal
  replay_buffer_class: stable_baselines3.HerReplayBuffer
  tau: 0.05
  policy_kwargs:
    net_arch: [512, 512, 512]
  replay_buffer_kwargs:
    goal_selection_strategy: future
    n_sampled_goal: 4
FetchPush-v4: *fetchpickandplace

# TQC's values, not tuned for this algorithm.
FetchReach-v4: &fetchreach
  policy: MultiInputPolicy
  n_timesteps: 20_000
  normalize: true
  gamma: 0.95
  learning_starts: 1000
  noise_std: 0.1
  noise_type: normal
  replay_buffer_class: stable_baselines3.HerReplayBuffer
  policy_kwargs:
    net_arch: [64, 64]
  replay_buffer_kwargs:
    goal_selection_strategy: future
    n_sampled_goal: 4
PandaReach-v3: *fetchreach

# TQC's values, not tuned for this algorithm.
FetchSlide-v4:
  policy: MultiInputPolicy
  n_timesteps: 3_000_000
  gamma: 0.95
  batch_size: 2048
  noise_std: 0.1
  noise_type: normal
  replay_buffer_class: stable_baselines3.HerReplayBuffer
  tau: 0.05
  policy_kwargs:
    net_arch: [512, 512, 512]
  replay_buffer_kwargs:
    goal_selection_strategy: future
    n_sampled_goal: 4

# TQC's values, not tuned for this algorithm.
parking-v0:
  policy: MultiInputPolicy
  n_timesteps: 100_000
  learning_rate: 0.0015
  gamma: 0.98
  batch_size: 512
  learning_starts: 500
  noise_std: 0.1
  noise_type: normal
  replay_buffer_class: stable_baselines3.HerReplayBuffer
  policy_kwargs:
    net_arch: [512, 512, 512]
  replay_buffer_kwargs:
    goal_selection_strategy: episode
    n_sampled_goal: 4
