"""An agent that RL Baselines3 Zoo trained is played in the env that RL Zoo built for it, where ours would differ."""

from contextlib import closing
from dataclasses import replace

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.factory import make_env
from rl_zoo.saving.agent_description import PlaySetup
from rl_zoo.saving.importers.zoo3_agent import OLD_HER
from rl_zoo.saving.saved_agent import SavedAgent


def zoo3_play_setup(saved: SavedAgent, env_spec: EnvSpec) -> PlaySetup:
    """Adapt `env_spec`, which the agent's settings resolve to under our rules, to RL Zoo's rules."""
    hp = saved.settings["hp"]
    env_spec = replace(env_spec, trained_by_zoo3=True)
    if not hp["env_wrapper"]:
        # We give an Atari id with no wrappers `AtariWrapper` and a frame stack. RL Zoo gives it the bare emulator.
        env_spec = replace(env_spec, wrappers=(), frame_stack=hp.get("frame_stack") or None)
    if saved.trained_as.algo != OLD_HER:
        return PlaySetup(env_spec)

    # SB3 1.0's HER flattened the observations outside the policy, and saved only the flat space. The model now gets
    # the env's Dict space, and the extractor in `hp` does the flattening.
    with closing(make_env(env_spec, seed=0)) as env:
        policy_kwargs = saved.file.policy.kwargs | hp["policy_kwargs"]
        return PlaySetup(env_spec, observation_space=env.observation_space, policy_kwargs=policy_kwargs)
