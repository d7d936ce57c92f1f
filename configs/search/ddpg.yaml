# What `tune` searches for ddpg. docs/tuning.md explains the forms.
learning_rate: {float: [1e-4, 3e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
batch_size: {power_of_two: [64, 512]}
tau: {float: [0.001, 0.05], log: true}
noise_type: {choice: [normal, ornstein-uhlenbeck]}
noise_std: {float: [0.05, 0.6], log: true}
policy_kwargs:
  net_arch: {choice: [[256, 256], [64, 64], [400, 300]]}
