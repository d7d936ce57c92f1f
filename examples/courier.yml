default:
  n_timesteps: 200_000
  n_envs: 8
  n_steps: 128
  batch_size: 256
  learning_rate: lin_1e-3
  policy_kwargs:
    features_extractor_class: examples.courier_training.DistanceExtractor
  callback: examples.courier_training.LogBattery
