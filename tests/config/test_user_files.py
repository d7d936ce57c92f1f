"""Hyperparameter files as users write them: the right run, or a refusal that says where and what."""

import dataclasses
import pickle
from pathlib import Path

import pytest
import torch
import toys

from rl_zoo import api
from rl_zoo.config.values import Decay, thaw

CLEAN = "# café\nCartPole-v1:\n  policy: MlpPolicy\n  n_timesteps: 64\n  normalize: true\n  use_sde: false\n"


def write(text, name="mine.yml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def entry(*lines, env="CartPole-v1", policy="MlpPolicy"):
    """A file in which `lines` start on line 4."""
    return write("\n  ".join([f"{env}:", f"policy: {policy}", "n_timesteps: 64", *lines]) + "\n")


def test_numbers_are_the_numbers_meant(spec_of):
    write("default:\n  policy: MlpPolicy\n  learning_rate: 3e-4\n  n_timesteps: 1e6\n  buffer_size: !!float 1e6\n")
    hp = spec_of("--algo dqn -conf mine.yml").hp
    assert (hp.arguments["learning_rate"], hp.n_timesteps, hp.arguments["buffer_size"]) == (0.0003, 10**6, 10**6)
    assert type(hp.n_timesteps) is type(hp.arguments["buffer_size"]) is int
    for count in ("1e4", "10_000", "10000"):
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
def test_the_same_run_as_the_clean_file(content, spec_of):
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
def test_mistakes_are_located(lines, expected, refused):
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
def test_unusable_files(content, expected, refused):
    assert expected in refused("train -conf", write(content))


def test_a_missing_file(refused):
    assert "none.yml: No such file" in refused("train -conf none.yml")


def test_code_in_a_setting_is_refused_and_not_run(zoo):
    outcome = zoo("train -conf", entry("policy_kwargs: \"print('x' * 9) or {}\""), status=2)
    assert "mine.yml:4: policy_kwargs: found an expression" in outcome.err
    assert outcome.out == ""


def test_choice_of_entry(spec_of, zoo):
    body = "{policy: CnnPolicy, n_timesteps: %d}"
    write(f"default: {body % 1}\natari: {body % 2}\nPongNoFrameskip-v4: {body % 3}\n")
    chosen = [
        spec_of("-conf mine.yml --env", env).hp.n_timesteps for env in ("Acrobot-v1", "Pong-v5", "PongNoFrameskip-v4")
    ]
    assert chosen == [1, 2, 3]
    only = entry(env="PongNoFrameskip-v4", policy="CnnPolicy")
    assert "Entry PongNoFrameskip-v4 of" in zoo("train --env PongNoFrameskip-v4 --print-config -conf", only).out


def test_anchors_and_merges(spec_of, refused):
    text = (
        "base: &base\n  policy: MlpPolicy\n  n_timesteps: 9\n  gamma: %s\nCartPole-v1:\n  <<: *base\n  n_timesteps: 7\n"
    )
    hp = spec_of("-conf", write(text % 0.5)).hp
    assert (hp.n_timesteps, hp.arguments["gamma"]) == (7, 0.5)
    assert "mine.yml:4: gamma" in refused("train -conf", write(text % 5))


@pytest.mark.parametrize(
    "written",
    [
        "{activation_fn: torch.nn.ReLU}",
        "dict(activation_fn=nn.ReLU)",
        "dict(activation_fn=th.nn.ReLU)",
        "{activation_fn: nn.ReLU}",
    ],
)
def test_classes_by_name(written, spec_of):
    arguments = spec_of("-conf", entry(f"policy_kwargs: {written}")).hp.arguments
    assert thaw(arguments["policy_kwargs"]) == {"activation_fn": torch.nn.ReLU}


def test_a_users_own_extractor_and_optimiser():
    name = entry(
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
    policy = api.load_agent(api.train("ppo", "Noise-v0", conf_file=name, verbose=0)).model.policy
    assert type(policy.features_extractor) is toys.ViewExtractor
    assert type(policy.features_extractor.activation) is torch.nn.ELU
    assert (type(policy.optimizer), policy.optimizer.param_groups[0]["betas"]) == (torch.optim.AdamW, (0.5, 0.9))


PYTHON_CONFIG = """
import gymnasium as gym, torch, toys
hyperparams = {"Counter-v0": dict(
    policy="MlpPolicy", n_timesteps=1e3, n_steps=8, batch_size=8, n_epochs=1, learning_rate=lambda left: left / 100,
    policy_kwargs=dict(activation_fn=torch.nn.ReLU), callback=[toys.StopAt(16)],
    env_wrapper=[lambda env: gym.wrappers.TimeLimit(env, 3)],
)}
"""


@pytest.mark.parametrize("source", ["my_table.py", "my_table"])
def test_python_configs_with_live_objects(source, zoo):
    write(PYTHON_CONFIG, "my_table.py")
    zoo("train --env Counter-v0 -conf", source)
    saved = Path("logs/ppo/Counter-v0_1/Counter-v0/config.yml").read_text()
    assert "activation_fn=torch.nn.modules.activation.ReLU" in saved
    assert "<lambda>" in saved and "StopAt object" in saved
    with pytest.raises(api.InputError, match="to be run for its env_wrapper"):
        api.load_agent("logs/ppo/Counter-v0_1")
    agent = api.load_agent("logs/ppo/Counter-v0_1", trust_code=True)
    assert agent.timesteps == 16
    assert api.evaluate(agent, episodes=2).lengths == (3, 3)


def test_a_python_config_that_contains_itself(refused):
    write("a = []\na.append(a)\nhyperparams = {'default': {'env_wrapper': a}}", "loop.py")
    assert "nested more than 50 levels" in refused("train -conf loop.py")


def test_the_spec_is_frozen_plain_data(spec_of):
    spec = spec_of("--env HalfCheetah-v5 -params clip_range:lin_0.1")
    assert spec.hp.arguments["clip_range"] == Decay("lin", 0.1)
    assert pickle.loads(pickle.dumps(spec)) == spec
    assert len({spec, spec_of("--env HalfCheetah-v5 -params clip_range:lin_0.1")}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.seed = 1
    with pytest.raises(TypeError):
        spec.hp.arguments["policy_kwargs"]["net_arch"]["pi"][0] = 1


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
