# Hyperparameters for maskable_ppo. docs/settings.md explains the keys.
# A key that is not set has the default of the algorithm.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Toy text

Taxi-v4:
  policy: MlpPolicy
  n_timesteps: 300_000
  n_envs: 8
  n_steps: 256
  batch_size: 256
  ent_coef: 0.01
  learning_rate: 0.002
  normalize: {norm_obs: false}
