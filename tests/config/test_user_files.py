"""Hyperparameter files as users write them: the right run, or a refusal that says where and what."""

import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest
import torch
import toys
import yaml

from rl_zoo import api
from rl_zoo.__main__ import main
from rl_zoo.config.search import entry_value
from rl_zoo.config.values import thaw

CLEAN = "# café\nCartPole-v1:\n  policy: MlpPolicy\n  n_timesteps: 64\n  normalize: true\n  use_sde: false\n"


def write(content, name="mine.yml"):
    """Write text or bytes to a file, and return its name."""
    if isinstance(content, str):
        content = content.encode()
    Path(name).write_bytes(content)
    return name


def entry(*lines, env="CartPole-v1", policy="MlpPolicy"):
    """Write a file with one entry, in which `lines` start on line 4, and return its name."""
    return write("\n  ".join([f"{env}:", f"policy: {policy}", "n_timesteps: 64", *lines]) + "\n")


@pytest.mark.parametrize(
    ("key", "written", "number"),
    [("learning_rate", "3e-4", 0.0003), ("n_timesteps", "1e6", 10**6), ("buffer_size", "!!float 1e6", 10**6)],
)
def test_a_number_with_an_exponent_gets_the_type_of_its_key(key, written, number, spec_of):
    lines = {"policy": "MlpPolicy", "n_timesteps": "64", key: written}
    write("default:\n" + "".join(f"  {name}: {text}\n" for name, text in lines.items()))
    value = entry_value(spec_of("--algo dqn -conf mine.yml").hp, key)
    assert value == number
    assert type(value) is type(number)


@pytest.mark.parametrize("count", ["1e4", "10_000", "10000"])
def test_a_flag_takes_every_spelling_of_a_count(count, spec_of):
    assert spec_of("-n", count).hp.n_timesteps == 10_000


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("true", "True"),
        CLEAN.replace("false", '"false"'),
        CLEAN.replace("64", "'6.4e1'"),
        "---\n" + CLEAN.rstrip(),
    ],
    ids=range(9),
)
def test_another_encoding_or_spelling_gives_the_same_run(content, spec_of):
    assert spec_of("-conf", write(content)) == spec_of("-conf", write(CLEAN))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["learing_rate: 0.1"], "mine.yml:4: learing_rate: unknown setting; did you mean learning_rate?"),
        (["gamma: high"], "mine.yml:4: gamma: expected a number, got 'high'"),
        (["gamma: 1.5"], "mine.yml:4: gamma: must be at least 0 and at most 1, got 1.5"),
        (["gamma: 0,99"], "write decimals with a point"),
        (["gamma:"], "mine.yml:4: gamma: expected a number, got nothing"),
        (["n_envs: 2.5"], "mine.yml:4: n_envs: expected a whole number, got 2.5"),
        (["gamma: 0.9", "gamma: 0.8"], "mine.yml:5: duplicate key gamma, first set on line 4"),
        (["gamma: 0.9\n\tn_steps: 8"], "mine.yml:5: indented with a tab"),
        (["learning_rate: foo_0.001"], "mine.yml:4: learning_rate: expected a number or a schedule"),
        (["learning_rate: linear_0.001"], "did you mean lin_0.001?"),
        (["learning_rate: lin_-1"], "must be at least 0"),
        (["learning_rate: .inf"], "must be finite"),
        (["ent_coef: lin_0.1"], "ent_coef: expected a number"),
        (["seed: 3"], "set it with --seed"),
        (["batch_size: 1"], "mine.yml:4: batch_size: must be at least 2"),
        (["noise_type: normal"], "takes no action noise"),
        (["normalize: dict(norm_ob=True)"], "normalize.norm_ob: unknown setting; did you mean norm_obs?"),
        (["policy_kwargs:", "  ortho_init: false", "  net_arc: [8]"], "mine.yml:6: policy_kwargs.net_arc: unknown"),
        (["policy_kwargs: {net_arch: {pl: [8]}}"], "unknown network pl"),
        (["policy_kwargs: {net_arch: [8, 0]}"], "at least 1"),
        (["policy_kwargs: dict(activation_fn=nn.Relu)"], "torch.nn has no Relu; did you mean ReLU?"),
        (["policy_kwargs: {activation_fn: os.getcwd}"], "is not a subclass of Module"),
        (["env_kwargs: {sutton_barto: true}"], "did you mean sutton_barto_reward?"),
        (["env_wrapper: nowhere.Wrapper"], "mine.yml:4: env_wrapper: cannot import nowhere.Wrapper"),
        (["env_wrapper:", "  - rl_zoo3.wrappers.FrameSkip: {skips: 2}"], "did you mean skip?"),
        (["env_wrapper:", "  - rl_zoo3.wrappers.FrameSkip:", "    skip: 2"], "indent its arguments further"),
        (["env_wrapper: gymnasium.wrappers.TimeLimit"], "max_episode_steps: is required"),
        (["callback: rl_zoo3.callbacks.SaveVecNormalizeCallback"], "every model file holds its own statistics"),
        (["callback: collections.OrderedDict"], "is not an SB3 callback"),
        (["gamma: !!python/object/apply:os.getcwd []"], "mine.yml:4: could not determine a constructor"),
        (["use_sde: true"], "can only be used with continuous actions"),
    ],
)
def test_a_mistake_in_an_entry_is_refused_with_its_place(lines, expected, refused):
    assert expected in refused("train -conf", entry(*lines))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "mine.yml:1: the file is empty"),
        ("- a\n", "expected env ids"),
        ("CartPole-v1:\n", "mine.yml:1: CartPole-v1: expected settings"),
        ("CartPole-v0: {}\n", "no entry for CartPole-v1 and no default; the nearest is CartPole-v0"),
        ("CartPole-v1:\n  policy: MlpPolicy\n", "mine.yml, entry CartPole-v1: n_timesteps: is required"),
        (CLEAN.replace("64", "2.5"), "mine.yml:4: n_timesteps: expected a whole number"),
        (
            CLEAN.replace("MlpPolicy", "MLPPolicy"),
            "mine.yml:3: policy: PPO has no policy MLPPolicy; did you mean MlpPolicy?",
        ),
        (CLEAN.encode("latin-1"), "mine.yml:1: not UTF-8"),
        (CLEAN + "#" * 5 * 2**20, "larger than 5 MB"),
        ("a: " + "[" * 10**6, "nested more than 50 levels"),
        ("".join(f"{' ' * depth}k:\n" for depth in range(52)), "nested more than 50 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases expand"),
        (
            "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "aliases expand",
        ),
        (f"a: &a {'x' * 10**5}\nb: [{'*a,' * 100}]", "aliases expand"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60)), "aliases nest more than 50"),
        ("a: &a [*a]\n", "no complete anchor"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_an_unusable_file_is_refused(content, expected, refused):
    assert expected in refused("train -conf", write(content))


def test_a_missing_file_is_refused(refused):
    assert "none.yml: No such file" in refused("train -conf none.yml")


CODE_THAT_PRINTS = "policy_kwargs: \"print('x' * 9) or {}\""


def test_code_in_a_setting_is_refused(refused):
    assert "mine.yml:4: policy_kwargs: found an expression" in refused("train -conf", entry(CODE_THAT_PRINTS))


def test_code_in_a_setting_is_not_run(zoo):
    assert zoo("train -conf", entry(CODE_THAT_PRINTS), status=2).out == ""


THREE_ENTRIES = """
default: {policy: CnnPolicy, n_timesteps: 1}
atari: {policy: CnnPolicy, n_timesteps: 2}
PongNoFrameskip-v4: {policy: CnnPolicy, n_timesteps: 3}
"""


@pytest.mark.parametrize(("env", "budget"), [("Acrobot-v1", 1), ("Pong-v5", 2), ("PongNoFrameskip-v4", 3)])
def test_the_most_specific_entry_is_chosen(env, budget, spec_of):
    assert spec_of("--env", env, "-conf", write(THREE_ENTRIES)).hp.n_timesteps == budget


def test_an_atari_game_needs_only_its_own_entry(zoo):
    file = entry(env="PongNoFrameskip-v4", policy="CnnPolicy")
    assert "Entry PongNoFrameskip-v4 of" in zoo("train --env PongNoFrameskip-v4 --print-config -conf", file).out


ENTRY_WITH_A_BASE = """\
base: &base
  policy: MlpPolicy
  n_timesteps: 9
  gamma: {gamma}
CartPole-v1:
  <<: *base
  n_timesteps: 7
"""


def test_an_entry_inherits_through_a_yaml_merge(spec_of):
    assert spec_of("-conf", write(ENTRY_WITH_A_BASE.format(gamma=0.5))).hp.arguments["gamma"] == 0.5


def test_an_entrys_own_key_wins_over_a_yaml_merge(spec_of):
    assert spec_of("-conf", write(ENTRY_WITH_A_BASE.format(gamma=0.5))).hp.n_timesteps == 7


def test_a_bad_inherited_value_is_refused_with_the_line_of_its_base(refused):
    assert "mine.yml:4: gamma" in refused("train -conf", write(ENTRY_WITH_A_BASE.format(gamma=5)))


@pytest.mark.parametrize(
    "written",
    [
        "{activation_fn: torch.nn.ReLU}",
        "dict(activation_fn=nn.ReLU)",
        "dict(activation_fn=th.nn.ReLU)",
        "{activation_fn: nn.ReLU}",
    ],
)
def test_a_class_is_given_by_its_dotted_name(written, spec_of):
    arguments = spec_of("-conf", entry(f"policy_kwargs: {written}")).hp.arguments
    assert thaw(arguments["policy_kwargs"]) == {"activation_fn": torch.nn.ReLU}


@pytest.fixture(scope="module")
def customised_policy(tmp_path_factory):
    """A policy that was trained, saved and loaded with a user's own extractor and optimiser."""
    with chdir(tmp_path_factory.mktemp("customised")):
        file = entry(
            "n_steps: 64",
            "env_kwargs: {observations: image}",
            "policy_kwargs:",
            "  features_extractor_class: toys.ViewExtractor",
            "  features_extractor_kwargs: {activation: torch.nn.ELU}",
            "  optimizer_class: th.optim.AdamW",
            "  optimizer_kwargs: dict(betas=(0.5, 0.9))",
            env="Noise-v0",
            policy="CnnPolicy",
        )
        run = api.train("ppo", "Noise-v0", conf_file=file, verbose=0, num_threads=1)
        return api.load_agent(run).model.policy


def test_a_users_extractor_is_built_with_its_arguments(customised_policy):
    assert type(customised_policy.features_extractor) is toys.ViewExtractor
    assert type(customised_policy.features_extractor.activation) is torch.nn.ELU


def test_a_users_optimiser_is_built_with_its_arguments(customised_policy):
    assert type(customised_policy.optimizer) is torch.optim.AdamW
    assert customised_policy.optimizer.param_groups[0]["betas"] == (0.5, 0.9)


PYTHON_CONFIG = """
import gymnasium as gym, torch, toys
hyperparams = {"Counter-v0": dict(
    policy="MlpPolicy", n_timesteps=1e3, n_steps=8, batch_size=8, n_epochs=1, learning_rate=lambda left: left / 100,
    policy_kwargs=dict(activation_fn=torch.nn.ReLU), callback=[toys.StopAt(16)],
    env_wrapper=[lambda env: gym.wrappers.TimeLimit(env, 3)],
)}
"""


@pytest.fixture(scope="module", params=["my_table.py", "my_table"], ids=["file", "module"])
def python_config_folder(request, tmp_path_factory):
    """A working directory with a Python config that holds live objects, and a run that was trained from it."""
    folder = tmp_path_factory.mktemp("python_config")
    with chdir(folder), mock.patch.object(sys, "path", list(sys.path)):
        write(PYTHON_CONFIG, "my_table.py")
        main(["train", "--env", "Counter-v0", "--num-threads", "1", "-conf", request.param])
    return folder


@pytest.fixture
def python_config_run(python_config_folder, monkeypatch):
    monkeypatch.chdir(python_config_folder)
    return Path("logs/ppo/Counter-v0_1")


def test_a_class_in_a_python_config_is_saved_by_name(python_config_run):
    saved = (python_config_run / "Counter-v0/config.yml").read_text()
    assert "activation_fn=torch.nn.modules.activation.ReLU" in saved


@pytest.mark.parametrize("description", ["<lambda>", "StopAt object"])
def test_a_live_object_is_saved_by_description(description, python_config_run):
    assert description in (python_config_run / "Counter-v0/config.yml").read_text()


def test_a_live_callback_takes_part_in_training(python_config_run):
    assert api.load_agent(python_config_run, trust_code=True).timesteps == 16


def test_an_agent_with_a_live_wrapper_does_not_load_without_trust(python_config_run):
    with pytest.raises(api.InputError, match="to be run for its env_wrapper"):
        api.load_agent(python_config_run)


def test_a_trusted_agent_gets_its_live_wrapper_back(python_config_run):
    agent = api.load_agent(python_config_run, trust_code=True)
    assert api.evaluate(agent, episodes=2).lengths == (3, 3)


def test_a_python_config_that_contains_itself_is_refused(refused):
    write("a = []\na.append(a)\nhyperparams = {'default': {'env_wrapper': a}}", "loop.py")
    assert "nested more than 50 levels" in refused("train -conf loop.py")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```yaml\ndefault: {}\n```", "mine.yml:1: a Markdown fence"),
        ("default:\n  policy:\xa0MlpPolicy\n  n_timesteps: 8", "mine.yml:2: a no-break space"),
    ],
)
def test_what_pasting_brings_along_is_named(text, message, refused):
    Path("mine.yml").write_text(text, encoding="utf-8")
    assert message in refused("train -conf mine.yml")


def entry_beside_a_default(name):
    """Write a file whose entry `name` has a budget of 64, and whose default has one of 32."""
    return write(f"default: {{policy: MlpPolicy, n_timesteps: 32}}\n{name}: {{policy: MlpPolicy, n_timesteps: 64}}\n")


@pytest.mark.parametrize(("name", "env"), [("cartpole-v1", "CartPole-v1"), ("Atari", "Pong-v5")])
def test_an_entry_in_another_case_wins_over_the_default(name, env, spec_of):
    assert spec_of(f"--env {env} -conf", entry_beside_a_default(name)).hp.n_timesteps == 64


def test_an_entry_in_another_case_is_announced_once_for_all_seeds(zoo):
    warnings = zoo("train --print-config --seeds 1 2 -conf", entry_beside_a_default("cartpole-v1")).err
    assert warnings == "warning: mine.yml:2: taking the entry cartpole-v1 for CartPole-v1\n"


@pytest.mark.parametrize("name", ["CartPole-v0", "CartPole", "cart_pole_v1"])
def test_passing_over_an_entry_with_a_like_name_is_announced(name, zoo):
    warnings = zoo("train --print-config -conf", entry_beside_a_default(name)).err
    assert f"has an entry for {name}, but none for CartPole-v1, so `default` is used" in warnings


def test_passing_over_the_entry_of_another_env_needs_no_warning(zoo):
    assert zoo("train --print-config -conf", entry_beside_a_default("CartPoleNoVel-v1")).err == ""


@pytest.mark.parametrize("key", ["shared", "qf", "extra"])
def test_a_key_of_net_arch_that_sb3_ignores_gets_a_warning(key, zoo):
    file = entry(f"policy_kwargs: dict(net_arch=dict({key}=[], pi=[64], vf=[64]))")
    assert f"net_arch: {key} has no effect" in zoo("train --print-config -conf", file).err


def test_a_net_arch_with_shared_layers_trains_the_networks_that_sb3_builds():
    file = entry("n_steps: 64", "policy_kwargs: dict(net_arch=dict(shared=[32], pi=[8], vf=[4]))")
    networks = api.load_agent(api.train(conf_file=file, eval_freq=-1, verbose=0)).model.policy.mlp_extractor
    assert [networks.policy_net[0].weight.shape, networks.value_net[0].weight.shape] == [(8, 4), (4, 4)]


def test_a_file_is_parsed_once_for_all_seeds(zoo):
    Path("mine.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 4321}")
    with mock.patch.object(yaml, "load", wraps=yaml.load) as load:
        zoo("train -conf mine.yml --seeds 1 2 3 --print-config")
    assert load.call_count == 1


def test_a_file_that_has_changed_is_parsed_again(spec_of):
    for budget in (100, 200):
        Path("mine.yml").write_text(f"default: {{policy: MlpPolicy, n_timesteps: {budget}}}")
        assert spec_of("-conf mine.yml").hp.n_timesteps == budget
