import sys

import pytest
import stable_baselines3
import yaml

from rl_zoo.config.values import Decay, thaw


def test_flags_and_overrides_reach_the_same_spec(spec_of):
    flags = spec_of(
        "--algo a2c --env ALE/Pong-v5 -n 1e4 --eval-freq 7 --env-kwargs full_action_space:true "
        "-params learning_rate:1e-4 policy_kwargs.net_arch:[64,64]"
    )
    overrides = spec_of(
        "algo=a2c env=ALE/Pong-v5 hp.n_timesteps=1e4 eval_freq=7 +hp.env_kwargs.full_action_space=true "
        "hp.learning_rate=1e-4 hp.policy_kwargs.net_arch=[64,64]"
    )
    assert flags == overrides
    assert flags.hp.arguments["policy_kwargs"].keys() == {"optimizer_class", "optimizer_kwargs", "net_arch"}


def test_a_list_flag_does_not_swallow_overrides(spec_of):
    spec = spec_of("-params gamma:0.5 hp.n_steps=16 -tags a=b c seed=4 --gym-packages toys hp.n_epochs=2 -f x=y")
    assert (spec.seed, spec.wandb_tags, spec.gym_packages, spec.log_folder) == (4, ("a=b", "c"), ("toys",), "x=y")
    assert [spec.hp.arguments[key] for key in ("gamma", "n_steps", "n_epochs")] == [0.5, 16, 2]


def test_order_of_precedence(spec_of):
    def budget(line):
        return spec_of(line).hp.n_timesteps

    assert spec_of("").hp.arguments["vf_coef"] == stable_baselines3.PPO("MlpPolicy", "CartPole-v1").vf_coef
    assert budget("--env Alien-v5") == budget("--env Alien-v5 -n -1") == 10**7
    assert budget("experiment=quickstart") < 10**5
    assert budget("-params n_timesteps:5 experiment=quickstart") == 5
    assert budget("-n 6 -params n_timesteps:5") == 6
    assert budget("hp.n_timesteps=7 -n 6") == 7
    assert spec_of("experiment=quickstart --env Pong-v5").env == "Pong-v5"


def test_params_replace_a_mapping_and_overrides_merge_into_it(spec_of):
    def policy_kwargs(*words):
        return thaw(spec_of("--env Hopper-v5", *words).hp.arguments["policy_kwargs"])

    assert policy_kwargs("-params", "policy_kwargs:dict(net_arch=[8])") == {"net_arch": [8]}
    assert policy_kwargs("hp.policy_kwargs.net_arch.pi=[8]")["net_arch"] == {"pi": [8], "vf": [256, 256]}
    assert policy_kwargs("hp.policy_kwargs={ortho_init:true}") == policy_kwargs() | {"ortho_init": True}
    assert policy_kwargs("~hp.policy_kwargs") is None


def test_hydra_interpolation_and_none(spec_of, monkeypatch):
    monkeypatch.setenv("SCRATCH", "elsewhere")
    spec = spec_of("log_folder=${oc.env:SCRATCH} hp.n_steps=16 hp.batch_size=${hp.n_steps} hp.target_kl=None")
    assert (spec.log_folder, spec.hp.arguments["batch_size"], spec.hp.arguments["target_kl"]) == ("elsewhere", 16, None)


def test_words_stay_plain_strings(spec_of):
    spec = spec_of(
        "--env Counter-v0 --gym-packages toys -params learning_rate:lin_0.001 policy:MlpPolicy --env-kwargs label:easy"
    )
    assert (spec.hp.arguments["learning_rate"], spec.hp.policy) == (Decay("lin", 0.001), "MlpPolicy")
    assert spec.hp.env_kwargs == {"label": "easy"}


def test_rl_zoos_unset_values_and_abbreviations(spec_of):
    spec = spec_of("--seed -1 --num-threads -1 --log-interval -1 --eval-epi 3", "-tb", "", "-i", "")
    assert spec.seed != spec_of("--seed -1").seed and spec.seed >= 0
    assert (spec.tensorboard_log, spec.trained_agent, spec.eval_episodes) == (None, None, 3)


def test_print_config_shows_values_and_origins(zoo, tmp_path):
    out = zoo("train --print-config experiment=quickstart --seed 3 hp.gamma=0.9 -params n_epochs:2").out
    shown = yaml.safe_load(out)
    assert (shown["env"], shown["seed"], shown["hp"]["gamma"], shown["hp"]["learning_rate"]) == (
        "Alien-v5",
        3,
        0.9,
        "lin_0.00025",
    )
    origins = {line.split(":")[0].strip(): line.partition("  # ")[2] for line in out.splitlines()}
    assert [origins[key] for key in ("env", "seed", "gamma", "n_epochs", "vf_coef")] == [
        "experiment=quickstart",
        "--seed",
        "hp.gamma=0.9",
        "--hyperparams",
        "default",
    ]
    assert "ppo.yml:" in origins["n_steps"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--env cartpole-v1", "--env: unknown env cartpole-v1; did you mean CartPole-v1?"),
        ("--env ALE/PongNoFrameskip-v4", "did you mean PongNoFrameskip-v4?"),
        ("--env LunarLander-v2", "did you mean LunarLander-v3?"),
        ("--env Hopper-v3", "use Hopper-v5"),
        ("--env Zzzz-v0", "--gym-packages"),
        ("--env nowhere:Toy-v0", "cannot import nowhere"),
        (
            "--algo sac --env Alien-v5",
            "sac needs continuous (Box) actions, but Alien-v5 has Discrete(18); use one of a2c",
        ),
        ("--algo dqn --env Pendulum-v1", "dqn needs Discrete actions"),
        ("--env toys:Noise-v0 --env-kwargs actions:offset", "start at 0"),
        ("--env toys:Noise-v0 --env-kwargs observations:dict", "MultiInputPolicy"),
        ("--env toys:Noise-v0 --eval-env-kwargs actions:box", "--eval-env-kwargs: the agent has actions Discrete(3)"),
        ("--env toys:Counter-v0 --env-kwargs fault:init", "no licence for this simulator"),
        ("--algo PPO", "did you mean ppo?"),
        ("--algo a2c --core fast", "only ppo runs on our core"),
        ("--core fats", "did you mean fast?"),
        ("--device gpu", "unknown device gpu"),
        ("--device cuda:99", "CUDA devices"),
        ("--evl-freq 5", "unknown flag --evl-freq; did you mean --eval-freq?"),
        ("--seed", "--seed: expected one argument"),
        ("--seed 5e9", "at most 4294967295"),
        ("-n 0", "must be at least 1"),
        ("--eval-episodes 0", "--eval-episodes: must be at least 1"),
        ("-params gamma=0.9", "expected KEY:VALUE"),
        ("-params gamma:2", "--hyperparams: gamma: must be"),
        ("--algo sac --env Pendulum-v1 -params ent_coef:high", "expected a number or auto"),
        ("--algo sac --env Pendulum-v1 -params train_freq:[1,episodes]", "[N, episode]"),
        ("--algo sac --env Pendulum-v1 -params noise_type:normal", "needs noise_std"),
        ("gamma=0.9", "write hp.gamma"),
        ("sead=1", "did you mean seed?"),
        ("hp.gama=0.9", "hp.gama=0.9: gama: unknown setting; did you mean gamma?"),
        ("hp.policy_kwargs.net_arch=64,64", "in brackets"),
        ("hp.policy_kwargs=dict(a=1)", "quote the value"),
        ("hp.gamma=${nothing}", "nothing"),
        ("hp.gamma=" + "[" * 500, "more than 50 levels"),
        ("experiment=quikstart", "did you mean quickstart?"),
        ("ppo", "unexpected argument ppo"),
        ("-i none.zip", "none.zip: no such run folder or model file"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_command_lines(line, expected, refused):
    assert expected in refused(f"train {line}")


def test_a_log_folder_that_cannot_be_made(refused, tmp_path):
    (tmp_path / "file").touch()
    assert "--log-folder" in refused("train -f file")


@pytest.mark.parametrize(
    ("module", "line", "command"),
    [
        ("mujoco", "--env HalfCheetah-v5", 'pip install "gymnasium[mujoco]"'),
        ("Box2D", "--env LunarLander-v3", 'pip install "gymnasium[box2d]"'),
        ("wandb", "--track", "pip install wandb"),
        ("panda_gym", "--algo tqc --env PandaReach-v3", "pip install panda-gym"),
    ],
)
def test_a_missing_extra_is_answered_with_its_install_command(module, line, command, refused, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("gymnasium.envs.mujoco", "gymnasium.envs.box2d"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    assert command in refused(f"train {line}")


def test_an_unknown_command(refused):
    assert "did you mean train?" in refused("trian")
