# What `tune` searches for a2c. docs/tuning.md explains the forms.
learning_rate: {float: [1e-5, 5e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
gae_lambda: {float: [0.8, 0.99], log: complement}
n_steps: {power_of_two: [4, 256]}
ent_coef: {float: [1e-6, 0.05], log: true}
vf_coef: {float: [0.1, 1]}
max_grad_norm: {float: [0.3, 5], log: true}
normalize_advantage: {choice: [false, true]}
policy_kwargs:
  net_arch: {choice: [[64, 64], [64], [128, 128]]}
  activation_fn: {choice: [nn.Tanh, nn.ReLU]}
