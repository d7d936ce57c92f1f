# Hyperparameters for ppo. docs/settings.md explains the keys.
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
  n_envs: 8
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  learning_rate: lin_2.5e-4
  batch_size: 256
  clip_range: lin_0.1
  ent_coef: 0.01
  n_epochs: 4
  n_steps: 128

# --- Classic control

Acrobot-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  gae_lambda: 0.94
  n_epochs: 4
  n_steps: 256

CartPole-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  learning_rate: lin_0.001
  gamma: 0.98
  batch_size: 256
  clip_range: lin_0.2
  gae_lambda: 0.8
  n_epochs: 20
  n_steps: 32

# Tuned with rl_zoo, from RL Zoo's entry.
MountainCar-v0:  # verified
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  learning_rate: 0.00215
  gamma: 0.9986
  batch_size: 128
  clip_range: 0.12
  gae_lambda: 0.974
  n_epochs: 4
  n_steps: 64

# Tuned with rl_zoo, from RL Zoo's entry.
MountainCarContinuous-v0:  # verified
  policy: MlpPolicy
  n_timesteps: 20_000
  n_envs: 8
  normalize: true
  learning_rate: 0.00204
  gamma: 0.9977
  batch_size: 128
  clip_range: 0.171
  ent_coef: 0.00429
  gae_lambda: 0.989
  max_grad_norm: 5
  n_steps: 256
  use_sde: true
  vf_coef: 0.19
  policy_kwargs:
    log_std_init: -0.786
    ortho_init: false

# Tuned with rl_zoo, from RL Zoo's entry.
Pendulum-v1:  # verified
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 4
  learning_rate: 0.00235
  gamma: 0.9985
  clip_range: 0.192
  ent_coef: 4.94e-5
  gae_lambda: 0.965
  max_grad_norm: 0.45
  n_epochs: 11
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    activation_fn: torch.nn.ReLU
    net_arch: [128, 128]

# --- Box2D

BipedalWalker-v3:
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 32
  normalize: true
  gamma: 0.999
  clip_range: 0.18

BipedalWalkerHardcore-v3:
  policy: MlpPolicy
  n_timesteps: 100_000_000
  n_envs: 16
  normalize: true
  learning_rate: lin_2.5e-4
  clip_range: lin_0.2
  ent_coef: 0.001

CarRacing-v3:
  policy: CnnPolicy
  n_timesteps: 4_000_000
  n_envs: 8
  env_wrapper:
    - rl_zoo.wrappers.FrameSkip: {skip: 2}
    - rl_zoo.wrappers.YAMLCompatResizeObservation: {shape: [64, 64]}
    - gymnasium.wrappers.GrayscaleObservation: {keep_dim: true}
  frame_stack: 2
  normalize: {norm_obs: false, norm_reward: true}
  learning_rate: lin_1e-4
  batch_size: 128
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: torch.nn.GELU
    net_arch: {pi: [256], vf: [256]}

LunarLander-v3: &lunarlander  # verified
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  gamma: 0.999
  ent_coef: 0.01
  gae_lambda: 0.98
  n_epochs: 4
  n_steps: 1024
LunarLanderContinuous-v3: *lunarlander

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
Ant-v5: *ant

# Tuned with rl_zoo, from RL Zoo's entry.
HalfCheetah-v4: &halfcheetah  # verified
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 8
  normalize: true
  learning_rate: 5.98e-5
  gamma: 0.979
  batch_size: 128
  clip_range: 0.21
  ent_coef: 0.000401762
  gae_lambda: 0.941
  max_grad_norm: 0.8
  n_steps: 128
  vf_coef: 0.58096
  policy_kwargs:
    log_std_init: -1.26
    ortho_init: false
    activation_fn: torch.nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
HalfCheetah-v5: *halfcheetah

Hopper-v4: &hopper
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 9.80828e-5
  gamma: 0.999
  batch_size: 32
  ent_coef: 0.00229519
  gae_lambda: 0.99
  max_grad_norm: 0.7
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.835671
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: torch.nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
Hopper-v5: *hopper

Humanoid-v4: &humanoid
  policy: MlpPolicy
  n_timesteps: 10_000_000
  normalize: true
  learning_rate: 3.56987e-5
  gamma: 0.95
  batch_size: 256
  clip_range: 0.3
  ent_coef: 0.00238306
  gae_lambda: 0.9
  max_grad_norm: 2
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.431892
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: torch.nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
Humanoid-v5: *humanoid

HumanoidStandup-v4: &humanoidstandup
  policy: MlpPolicy
  n_timesteps: 10_000_000
  normalize: true
  learning_rate: 2.55673e-5
  batch_size: 32
  clip_range: 0.3
  ent_coef: 3.62109e-6
  gae_lambda: 0.9
  max_grad_norm: 0.7
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.430793
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: torch.nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
HumanoidStandup-v5: *humanoidstandup

InvertedDoublePendulum-v4: &inverteddoublependulum
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 0.000155454
  gamma: 0.98
  batch_size: 512
  clip_range: 0.4
  ent_coef: 1.05057e-6
  gae_lambda: 0.8
  n_steps: 128
  vf_coef: 0.695929
InvertedDoublePendulum-v5: *inverteddoublependulum

InvertedPendulum-v4: &invertedpendulum
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 0.000222425
  gamma: 0.999
  clip_range: 0.4
  ent_coef: 1.37976e-7
  gae_lambda: 0.9
  max_grad_norm: 0.3
  n_epochs: 5
  n_steps: 32
  vf_coef: 0.19816
InvertedPendulum-v5: *invertedpendulum

Reacher-v4: &reacher
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 0.000104019
  gamma: 0.9
  batch_size: 32
  clip_range: 0.3
  ent_coef: 7.52585e-8
  gae_lambda: 1.0
  max_grad_norm: 0.9
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.950368
Reacher-v5: *reacher

Swimmer-v4: &swimmer
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 4
  normalize: true
  learning_rate: 0.0006
  gamma: 0.9999
  batch_size: 256
  gae_lambda: 0.98
  n_steps: 1024
Swimmer-v5: *swimmer

Walker2d-v4: &walker2d
  policy: MlpPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 5.05041e-5
  batch_size: 32
  clip_range: 0.1
  ent_coef: 0.000585045
  max_grad_norm: 1
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.871923
Walker2d-v5: *walker2d

# --- MiniGrid

MiniGrid-DoorKey-5x5-v0: &minigrid_doorkey_5x5
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 128
MiniGrid-Empty-Random-5x5-v0: *minigrid_doorkey_5x5
MiniGrid-Unlock-v0: *minigrid_doorkey_5x5

MiniGrid-Fetch-5x5-N2-v0: &minigrid_fetch_5x5_n2
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 128
MiniGrid-GoToDoor-5x5-v0: *minigrid_fetch_5x5_n2

MiniGrid-FourRooms-v0:
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 512

MiniGrid-KeyCorridorS3R1-v0: &minigrid_keycorridor
  policy: MlpPolicy
  n_timesteps: 500_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 128

MiniGrid-LockedRoom-v0: &minigrid_lockedroom
  policy: MlpPolicy
  n_timesteps: 10_000_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 128
MiniGrid-MultiRoom-N4-S5-v0: *minigrid_lockedroom
MiniGrid-ObstructedMaze-2Dlh-v0: *minigrid_lockedroom
MiniGrid-PutNear-6x6-N2-v0: *minigrid_lockedroom

MiniGrid-RedBlueDoors-6x6-v0: &minigrid_redbluedoors
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  n_steps: 512

# Every other id takes the entry of a relative. These are starting points: a larger grid needs a larger budget.
MiniGrid-Empty-*: *minigrid_doorkey_5x5
MiniGrid-DoorKey-*: *minigrid_keycorridor
MiniGrid-RedBlueDoors-*: *minigrid_redbluedoors
MiniGrid-MultiRoom-*: *minigrid_lockedroom
MiniGrid-ObstructedMaze-*: *minigrid_lockedroom
MiniGrid-PutNear-*: *minigrid_lockedroom
MiniGrid-*: *minigrid_fetch_5x5_n2
BabyAI-*: *minigrid_fetch_5x5_n2
