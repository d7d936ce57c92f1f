# What `tune` searches for ars. docs/tuning.md explains the forms.
learning_rate: {float: [1e-3, 0.1], log: true}
delta_std: {float: [0.005, 0.3], log: true}
n_delta: {power_of_two: [4, 64]}
n_top: {power_of_two: [1, 32]}
zero_policy: {choice: [true, false]}
