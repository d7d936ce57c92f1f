# Hyperparameters for maskable_ppo. docs/settings.md explains the keys.
# A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Toy text

Taxi-v4:  # verified
  policy: MlpPolicy
  n_timesteps: 1_000_000  # With much less, deterministic actions go round in circles from a few starts.
  n_envs: 8
  n_steps: 256
  batch_size: 256
  ent_coef: 0.01
  learning_rate: lin_0.002
  normalize: {norm_obs: false}
