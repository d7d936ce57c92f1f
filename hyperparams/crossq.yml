# Hyperparameters for crossq. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Classic control

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 50_000
  learning_rate: 0.0007
  gamma: 0.9999
  buffer_size: 50_000
  gradient_steps: 32
  policy_delay: 2
  train_freq: 32
  use_sde: true
  policy_kwargs:
    use_expln: true
    log_std_init: -1
    net_arch: [64, 64]

Pendulum-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 20_000
  policy_delay: 2
  policy_kwargs:
    net_arch: [256, 256]

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 200_000
  gamma: 0.98
  buffer_size: 300_000
  learning_starts: 10_000
  policy_kwargs:
    net_arch: {pi: [256, 256], qf: [1024, 1024]}

LunarLanderContinuous-v3:
  policy: MlpPolicy
  n_timesteps: 200_000
  learning_starts: 10_000

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpPolicy
  n_timesteps: 5_000_000
  learning_starts: 5000
  policy_kwargs:
    net_arch: {pi: [256, 256], qf: [2048, 2048]}
Ant-v5: *ant
HalfCheetah-v4: *ant
HalfCheetah-v5: *ant
Hopper-v4: *ant
Hopper-v5: *ant
Humanoid-v4: *ant
Humanoid-v5: *ant
HumanoidStandup-v4: *ant
HumanoidStandup-v5: *ant
Walker2d-v4: *ant
Walker2d-v5: *ant

Swimmer-v4: &swimmer
  policy: MlpPolicy
  n_timesteps: 5_000_000
  gamma: 0.999
  learning_starts: 5000
  policy_kwargs:
    net_arch: {pi: [256, 256], qf: [2048, 2048]}
Swimmer-v5: *swimmer
