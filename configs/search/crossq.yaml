# What `tune` searches for crossq. docs/tuning.md explains the forms.
learning_rate: {float: [1e-4, 3e-3], log: true}
gamma: {float: [0.9, 0.9999], log: complement}
batch_size: {power_of_two: [64, 512]}
policy_delay: {int: [1, 4]}
