"""Says in one line what each command does. It imports nothing, so that `rl_zoo --help` answers at once."""

SUMMARIES = {
    "train": "Train an agent, in one run or many.",
    "tune": "Search for hyperparameters with Optuna.",
    "check_env": "Say what would go wrong in training on an env.",
    "enjoy": "Watch an agent and print its scores.",
    "evaluate": "Score an agent over whole episodes.",
    "record_video": "Record a video of an agent.",
    "record_training": "Record a video of each of a run's models.",
    "export": "Write an agent's policy as an ONNX file.",
    "runs": "List the runs under a folder. Also show, diff, tag, note and prune.",
    "report": "Compare runs, in an HTML page.",
    "dashboard": "Browse and compare runs, live, in a web browser.",
    "plot_train": "Draw training curves.",
    "benchmark": "Score every agent under a folder.",
    "push_to_hub": "Push an agent to the Hugging Face Hub.",
    "load_from_hub": "Fetch an agent from the Hugging Face Hub.",
    "list": "List the algorithms, envs or experiments that there are.",
}

SUBCOMMAND_SUMMARIES = {
    "runs show": "Show one run in full.",
    "runs diff": "Show what differs between two runs, in settings, versions and code.",
    "runs tag": "Add tags to a run, which may be running.",
    "runs note": "Set the note of a run, which may be running.",
    "runs prune": "Free the space of finished runs' resume state, surplus checkpoints and the models of trials.",
}
