"""Turns hyperparameter files, flags and overrides into a typed, frozen spec. Nothing here imports torch.

This is the path of one line of a hyperparameter file, `learning_rate: lin_3e-4`:

1. `tables.choose_entry` reads it as `Setting(("hp", "learning_rate"), "lin_3e-4", origin)`.
2. `resolve.resolve` merges that with the settings from flags and overrides. A later setting of the same key wins.
3. `hyperparams.check_hyperparams` finds `learning_rate` in the signature of the algorithm's constructor, and
   `coerce.coerce` converts the text to what the annotation there asks for: `Decay("lin", 0.0003)`.
4. The value is stored as `RunSpec.hp.arguments["learning_rate"]`.
5. `rl_zoo/algorithms/build.py` turns the `Decay` into an SB3 schedule, and passes that to the constructor.
6. Before each update on our core, the model's `_update_settings` reads the schedule's present rate, and hands it to
   `Learner.update`.
"""
