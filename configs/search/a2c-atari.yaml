# What `tune` searches for a2c on Atari. docs/tuning.md explains the forms.
learning_rate: {float: [1e-4, 2e-3], log: true}
gamma: {float: [0.97, 0.997], log: complement}
gae_lambda: {float: [0.85, 0.99], log: complement}
n_steps: {power_of_two: [4, 32]}
ent_coef: {float: [1e-3, 0.05], log: true}
vf_coef: {float: [0.25, 1]}
