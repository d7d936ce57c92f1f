"""CleanRL's saved models compute here what they do there, and anything else is refused with its reason."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import cleanrl_files as files
import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common import atari_wrappers
from stopping import record_of

from rl_zoo import api
from rl_zoo.envs.atari_protocol import atari_protocol
from rl_zoo.saving.importers.cleanrl.converting import env_in_name
from rl_zoo.saving.importers.cleanrl.reading import read_torch_file
from rl_zoo.saving.saved_agent import SavedAgent

SEBULBA = "sebulba_ppo_envpool_impala_atari_wrapper"
FRAMES = np.random.default_rng(0).integers(256, size=(4, 84, 84), dtype=np.uint8)


def saved(path, content):
    path = Path(f"{path}.cleanrl_model")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def torch_bytes(content):
    file = io.BytesIO()
    torch.save(content, file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("exp_name", "network", "n_actions", "sticky"),
    [
        (SEBULBA, "impala", 4, 0),
        ("ppo_atari_envpool_xla_jax_scan", "nature", 4, 0),
        ("cleanba_ppo_envpool_machado_atari_wrapper_naturecnn", "nature", 18, 0.25),
        ("cleanba_ppo", "impala", 18, 0.25),
    ],
)
def test_a_flax_ppo_gives_its_logits_and_value_under_its_own_protocol(exp_name, network, n_actions, sticky):
    content = files.flax_ppo(exp_name, network, n_actions)
    agent = api.load_agent(saved("renamed", files.flax_bytes(content)))
    logits, value = files.flax_forward(content, FRAMES)
    with torch.no_grad():
        observations = torch.tensor(FRAMES[None])
        probs = agent.model.policy.get_distribution(observations).distribution.probs[0]
        assert agent.model.policy.predict_values(observations).item() == pytest.approx(value[0], abs=1e-4)
    np.testing.assert_allclose(probs, np.exp(logits) / np.exp(logits).sum(), atol=1e-5)

    protocol = atari_protocol(agent._env_spec)
    assert (agent.env_id, agent.timesteps, agent.deterministic) == ("Breakout-v5", 50_000_000, False)
    assert (protocol.sticky_actions, protocol.full_action_space) == (sticky, n_actions == 18)
    assert (protocol.noop_max, protocol.terminal_on_life_loss) == ((0, False) if sticky else (30, True))
    agent.make_env().close()  # It refuses an env with other spaces.


def test_training_goes_on_from_a_flax_ppo_with_its_arguments(zoo):
    path = saved(SEBULBA, files.flax_bytes(files.flax_ppo(SEBULBA, "impala", 4)))
    zoo("train -n 8 --eval-freq 0 -params n_envs:2 n_steps:4 batch_size:8 n_epochs:1 learning_rate:1e-6 -i", path)
    run = Path("logs/ppo/Breakout-v5_1")
    hp = record_of(run)["settings"]["hp"]
    assert (hp["policy"], hp["clip_range"], hp["vf_coef"]) == ("ImpalaPolicy", 0.15, 0.25)
    before, after = (api.load_agent(each).model.policy.action_net.weight for each in (path, run))
    assert 0 < (before - after).abs().max() < 1e-5


def test_dqn_takes_its_env_from_its_folder_and_goes_through_every_command(zoo):
    network = files.q_network(n_inputs=6, n_actions=3)
    folder = saved("runs/Acrobot-v1__dqn__1__1700000000/dqn", torch_bytes(network.state_dict())).parent
    agent = api.load_agent(folder)
    observations = torch.randn(5, 6)
    torch.testing.assert_close(agent.model.q_net(observations), network["network"](observations))
    assert (agent.env_id, agent.model.exploration_rate) == ("Acrobot-v1", 0.05)

    short = "--env-kwargs max_episode_steps:5"
    assert "dqn on Acrobot-v1, deterministic" in zoo("enjoy -n 2", folder).out
    zoo("record_video -n 2", folder)
    zoo("export -n 5", folder)
    zoo("push_to_hub", folder, *f"--dry-run repo -n 2 --episodes 1 {short}".split())
    assert "Trained with CleanRL." in Path("repo/README.md").read_text()
    torch.testing.assert_close(api.load_agent("repo").model.q_net(observations), network["network"](observations))


def test_atari_dqn_sees_the_very_frames_of_its_script():
    network = files.atari_q_network()
    agent = api.load_agent(saved("dqn_atari", torch_bytes(network.state_dict())), env="BreakoutNoFrameskip-v4")
    theirs = gym.make("BreakoutNoFrameskip-v4")
    for name in ("NoopResetEnv", "MaxAndSkipEnv", "EpisodicLifeEnv", "FireResetEnv", "ClipRewardEnv"):
        theirs = getattr(atari_wrappers, name)(theirs)
    theirs = gym.wrappers.GrayscaleObservation(gym.wrappers.ResizeObservation(theirs, (84, 84)))
    frames, _ = gym.wrappers.FrameStackObservation(theirs, 4).reset(seed=5)
    np.testing.assert_array_equal(agent.make_env(seed=5).reset()[0], frames)
    batch = torch.tensor(frames[None])
    torch.testing.assert_close(agent.model.q_net(batch), network["network"](batch / 255))
    assert min(api.evaluate(agent, episodes=1).lengths) > 100  # A whole game, and not one life.


@pytest.mark.parametrize(("algo", "n_critics"), [("td3", 2), ("ddpg", 1)])
def test_an_actor_and_its_critics_keep_the_envs_units(algo, n_critics):
    actor, critics = files.actor_and_critics(n_critics)
    content = torch_bytes(tuple(network.state_dict() for network in (actor, *critics)))
    agent = api.load_agent(saved(f"Pendulum-v1-{algo}_continuous_action-seed1/{algo}_continuous_action", content))
    observation = torch.tensor([[0.3, -0.5, 2.0]])
    scaled = actor(observation).tanh()
    action = scaled * 1.5 + 0.5
    assert (agent.algo, agent.act(observation[0].numpy())[0]) == (algo, pytest.approx(action.item(), abs=1e-6))
    expected = tuple(critic(torch.cat([observation, action], dim=1)) for critic in critics)
    torch.testing.assert_close(agent.model.critic(observation, scaled), expected)


def with_extra_layer():
    content = files.flax_ppo(SEBULBA, "impala", 4)
    content[1][0]["params"]["Dense_1"] = content[1][1]["params"]["Dense_0"]
    return files.flax_bytes(content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c51_atari", lambda: b"", "c51_atari cannot be played: SB3 has no C51"),
        ("dqn_atari_jax", lambda: b"", "only that script's torch version"),
        ("a", lambda: torch_bytes({"model_weights": {}, "args": {}}), "SB3 has no C51"),
        ("a", lambda: torch_bytes({"actor_logstd": torch.zeros(1)}), "did not save the statistics"),
        ("a", lambda: files.flax_bytes(files.flax_ppo("cleanba_impala", "impala", 4)), "V-trace"),
        ("a", lambda: files.flax_bytes(files.flax_ppo(SEBULBA, "impala", 4, env_id="os:X-v5")), "play Atari games"),
        ("a", with_extra_layer, "not laid out as any"),
        ("a", lambda: torch_bytes({"something": torch.zeros(1)}), "not laid out as any"),
        ("a", lambda: torch_bytes(Path("not a tensor")), "more than tensors"),
        ("a", lambda: torch_bytes({"network.0.weight": torch.zeros(1).expand(10**5, 10**5)}), "the limit is"),
        ("a", lambda: torch_bytes({"network.0.weight": torch.tensor(torch.nan)}), "NaN"),
        ("a", lambda: torch_bytes(files.q_network().state_dict())[:-99], "damaged"),
        ("a", lambda: b"version https://git-lfs.github.com/spec/v1", "damaged"),
        ("a", lambda: torch_bytes(files.atari_q_network().state_dict()), "an id such as BreakoutNoFrameskip-v4"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(zoo, name, content, message):
    assert message in zoo("evaluate", saved(name, content()), status=2).err


WHOLE = files.flax_bytes(files.flax_ppo(SEBULBA, "impala", 4, width=1))


@settings(max_examples=40)
@given(st.integers(0, 400), st.binary(max_size=3))
def test_a_damaged_flax_file_is_bad_input_or_still_an_agent(position, patch):
    try:
        agent = SavedAgent.read(saved("a", WHOLE[:position] + patch + WHOLE[position + 1 :]))
    except api.InputError:
        return
    assert zipfile.is_zipfile(agent.file.path)


def test_cleanrls_flags_fetch_a_repo_once(zoo, hub):
    hub.repos[f"cleanrl/Breakout-v5-{SEBULBA}-seed3"] = {f"{SEBULBA}.cleanrl_model": WHOLE, "script.py": b"raise"}
    hub.repos["me/MountainCar-v0-dqn-seed1"] = {"dqn.cleanrl_model": torch_bytes(files.q_network(2, 3).state_dict())}
    command = f"enjoy -n 2 --exp-name {SEBULBA} --env-id Breakout-v5 --seed 3"
    assert "Downloading" in zoo(command).out
    assert "Downloading" not in zoo(command).out
    zoo("load_from_hub --exp-name dqn --env-id MountainCar-v0 --hf-entity me")
    zoo("load_from_hub --hf-repository me/MountainCar-v0-dqn-seed1")
    paths = [run["path"] for run in json.loads(zoo("runs --json").out)]
    assert paths == ["logs/dqn/MountainCar-v0_1", "logs/dqn/MountainCar-v0_2", "logs/ppo/Breakout-v5_1"]
    assert "mean reward -200.00" in zoo("evaluate --algo dqn --env MountainCar-v0 --episodes 1").out
    assert "no repo cleanrl/Pong-v5-dqn-seed1" in zoo("load_from_hub --exp-name dqn --env-id Pong-v5", status=2).err


def cartpole_dqn():
    return torch_bytes(files.q_network(n_inputs=4, n_actions=2).state_dict())


@pytest.mark.parametrize(("options", "env"), [({}, "CartPole-v0"), ({"env": "CartPole-v1"}, "CartPole-v1")])
def test_a_stated_env_counts_even_if_it_is_the_default(options, env):
    folder = saved("CartPole-v0__dqn__1__1/dqn", cartpole_dqn()).parent
    assert api.load_agent(folder=folder, **options).env_id == env


@pytest.mark.parametrize("name", ["My-Grid-5x5-v0__dqn__1__17", "models--me--My-Grid-5x5-v0-dqn-v2-seed1"])
def test_an_env_id_in_a_folders_name_may_have_hyphens(name):
    assert env_in_name(name) == "My-Grid-5x5-v0"


def test_an_env_that_the_file_overrules_gets_a_warning(capsys):
    api.load_agent(saved("ppo", files.flax_bytes(files.flax_ppo(SEBULBA, "impala", 4))), env="Pong-v5")
    assert "was trained in Breakout-v5, not Pong-v5" in capsys.readouterr().err


def test_a_folder_with_several_models_names_them(zoo):
    for name in "ab":
        saved(f"both/{name}", cartpole_dqn())
    assert "name one of a.cleanrl_model, b.cleanrl_model" in zoo("evaluate both", status=2).err


def test_record_training_shows_the_one_model_that_there_is(zoo):
    zoo("record_training -n 2 -o films", saved("CartPole-v1__dqn__1__1/dqn", cartpole_dqn()).parent)
    assert Path("films/training.mp4").stat().st_size > 0


@settings(max_examples=40, derandomize=True, deadline=None)
@given(place=st.floats(0, 1, exclude_max=True))
def test_a_damaged_torch_file_is_bad_input_or_has_its_weights(place):
    weights = files.q_network(n_inputs=4, n_actions=2).state_dict()
    content = bytearray(torch_bytes(weights))
    content[int(place * len(content))] ^= 0x10
    with suppress(api.InputError):
        torch.testing.assert_close(read_torch_file(saved("dqn", bytes(content))), weights, rtol=0, atol=0)
