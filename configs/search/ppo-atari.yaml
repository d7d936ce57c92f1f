# What `tune` searches for ppo on Atari. docs/tuning.md explains the forms.
learning_rate: {float: [5e-5, 1e-3], log: true}
gamma: {float: [0.97, 0.997], log: complement}
gae_lambda: {float: [0.85, 0.99], log: complement}
n_steps: {power_of_two: [32, 256]}
batch_size: {power_of_two: [128, 1024]}
n_epochs: {int: [2, 6]}
clip_range: {float: [0.05, 0.3], log: true}
ent_coef: {float: [1e-3, 0.05], log: true}
vf_coef: {float: [0.25, 1]}
