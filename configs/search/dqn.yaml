# What `tune` searches for dqn. docs/tuning.md explains the forms.
learning_rate: {float: [1e-5, 5e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
batch_size: {power_of_two: [32, 256]}
train_freq: {power_of_two: [4, 256]}
gradient_steps: {power_of_two: [1, 128]}
target_update_interval: {int: [10, 10000], log: true}
exploration_fraction: {float: [0.02, 0.5]}
exploration_final_eps: {float: [0.005, 0.2], log: true}
policy_kwargs:
  net_arch: {choice: [[256, 256], [64, 64], [400, 300]]}
