# What `tune` searches for trpo. docs/tuning.md explains the forms.
learning_rate: {float: [1e-4, 5e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
gae_lambda: {float: [0.8, 0.99], log: complement}
n_steps: {power_of_two: [128, 4096]}
batch_size: {power_of_two: [64, 1024]}
target_kl: {float: [0.002, 0.1], log: true}
cg_max_steps: {int: [5, 30]}
n_critic_updates: {int: [5, 30]}
policy_kwargs:
  net_arch: {choice: [[64, 64], [64], [128, 128]]}
  activation_fn: {choice: [nn.Tanh, nn.ReLU]}
