# What `tune` searches for dqn on Atari. docs/tuning.md explains the forms.
learning_rate: {float: [2e-5, 5e-4], log: true}
gamma: {float: [0.97, 0.997], log: complement}
batch_size: {power_of_two: [32, 128]}
target_update_interval: {int: [500, 10000], log: true}
exploration_fraction: {float: [0.02, 0.3]}
exploration_final_eps: {float: [0.005, 0.1], log: true}
