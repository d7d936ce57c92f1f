# Hyperparameters for ppo_lstm. docs/settings.md explains the keys.
# Values are from RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence), unless a comment
# says otherwise. A key that is not set has the default of the algorithm.
# The entries marked "verified" have their scores in docs/results.md.

# --- Any env with no entry of its own

default:
  policy: auto
  n_timesteps: 1_000_000

# --- Atari

atari:
  policy: CnnLstmPolicy
  n_timesteps: 10_000_000
  n_envs: 8
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {terminal_on_life_loss: false}
  frame_stack: 4
  learning_rate: lin_2.5e-4
  batch_size: 256
  clip_range: lin_0.1
  ent_coef: 0.01
  n_epochs: 4
  policy_kwargs:
    enable_critic_lstm: false
    lstm_hidden_size: 128

# --- Classic control

Acrobot-v1:
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  gae_lambda: 0.94
  n_epochs: 4
  n_steps: 256

CartPole-v1: &cartpole
  policy: MlpLstmPolicy
  n_timesteps: 100_000
  n_envs: 8
  normalize: true
  learning_rate: lin_0.001
  gamma: 0.98
  batch_size: 256
  clip_range: lin_0.2
  gae_lambda: 0.8
  n_epochs: 20
  n_steps: 32
  policy_kwargs:
    ortho_init: false
    activation_fn: torch.nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
CartPoleNoVel-v1: *cartpole  # verified

MountainCar-v0: &mountaincar
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  gae_lambda: 0.98
  n_epochs: 4
  n_steps: 16
MountainCarNoVel-v0: *mountaincar

MountainCarContinuous-v0: &mountaincarcontinuous
  policy: MlpLstmPolicy
  n_timesteps: 300_000
  n_envs: 8
  normalize: true
  learning_rate: 7.77e-5
  gamma: 0.9999
  batch_size: 256
  clip_range: 0.1
  ent_coef: 0.00429
  gae_lambda: 0.9
  max_grad_norm: 5
  n_steps: 1024
  sde_sample_freq: 8
  use_sde: true
  vf_coef: 0.19
  policy_kwargs:
    log_std_init: 0.0
    ortho_init: false
    lstm_hidden_size: 32
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
MountainCarContinuousNoVel-v0: *mountaincarcontinuous

Pendulum-v1: &pendulum
  policy: MlpLstmPolicy
  n_timesteps: 100_000
  n_envs: 4
  normalize: true
  learning_rate: 0.001
  gamma: 0.9
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    ortho_init: false
    activation_fn: torch.nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
PendulumNoVel-v1: *pendulum

# --- Box2D

BipedalWalker-v3:
  policy: MlpLstmPolicy
  n_timesteps: 5_000_000
  n_envs: 32
  normalize: true
  gamma: 0.999
  batch_size: 256
  clip_range: 0.18
  n_steps: 256
  policy_kwargs:
    ortho_init: false
    activation_fn: torch.nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}

BipedalWalkerHardcore-v3:
  policy: MlpLstmPolicy
  n_timesteps: 100_000_000
  n_envs: 32
  normalize: true
  learning_rate: lin_3e-4
  gamma: 0.999
  batch_size: 256
  clip_range: lin_0.2
  ent_coef: 0.001
  n_steps: 256
  policy_kwargs:
    ortho_init: false
    activation_fn: torch.nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}

CarRacing-v3:
  policy: CnnLstmPolicy
  n_timesteps: 4_000_000
  n_envs: 8
  env_wrapper:
    - rl_zoo.wrappers.YAMLCompatResizeObservation: {shape: [64, 64]}
    - gymnasium.wrappers.GrayscaleObservation: {keep_dim: true}
  frame_stack: 2
  normalize: {norm_obs: false, norm_reward: true}
  learning_rate: lin_1e-4
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    enable_critic_lstm: false
    activation_fn: torch.nn.GELU
    lstm_hidden_size: 128

LunarLander-v3: &lunarlander
  policy: MlpLstmPolicy
  n_timesteps: 5_000_000
  n_envs: 32
  normalize: true
  gamma: 0.999
  ent_coef: 0.01
  gae_lambda: 0.98
  n_epochs: 4
  n_steps: 512
  policy_kwargs:
    ortho_init: false
    activation_fn: torch.nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
LunarLanderContinuous-v3: *lunarlander
LunarLanderContinuousNoVel-v3: *lunarlander
LunarLanderNoVel-v3: *lunarlander

# --- MuJoCo. The v5 ids take the values tuned on earlier versions

Ant-v4: &ant
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  normalize: true
Ant-v5: *ant

HalfCheetah-v4: &halfcheetah
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 2.0633e-5
  gamma: 0.98
  batch_size: 64
  clip_range: 0.1
  ent_coef: 0.000401762
  gae_lambda: 0.92
  max_grad_norm: 0.8
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.58096
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: torch.nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
HalfCheetah-v5: *halfcheetah

Hopper-v4: &hopper
  policy: MlpLstmPolicy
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
  policy: MlpLstmPolicy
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
  policy: MlpLstmPolicy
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
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 0.000155454
  gamma: 0.98
  batch_size: 512
  clip_range: 0.4
  ent_coef: 1.05057e-6
  gae_lambda: 0.8
  vf_coef: 0.695929
InvertedDoublePendulum-v5: *inverteddoublependulum

InvertedPendulum-v4: &invertedpendulum
  policy: MlpLstmPolicy
  n_timesteps: 1_000_000
  normalize: true
  learning_rate: 0.000222425
  gamma: 0.999
  batch_size: 64
  clip_range: 0.4
  ent_coef: 1.37976e-7
  gae_lambda: 0.9
  max_grad_norm: 0.3
  n_epochs: 5
  n_steps: 32
  vf_coef: 0.19816
InvertedPendulum-v5: *invertedpendulum

Reacher-v4: &reacher
  policy: MlpLstmPolicy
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
  policy: MlpLstmPolicy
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
  policy: MlpLstmPolicy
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

# PPO's values, not tuned for this algorithm.
MiniGrid-DoorKey-5x5-v0: &minigrid_doorkey_5x5
  policy: MlpLstmPolicy
  n_timesteps: 100_000
  n_envs: 8
  env_wrapper: minigrid.wrappers.FlatObsWrapper
  normalize: true
  learning_rate: 0.00025
  batch_size: 64
MiniGrid-Empty-Random-5x5-v0: *minigrid_doorkey_5x5
MiniGrid-Unlock-v0: *minigrid_doorkey_5x5
# Every other id of the two families. A starting point: most of them need a far larger budget.
MiniGrid-*: *minigrid_doorkey_5x5
BabyAI-*: *minigrid_doorkey_5x5
