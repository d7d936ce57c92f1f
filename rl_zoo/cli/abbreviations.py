"""Writes abbreviated flags out in full, so that a flag that we add never makes an old command line ambiguous.

argparse takes any start of a flag that no other flag shares. RL Zoo's `--conf` would thus be lost to our
`--confirm-seeds`. So an abbreviation is looked up among RL Zoo's flags first, and then among those of each release.
"""

from collections.abc import Iterator, Sequence

from rl_zoo.cli.flags import DEBUG, Command

_ZOO3_TRAIN = """
    --algo --env -tb --tensorboard-log -i --trained-agent --truncate-last-trajectory -n --n-timesteps --num-threads
    --log-interval --eval-freq --optimization-log-path --eval-episodes --n-eval-envs --save-freq --save-replay-buffer
    -f --log-folder --seed --vec-env --device --n-trials --max-total-trials -optimize --optimize-hyperparameters
    --no-optim-plots --n-jobs --sampler --pruner --n-startup-trials --n-evaluations --storage --study-name --trial-id
    --verbose --gym-packages --env-kwargs --eval-env-kwargs -params --hyperparams -conf --conf-file -uuid --uuid
    --track --wandb-project-name --wandb-entity --wandb-group -P --progress -tags --wandb-tags
"""
_ZOO3_PLAY = "--env -f --folder --algo -n --n-timesteps --n-envs --exp-id --deterministic --seed"
_ZOO3_LOAD = "--load-best --load-checkpoint --load-last-checkpoint --stochastic --no-render --env-kwargs"

# For each of our commands, the flags of its counterpart in RL Zoo 2.9.2.
_ZOO3_FLAGS = {
    "train": _ZOO3_TRAIN,
    "tune": _ZOO3_TRAIN,
    "enjoy": f"""
        {_ZOO3_PLAY} {_ZOO3_LOAD} --num-threads --verbose --device --norm-reward --reward-log --gym-packages
        --custom-objects -P --progress
    """,
    "record_video": f"{_ZOO3_PLAY} {_ZOO3_LOAD} -o --output-folder --custom-objects",
    "record_training": f"{_ZOO3_PLAY} -o --output-folder -g --gif",
    "push_to_hub": f"""
        {_ZOO3_PLAY} {_ZOO3_LOAD} --num-threads --verbose --device -orga --organization -name --repo-name
        -m --commit-message
    """,
    "load_from_hub": "--env -f --folder -orga --organization -name --repo-name --algo --exp-id --verbose --force",
    "benchmark": """
        --log-dir --benchmark-dir -n --n-timesteps --n-envs --verbose --seed --test-mode --with-mujoco --no-hub
        --num-threads
    """,
    "report": """
        -a --algos -e --env -f --exp-folders -l --labels -k --key -max --max-timesteps -min --min-timesteps -o --output
        -median --median --no-million --no-display -print --print-n-trials
    """,
    "plot_train": """
        -a --algo -e --env -f --exp-folder --figsize --fontsize -max --max-timesteps -x --x-axis -y --y-axis
        -w --episode-window
    """,
}
_HELP = ["-h", "--help"]


def expand_abbreviations(command: Command, argv: Sequence[str]) -> list[str]:
    """Return `argv` with its flags in full. What is unknown or has always been ambiguous is left for argparse."""
    generations = list(_generations(command))
    words: list[str] = []
    for position, word in enumerate(argv):
        if word == "--":  # No flag follows this.
            return [*words, *argv[position:]]
        name, equals_sign, value = word.partition("=")
        words.append(_full_name(name, generations) + equals_sign + value)
    return words


def _generations(command: Command) -> Iterator[list[str]]:
    """Yield all the spellings that `command` took in RL Zoo, and then all that it took in each of our releases."""
    yield [*_HELP, *_ZOO3_FLAGS.get(command.name, "").split()]
    flags = [DEBUG, *command.flags]
    for release in sorted({flag.since for flag in flags}):
        yield [*_HELP, *(spelling for flag in flags if flag.since <= release for spelling in flag.spellings)]


def _full_name(name: str, generations: Sequence[Sequence[str]]) -> str:
    is_flag = name.startswith("-") and name.strip("-") != ""
    if not is_flag or name in generations[-1]:
        return name
    for spellings in generations:
        matches = [spelling for spelling in spellings if spelling.startswith(name)]
        if len(matches) == 1:
            return matches[0]
    return name
