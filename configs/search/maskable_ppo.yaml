# What `tune` searches for maskable_ppo. docs/tuning.md explains the forms.
learning_rate: {float: [1e-5, 3e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
gae_lambda: {float: [0.8, 0.99], log: complement}
n_steps: {power_of_two: [32, 4096]}
batch_size: {power_of_two: [32, 1024]}
n_epochs: {int: [2, 20], log: true}
clip_range: {float: [0.1, 0.4]}
ent_coef: {float: [1e-6, 0.05], log: true}
max_grad_norm: {float: [0.3, 5], log: true}
policy_kwargs:
  net_arch: {choice: [[64, 64], [64], [128, 128]]}
  activation_fn: {choice: [nn.Tanh, nn.ReLU]}
