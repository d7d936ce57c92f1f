"""Finds a scale for the scores of each of a study's envs, so that an env with large rewards does not decide alone."""

from contextlib import closing

from rl_zoo.algorithms.registry import env_spec_for
from rl_zoo.config.spec import RunSpec
from rl_zoo.console import make_printer
from rl_zoo.envs.catalog import find_env
from rl_zoo.envs.factory import make_env
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.playing.scoring import RandomPlayer, score_episodes
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.tuning.header import Scale
from rl_zoo.workflows.tuning.objective import REWARD
from rl_zoo.workflows.tuning.task import Task

_RANDOM_EPISODES = 20


def measure_scales(task: Task) -> dict[str, Scale]:
    """Return each env's scale, on which random play scores 0 and good play 1.

    A single env needs none. Nor does another objective than the reward, which is taken to mean the same in all envs.
    """
    if len(task.entries) == 1 or task.options.objective != REWARD:
        return {}
    scales = {}
    for env, spec in task.entries.items():
        good_reward = _good_reward(task, env)
        random_play = _play_randomly(spec)
        # Where good play is hardly better than random play, the unit is the spread of random play.
        unit = max(good_reward - random_play.mean_reward, random_play.std_reward)
        scales[env] = Scale(zero=random_play.mean_reward, unit=unit or 1.0)
    return scales


def _good_reward(task: Task, env: str) -> float:
    """Return the reward at which Gymnasium calls `env` solved, or where it names none, what the entry reaches."""
    spec = task.entries[env]
    threshold = find_env(env, spec.gym_packages).reward_threshold
    if threshold is not None:
        return threshold
    make_printer(spec.verbose)(f"Training the entry for {env} once, to get a scale for its scores")
    plan = task.plan(env, drawn=None)
    run = train(task.prepare_run(plan, seed=0, log_folder=task.folder.scale_runs, may_be_pruned=False))
    return task.final_score(run)


def _play_randomly(spec: RunSpec) -> Scores:
    env_spec = env_spec_for(spec.algo, spec.evaluation_env)
    with closing(make_env(env_spec, seed=0)) as env:
        player = RandomPlayer(env, follows_masks=env_spec.uses_masks)
        return score_episodes(player, env, _RANDOM_EPISODES, deterministic=False)
