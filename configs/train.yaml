# Hydra's root for `train`. It sets nothing: defaults are in rl_zoo/config/spec.py, and
# hyperparameters in hyperparams/, since an entry depends on the algorithm and the env together.
defaults:
  - _self_
  - experiment: null
